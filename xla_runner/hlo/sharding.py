"""Which part of an array each device holds, in GSPMD's and in Shardy's notation."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from xla_runner.errors import InputError
from xla_runner.literals import shapes, types
from xla_runner.literals.shapes import Dims
from xla_runner.literals.types import Array
from xla_runner.proto.xla_data_pb2 import AxisRefProto, MeshProto, NamedShardingProto, OpSharding

_MESH = r"#?(?:sdy\.)?mesh<\[(.*?)\](?:, *device_ids *= *\[(.*?)\])?>"
_AXIS = re.compile(r'"([^"]*)"(?::\((\d+)\)(\d+))?')
_UNREDUCED = re.compile(r"unreduced *= *(\w*) *\{(.*?)\}")
_REDUCTIONS = {"sum": "add", "max": "maximum", "min": "minimum"}


class Unreduced(NamedTuple):
    """Devices hold terms of a value, which is their sum, maximum or minimum."""

    opcode: str
    # The number of each device's term. Where it is empty, every device has one of its own.
    terms: dict[int, int]


class Tiling(NamedTuple):
    """How many tiles each dimension is cut into, and the tile of each device."""

    counts: Dims
    tiles: dict[int, Dims]
    unreduced: Unreduced | None = None

    def shard_dims(self, dims: Dims) -> Dims:
        return tuple(-(-size // count) for size, count in zip(dims, self.counts, strict=True))

    def _region(self, dims: Dims, device: int) -> tuple[Any, Dims]:
        local = self.shard_dims(dims)
        tile = self.tiles.get(device, (0,) * len(dims))
        return (*(slice(at * size, (at + 1) * size) for at, size in zip(tile, local, strict=True)), ...), local

    def _term(self, device: int) -> int:
        return self.unreduced.terms.get(device, device) if self.unreduced else 0

    def term_count(self, devices: int) -> int:
        return len(set(map(self._term, range(devices))))

    def shard(self, array: Array, device: int) -> Array:
        region, local = self._region(array.shape, device)
        if self.unreduced and self.unreduced.opcode == "add" and self._term(device):
            # The first term is the whole sum.
            return np.zeros(local, array.dtype)
        return shapes.pad_to(array[region], local)

    def terms(self, shards: Sequence[Array], dims: Dims, device: int) -> list[Array]:
        """Each term as a whole array, as `device` sees it: of replicated tiles it takes its own copy."""
        wholes = [np.empty(dims, shards[0].dtype) for _ in range(self.term_count(len(shards)))]
        sources = {(self._term(each), self.tiles.get(each)): each for each in (*reversed(range(len(shards))), device)}
        for (term, _), source in sources.items():
            part = wholes[term][self._region(dims, source)[0]]
            part[...] = shards[source][shapes.corner(part.shape)]
        return wholes

    def assemble(self, shards: Sequence[Array], dims: Dims, device: int) -> Array:
        terms = self.terms(shards, dims, device)
        if not self.unreduced:
            return terms[0]
        combine, element = getattr(np, self.unreduced.opcode), types.from_dtype(terms[0].dtype)
        return np.asarray(combine.reduce(np.array(terms, element.compute))).astype(element.dtype)


def iota_order(reshape_dims: Sequence[int], permutation: Sequence[int]) -> Array:
    return np.arange(math.prod(reshape_dims)).reshape(reshape_dims).transpose(permutation).ravel()


def _from_grid(grid: Array, rank: int, unreduced: Sequence[int] = (), opcode: str = "add") -> Tiling:
    """From an array of device numbers whose first `rank` axes are the tiles. Terms lie along `unreduced`."""
    places = {int(device): index for index, device in np.ndenumerate(grid)}
    tiling = Tiling(grid.shape[:rank], {device: index[:rank] for device, index in places.items()})
    sizes = [grid.shape[axis] for axis in unreduced]
    if math.prod(sizes) == 1:
        return tiling
    terms = {
        device: int(np.ravel_multi_index([index[axis] for axis in unreduced], sizes))
        for device, index in places.items()
    }
    return tiling._replace(unreduced=Unreduced(opcode, terms))


def _from_mesh(mesh: "Mesh", per_dim: list[list["Axis"]], unreduced: list["Axis"], reduction: str) -> Tiling:
    if reduction not in _REDUCTIONS:
        raise InputError(f"a value is unreduced by {reduction}, which is not supported")
    return _from_grid(mesh_grid(mesh, [*per_dim, unreduced]), len(per_dim), [len(per_dim)], _REDUCTIONS[reduction])


def from_gspmd(sharding: OpSharding, rank: int) -> Tiling:
    if sharding.HasField("named_sharding"):
        named = sharding.named_sharding
        per_dim = [[_axis_of(named.mesh, axis) for axis in dim.axes] for dim in named.dim_shardings]
        unreduced = [_axis_of(named.mesh, axis) for axis in named.unreduced_axes]
        reduction = NamedShardingProto.ReductionOpProto.Name(named.reduction_op).lower()
        return _from_mesh(_mesh_of(named.mesh), per_dim or [[]] * rank, unreduced, reduction)
    if sharding.type != OpSharding.OTHER:
        return Tiling((1,) * rank, {}, Unreduced("add", {}) if sharding.type == OpSharding.UNREDUCED else None)
    devices = list(sharding.tile_assignment_devices) or iota_order(
        sharding.iota_reshape_dims, sharding.iota_transpose_perm
    )
    axes = [rank + at for at, kind in enumerate(sharding.last_tile_dims) if kind == OpSharding.UNREDUCED]
    return _from_grid(np.reshape(devices, sharding.tile_assignment_dimensions), rank, axes)


def device_count(sharding: OpSharding) -> int:
    named = math.prod(axis.size for axis in sharding.named_sharding.mesh.axes)
    return max(math.prod(sharding.tile_assignment_dimensions), named, *map(device_count, sharding.tuple_shardings))


class Mesh(NamedTuple):
    sizes: dict[str, int]
    devices: Sequence[int]


class Axis(NamedTuple):
    """A mesh axis, or the part of it that follows `pre_size` and has `size` positions."""

    name: str
    pre_size: int
    size: int


def _mesh_of(mesh: MeshProto) -> Mesh:
    devices = list(mesh.device_ids)
    if mesh.HasField("iota_transform"):
        devices = iota_order(mesh.iota_transform.reshape_dims, mesh.iota_transform.transpose_perm).tolist()
    return Mesh({axis.name: axis.size for axis in mesh.axes}, devices)


def _axis_of(mesh: MeshProto, reference: AxisRefProto) -> Axis:
    axis, part = mesh.axes[reference.mesh_axis_index], reference.sub_axis_info
    return Axis(axis.name, part.pre_size or 1, part.size or axis.size)


def mesh_grid(mesh: Mesh, per_dim: Sequence[Sequence[Axis]]) -> Array:
    """Device numbers, with one axis for each entry of `per_dim` and a last one for the unused mesh axes."""
    count = math.prod(mesh.sizes.values())
    position = np.arange(count)
    along = dict(zip(mesh.sizes, np.unravel_index(position, list(mesh.sizes.values()) or 1), strict=False))
    tile = np.zeros(count, np.intp)
    for axis in (axis for axes in per_dim for axis in axes):
        after = mesh.sizes[axis.name] // (axis.pre_size * axis.size)
        tile = tile * axis.size + along[axis.name] // after % axis.size
    devices = np.array(mesh.devices or position)[np.argsort(tile, kind="stable")]
    return devices.reshape([math.prod(axis.size for axis in axes) for axes in per_dim] + [-1])


def mesh_groups(mesh: MeshProto, axes: Iterable[AxisRefProto]) -> Array:
    """The groups of devices that differ only along `axes`."""
    return mesh_grid(_mesh_of(mesh), [[_axis_of(mesh, axis) for axis in axes]]).T


def _shardy_mesh(axes: str, devices: str | None) -> Mesh:
    sizes = {name: int(size) for name, size in re.findall(r'"([^"]*)" *= *(\d+)', axes)}
    return Mesh(sizes, [int(device) for device in re.findall(r"\d+", devices or "")])


def shardy_meshes(text: str) -> dict[str, Mesh]:
    """The meshes of a module's `xla.sdy.meshes` attribute, by name."""
    return {found[1]: _shardy_mesh(found[2], found[3]) for found in re.finditer(rf"([\w.$-]+) *= *{_MESH}", text)}


