"""Writing the instructions of one HLO computation."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from xla_runner.literals import codec, shapes
from xla_runner.literals.shapes import ArrayShape, Dims, Shape
from xla_runner.literals.types import Array, ElementType
from xla_runner.proto.hlo_pb2 import CustomCallApiVersion, HloComputationProto, HloInstructionProto, HloModuleProto
from xla_runner.proto.xla_data_pb2 import ProgramShapeProto
from xla_runner.stablehlo.program import Origin, hlo_name

shape_proto = lru_cache(maxsize=4096)(shapes.to_proto)


class Value(NamedTuple):
    """The result of an instruction."""

    id: int
    shape: Shape

    @property
    def array(self) -> ArrayShape:
        assert isinstance(self.shape, ArrayShape)
        return self.shape

    @property
    def dims(self) -> Dims:
        return self.array.dims


class ModuleWriter:
    def __init__(self, name: str) -> None:
        self.proto = HloModuleProto(name=hlo_name(name))
        self.computations = 0
        self._uses: Counter[str] = Counter()

    def unique(self, name: str) -> str:
        self._uses[name] += 1
        return f"{name}.{self._uses[name]}"


@lru_cache(maxsize=4096)
def _short_name(op_name: str) -> str:
    return hlo_name(op_name.rpartition("/")[2])


class Writer:
    def __init__(self, module: ModuleWriter, name: str) -> None:
        module.computations += 1
        self.module = module
        self.proto = HloComputationProto(id=module.computations, name=module.unique(hlo_name(name)))
        # What the instructions that are added now come from.
        self.origin = Origin()
        self._parameters: list[HloInstructionProto] = []
        # XLA keeps the computation's id in the upper half of an instruction's.
        self._first_id = self.next_id = self.proto.id << 32

    def add(self, opcode: str, shape: Shape, operands: Sequence[Value] = (), name: str = "", **fields: Any) -> Value:
        origin, number = self.origin, self.next_id
        self.next_id += 1
        metadata = self.proto.instructions.add(
            name=self.module.unique(name or _short_name(origin.name) or opcode),
            opcode=opcode,
            id=number,
            shape=shape_proto(shape),
            operand_ids=[operand.id for operand in operands],
            **fields,
        ).metadata
        if origin.name:
            metadata.op_name, metadata.op_type = origin.name, origin.kind
        if origin.file:
            metadata.source_file, metadata.source_line = origin.file, origin.line
        return Value(number, shape)

    def custom_call(self, target: str, shape: Shape, operands: Sequence[Value], **fields: Any) -> Value:
        fields.setdefault("custom_call_api_version", CustomCallApiVersion.API_VERSION_ORIGINAL)
        return self.add("custom-call", shape, operands, custom_call_target=target, **fields)

    def instruction(self, value: Value) -> HloInstructionProto:
        return self.proto.instructions[value.id - self._first_id]

    def parameter(self, shape: Shape) -> Value:
        number = len(self._parameters)
        value = self.add(
            "parameter", shape, name=hlo_name(self.origin.name) or f"Arg_{number}", parameter_number=number
        )
        self._parameters.append(self.instruction(value))
        return value

    def constant(self, array: Array) -> Value:
        shape = shapes.shape_of(array)
        value = self.add("constant", shape, name="constant")
        self.instruction(value).literal.MergeFromString(b"".join(codec.encode(array, shape)))
        return value

    def filled(self, number: Any, element: ElementType, dims: Dims) -> Value:
        return self.broadcast(self.constant(np.asarray(number).astype(element.dtype)), dims, ())

    def reshape(self, x: Value, dims: Sequence[int]) -> Value:
        return self.add("reshape", ArrayShape(x.array.type, tuple(dims)), [x])

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        shape = ArrayShape(x.array.type, tuple(x.dims[axis] for axis in order))
        return self.add("transpose", shape, [x], dimensions=order)

    def convert(self, x: Value, element: ElementType) -> Value:
        return x if x.array.type is element else self.add("convert", x.array._replace(type=element), [x])

    def broadcast(self, x: Value, dims: Dims, axes: Sequence[int], dynamic: Dims = ()) -> Value:
        """Axis i of `x` becomes `axes[i]`. One of size 1 may grow, which HLO's own broadcast does not allow."""
        if x.dims == dims and list(axes) == list(range(len(dims))):
            return x
        kept = [axis for size, axis in zip(x.dims, axes, strict=True) if size == dims[axis] or size != 1]
        if len(kept) < len(axes):
            x = self.reshape(x, [size for size, axis in zip(x.dims, axes, strict=True) if axis in kept])
        return self.add("broadcast", ArrayShape(x.array.type, dims, dynamic=dynamic), [x], dimensions=kept)

    def tuple(self, elements: Sequence[Value]) -> Value:
        return self.add("tuple", (*(each.shape for each in elements),), elements)

    def element(self, whole: Value, position: int) -> Value:
        assert not isinstance(whole.shape, ArrayShape)
        shape = shapes.row_major(whole.shape[position])
        return self.add("get-tuple-element", shape, [whole], tuple_index=position)

    def packed(self, values: Sequence[Value]) -> Value:
        """HLO has one value where MLIR has several: their tuple, unless there is just one."""
        return values[0] if len(values) == 1 else self.tuple(values)

    def unpacked(self, whole: Value, count: int) -> list[Value]:
        return [whole] if count == 1 else [self.element(whole, position) for position in range(count)]

    def finish(self, root: Value) -> int:
        """Add the computation to the module. The result is its id."""
        self.proto.root_id = root.id
        signature = ProgramShapeProto(
            parameters=[each.shape for each in self._parameters],
            parameter_names=[each.name for each in self._parameters],
            result=shape_proto(root.shape),
        )
        self.proto.program_shape.CopyFrom(signature)
        self.module.proto.computations.append(self.proto)
        return self.proto.id


def packed_shape(parts: Sequence[Shape]) -> Shape:
    return parts[0] if len(parts) == 1 else tuple(parts)
