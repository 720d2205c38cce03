"""Running a module on the arguments of another that should mean the same."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xla_runner.checking.options import Options
from xla_runner.errors import InputError, located
from xla_runner.hlo import editing, loading, sharding
from xla_runner.hlo.module import Instruction, Module, by_id, parameters, root
from xla_runner.hlo.sharding import Tiling
from xla_runner.literals import shapes
from xla_runner.literals.shapes import ArrayShape, Shape, Value
from xla_runner.literals.types import TOKEN
from xla_runner.platforms.base import Arguments
from xla_runner.proto.xla_data_pb2 import OpSharding

# What XLA's partitioner appends to the name of each computation.
_PARTITIONED = "_spmd"


class _Leaf(NamedTuple):
    """One array of a signature."""

    shape: ArrayShape
    sharding: OpSharding | None


def _annotated(shape: Shape, annotation: OpSharding | None) -> list[_Leaf]:
    """Tokens carry nothing, and are left out."""
    leaves: list[ArrayShape] = shapes.leaves(shape)
    is_tuple = annotation is not None and annotation.type == OpSharding.TUPLE
    annotations = annotation.tuple_shardings if annotation is not None and is_tuple else [annotation] * len(leaves)
    return [_Leaf(*pair) for pair in zip(leaves, annotations, strict=False) if pair[0].type is not TOKEN]


def _sharding_of(instruction: Instruction) -> OpSharding | None:
    return instruction.sharding if instruction.HasField("sharding") else None


def _parameters(module: Module) -> list[_Leaf]:
    annotations = module.proto.spmd_parameters_shardings or list(map(_sharding_of, parameters(module.entry)))
    pairs = zip(module.parameter_shapes, annotations, strict=True)
    return [leaf for shape, annotation in pairs for leaf in _annotated(shape, annotation)]


def _outputs(module: Module) -> list[_Leaf]:
    result = root(module.entry)
    if module.proto.HasField("spmd_output_sharding"):
        return _annotated(module.result_shape, module.proto.spmd_output_sharding)
    if result.opcode != "tuple" or result.HasField("sharding"):
        return _annotated(module.result_shape, _sharding_of(result))
    elements = map(by_id(module.entry).__getitem__, result.operand_ids)
    return [leaf for each in elements for leaf in _annotated(shapes.from_proto(each.shape), _sharding_of(each))]


def _tiling(own: _Leaf, whole: _Leaf, partitions: int) -> Tiling | None:
    """How `whole` is cut into `own`, as either module says it, or as only their sizes allow."""
    rank = len(whole.shape.dims)
    for annotation in (own.sharding, whole.sharding, OpSharding()):
        if annotation is not None:
            tiling = sharding.from_gspmd(annotation, rank)
            if len(tiling.counts) == rank and tiling.shard_dims(whole.shape.dims) == own.shape.dims:
                return tiling
    counts = [1 if mine == size else partitions for mine, size in zip(own.shape.dims, whole.shape.dims, strict=True)]
    if counts.count(partitions) != 1:
        return None
    in_order = OpSharding(
        type=OpSharding.OTHER, tile_assignment_dimensions=counts, tile_assignment_devices=range(partitions)
    )
    tiling = sharding.from_gspmd(in_order, rank)
    return tiling if tiling.shard_dims(whole.shape.dims) == own.shape.dims else None


class Correspondence:
    """`after` and `before` are the modules to run. Arguments and results have the form that `before` gives them."""

    def __init__(self, after: Module, before: Module) -> None:
        if after.replicas != before.replicas:
            raise InputError(f"it has {after.replicas} replicas, but the reference module has {before.replicas}")
        sides = {
            "parameter": (_parameters(after), _parameters(before)),
            "output": (_outputs(after), _outputs(before)),
        }
        for role, (own, whole) in sides.items():
            _require_same_kinds(role, own, whole)
        has_shards = any(
            mine.shape.dims != theirs.shape.dims for pair in sides.values() for mine, theirs in zip(*pair, strict=True)
        )
        after, before = _marked(after, has_shards and after.partitions > 1), _marked(before, False)
        self._is_partitioned = _is_per_partition(after) and not _is_per_partition(before)
        if _is_per_partition(before) and (after.partitions != before.partitions or after.is_sharded):
            raise InputError("the reference module is partitioned, so it must be compared with one that is alike")
        if after.partitions > before.partitions:
            before = _replicated(before, after.partitions)
        self.after, self.before = after, before
        self._whole_outputs = [leaf.shape for leaf in sides["output"][1]]
        self._of_parameters, self._of_outputs = (self._tilings(role, *pair) for role, pair in sides.items())

    def _tilings(self, role: str, own: Sequence[_Leaf], whole: Sequence[_Leaf]) -> list[Tiling | None]:
        """None for an array that both modules hold alike."""
        tilings: list[Tiling | None] = []
        for position, (mine, theirs) in enumerate(zip(own, whole, strict=True)):
            is_alike = mine.shape.dims == theirs.shape.dims
            tiling = _tiling(mine, theirs, self.after.partitions) if self._is_partitioned and not is_alike else None
            if not is_alike and tiling is None:
                advice = ", and neither says how it is sharded; dump with --xla_dump_hlo_as_proto"
                raise InputError(_difference(role, position, mine, theirs) + advice * self._is_partitioned)
            tilings.append(tiling)
        return tilings

    def arguments(self, given: Arguments) -> Arguments:
        """One list for each device of `after`."""
        return [
            self._arguments(given[replica * self.before.partitions + partition], partition)
            for replica, partition in np.ndindex(self.after.replicas, self.after.partitions)
        ]

    def _arguments(self, given: Sequence[Value], partition: int) -> list[Value]:
        pairs = zip(self._of_parameters, shapes.arrays(tuple(given)), strict=True)
        arrays = tuple(tiling.shard(array, partition) if tiling else array for tiling, array in pairs)
        return list(shapes.rebuilt(arrays, self.after.parameter_shapes) or ())

    def results(self, results: Sequence[Value]) -> list[Value]:
        """One result for each device of `before`. Each device's own copy of a replicated tile is in its result."""
        count, by_device = self.after.partitions, list(map(shapes.arrays, results))
        joined = []
        for replica, partition in np.ndindex(self.before.replicas, self.before.partitions):
            peers, own = by_device[replica * count :][:count], partition % count
            arrays = tuple(
                tiling.assemble([each[at] for each in peers], whole.dims, own) if tiling else peers[own][at]
                for at, (tiling, whole) in enumerate(zip(self._of_outputs, self._whole_outputs, strict=True))
            )
            joined.append(shapes.rebuilt(arrays, self.before.result_shape))
        return joined


