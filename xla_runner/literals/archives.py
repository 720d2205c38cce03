"""numpy's .npy and .npz files. Nothing is unpickled."""

import io
import math
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from tokenize import TokenError
from typing import IO, Any, BinaryIO

import numpy as np
from google.protobuf.message import DecodeError
from numpy.lib import format as npy

from xla_runner import limits
from xla_runner.errors import InputError, located
from xla_runner.literals import shapes, types
from xla_runner.literals.records import ORIGINS, Iteration, Literal
from xla_runner.literals.shapes import Shape, Value
from xla_runner.literals.types import Array
from xla_runner.proto.records_pb2 import RunHloModuleLiterals
from xla_runner.proto.xla_data_pb2 import LiteralProto

# The member that holds what arrays cannot: roles, tuples, tokens and dynamic bounds.
_SKELETON = "__shapes__"


def read_array(stream: IO[bytes], size: int) -> Array:
    try:
        version = npy.read_magic(stream)
        dims, fortran, dtype = (npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0)(stream)
    except (ValueError, TypeError, SyntaxError, TokenError, RecursionError) as error:
        raise InputError(f"it is not a valid .npy file: {error}") from None
    if dtype.hasobject:
        raise InputError("it holds pickled Python objects, which are never loaded")
    length = math.prod(dims) * dtype.itemsize
    if min(dims, default=0) < 0 or length != size - stream.tell() or math.prod(filter(None, dims)) >= 1 << 58:
        raise InputError(f"its header promises {length} bytes of data, but {size - stream.tell()} follow")
    if len(dims) > limits.MAX_RANK:
        raise InputError(f"it has {len(dims)} dimensions; the limit is {limits.MAX_RANK}")
    element = _element_type(dtype)
    raw = np.frombuffer(stream.read(length), np.uint8)
    if not dtype.isnative and not dtype.names:
        raw = raw.view(dtype).byteswap().view(np.uint8)
    return types.from_bytes(raw, element).reshape(dims, order="F" if fortran else "C")


def _element_type(dtype: np.dtype[Any]) -> types.ElementType:
    names = dtype.names or ()
    if len(names) == 1 and names[0] in types.BY_NAME and types.BY_NAME[names[0]].dtype.itemsize == dtype.itemsize:
        return types.BY_NAME[names[0]]
    if dtype.kind == "V" and not names:
        # np.save keeps only the size of an ml_dtypes type, and just one of them has two bytes.
        if dtype.itemsize == 2:
            return types.BY_NAME["bf16"]
        raise InputError(
            "np.save did not record its element type; save array.view([('f8e4m3fn', 'u1')]), with your type's name"
        )
    return types.from_dtype(dtype.newbyteorder("="))


def write_array(stream: IO[bytes], array: Array) -> None:
    element = types.from_dtype(array.dtype)
    # A field named after the type carries what the format has no code for.
    known = array.dtype.type.__module__ == "numpy"
    npy.write_array(stream, array if known else array.view([(element.name, f"<u{array.itemsize}")]), allow_pickle=False)


def read_archive(data: memoryview) -> list[Iteration]:
    arrays: dict[str, Array] = {}
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members, limit = archive.infolist(), limits.expansion_limit(len(data))
            if sum(member.file_size for member in members) > max(limit, len(data)):
                raise InputError(
                    f"it unpacks to more than {limit:,} bytes; save it without compression if that is meant"
                )
            for member in members:
                with located(member.filename), archive.open(member) as stream:
                    arrays[member.filename.removesuffix(".npy")] = read_array(stream, member.file_size)
        if _SKELETON not in arrays:
            return [Iteration([Literal.of(each) for each in arrays.values()], plain=True, names=list(arrays))]
        return _filled(RunHloModuleLiterals.FromString(arrays[_SKELETON].tobytes()), arrays)
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        DecodeError,
        EOFError,
        OSError,
        RuntimeError,
        ValueError,
    ) as error:
        raise InputError(f"it is a damaged .npz file: {error}") from None


def _slots(iteration: Any, number: int, count: int) -> Iterator[tuple[str, Any]]:
    prefix = f"iteration{number}/" if count > 1 else ""
    for position, argument in enumerate(iteration.arguments):
        yield f"{prefix}arguments.{position}", argument
    for role in ("result", "reference_result"):
        yield prefix + role, getattr(iteration, role)


def _leaf_names(name: str, shape: Shape) -> list[str]:
    return [".".join([name, *map(str, path)]) for path, _ in shapes.leaf_paths(shape)]


def _filled(skeleton: RunHloModuleLiterals, arrays: dict[str, Array]) -> list[Iteration]:
    def literal(name: str, stored: LiteralProto) -> Literal | None:
        if not stored.HasField("shape"):
            return None
        shape = shapes.from_proto(stored.shape)
        value: Value = shapes.unflatten(shape, map(arrays.get, _leaf_names(name, shape)))
        if not shapes.fits(value, shape):
            raise InputError(f"{name} is missing, or is not {shapes.describe(shape)}")
        return Literal(value, shape)

    iterations = []
    for number, stored in enumerate(skeleton.iterations):
        *arguments, result, reference = (literal(*slot) for slot in _slots(stored, number, len(skeleton.iterations)))
        origins = {name: getattr(stored, name) for name in ORIGINS.values()}
        iterations.append(Iteration(list(filter(None, arguments)), result, reference, **origins))
    return iterations


def write_archive(file: BinaryIO, iterations: Sequence[Iteration]) -> None:
    arrays: dict[str, Array] = {}
    first = iterations[0]
    if first.plain and all(isinstance(each.value, np.ndarray) for each in first.arguments):
        names = first.names or [f"arr_{position}" for position in range(len(first.arguments))]
        arrays.update(zip(names, shapes.leaves(tuple(each.value for each in first.arguments)), strict=True))
    else:
        skeleton = RunHloModuleLiterals()
        for number, iteration in enumerate(iterations):
            stored = skeleton.iterations.add(
                arguments=[LiteralProto() for _ in iteration.arguments], **iteration.origins
            )
            slots = zip(
                _slots(iteration, number, len(iterations)),
                _slots(stored, number, len(iterations)),
                strict=True,
            )
            for (name, literal), (_, target) in slots:
                if literal:
                    target.shape.CopyFrom(shapes.to_proto(literal.shape))
                    named = zip(_leaf_names(name, literal.shape), shapes.leaves(literal.value), strict=True)
                    arrays.update((key, leaf) for key, leaf in named if leaf is not None)
        arrays[_SKELETON] = np.frombuffer(skeleton.SerializeToString(), np.uint8)
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                write_array(stream, array)