def _manual_axes(listed: str, mesh: Mesh, manual: set[str]) -> list[Axis]:
    return [
        Axis(name, int(pre_size or 1), int(size or mesh.sizes[name]))
        for name, pre_size, size in _AXIS.findall(listed)
        if name in manual
    ]


def from_shardy(shardings: str, manual_axes: str, meshes: dict[str, Mesh]) -> list[Tiling]:
    """The tiling of each value of a manual computation. Only manual axes cut."""
    manual = {found[1] for found in _AXIS.finditer(manual_axes)}
    tilings = []
    for found in re.finditer(rf"<(?:@([\w.$-]+)|{_MESH}), *\[(.*?)\]([^>]*)", shardings):
        if found[1] and found[1] not in meshes:
            raise InputError(f"mesh @{found[1]} is not defined")
        mesh = meshes[found[1]] if found[1] else _shardy_mesh(found[2], found[3])
        per_dim = [_manual_axes(dim, mesh, manual) for dim in re.findall(r"\{(.*?)\}", found[4])]
        reduction, axes = unreduced.groups() if (unreduced := _UNREDUCED.search(found[5])) else ("", "")
        tilings.append(_from_mesh(mesh, per_dim, _manual_axes(axes, mesh, manual), reduction or "sum"))
    return tilings


def shardy_device_count(text: str) -> int:
    return max((math.prod(_shardy_mesh(*found).sizes.values()) for found in re.findall(_MESH, text)), default=1)