def counterparts(module: Module, options: Options) -> tuple[Module, Module]:
    """The module and the options' reference module, as they are to run."""
    assert options.reference_module is not None
    before = loading.load(options.reference_module, replace(options.reading, input_format=None))
    # Made-up constants could not be the same in both.
    module.require_constants()
    with located(before.name):
        before.require_constants()
    both = Correspondence(module, before)
    return both.after, both.before


def _difference(role: str, position: int, own: _Leaf, whole: _Leaf) -> str:
    return f"its {role} {position} is {own.shape}, but the reference module's is {whole.shape}"


def _require_same_kinds(role: str, own: Sequence[_Leaf], whole: Sequence[_Leaf]) -> None:
    if len(own) != len(whole):
        raise InputError(f"it has {len(own)} {role}s, but the reference module has {len(whole)}")
    for position, (mine, theirs) in enumerate(zip(own, whole, strict=True)):
        if (mine.shape.type, len(mine.shape.dims)) != (theirs.shape.type, len(theirs.shape.dims)):
            raise InputError(_difference(role, position, mine, theirs))


def _is_per_partition(module: Module) -> bool:
    return module.partitions > 1 and not module.is_sharded


def _marked(module: Module, has_shards: bool) -> Module:
    """A text dump keeps its parameters' shardings once it is partitioned, and loses the field that says that it is."""
    if not module.is_sharded or not (has_shards or _PARTITIONED in module.entry.name):
        return module
    proto = editing.copy_of(module)
    annotations = [leaf.sharding or OpSharding() for leaf in _outputs(module)]
    proto.spmd_output_sharding.CopyFrom(OpSharding(type=OpSharding.TUPLE, tuple_shardings=annotations))
    return module.replace(proto=proto)


def _replicated(module: Module, partitions: int) -> Module:
    """The same program, of which each partition has the whole result."""
    if module.is_optimized:
        raise InputError(f"it has {partitions} partitions, but the reference module is optimised for fewer")
    proto = editing.copy_of(module)
    result = root(editing.entry_of(proto))
    if not result.HasField("sharding"):
        count = len(shapes.leaves(module.result_shape))
        of_a_tuple = OpSharding(type=OpSharding.TUPLE, tuple_shardings=[OpSharding()] * max(count, 1))
        result.sharding.CopyFrom(OpSharding() if isinstance(module.result_shape, ArrayShape) else of_a_tuple)
    return module.replace(proto=proto, partitions=partitions)
