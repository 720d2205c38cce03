"""What a plan says about one instruction, on any platform."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from google.protobuf import text_format
from google.protobuf.message import Message

from xla_runner.hlo.dataflow import Dataflow, Flow
from xla_runner.hlo.module import Instruction, Module, by_id, shape_of, source_line
from xla_runner.interpreter.ops import ELEMENTWISE
from xla_runner.literals import codec, shapes
from xla_runner.literals.shapes import ArrayShape
from xla_runner.proto.plan_pb2 import PlanEdge, PlanNode, PlanTensor, Quantization

_NOT_SETTINGS = {
    *("name", "opcode", "shape", "id", "operand_ids", "called_computation_ids", "control_predecessor_ids", "metadata"),
    *("literal", "statistics_viz", "original_value", "operand_shapes_with_layout", "comparison_order"),
}
_FREE = {"constant", "tuple", "get-tuple-element", "copy", "opt-barrier", "domain", "add-dependency", "bitcast-convert"}
_ROUNDINGS = ("round-nearest-even", "round-nearest-afz", "floor", "convert")


def _setting(value: Any) -> str:
    if isinstance(value, Message):
        return text_format.MessageToString(value, as_one_line=True, use_short_repeated_primitives=True)
    if isinstance(value, str | bytes | int | float):
        return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return f"[{', '.join(map(_setting, value))}]"


class Describer:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._operands = {
            each.name: [instructions[number] for number in each.operand_ids]
            for instructions in map(by_id, module.proto.computations)
            for each in instructions.values()
        }

    def node(self, instruction: Instruction, **fields: Any) -> PlanNode:
        settings = {
            field.name: field.enum_type.values_by_number[value].name
            if field.enum_type and value in field.enum_type.values_by_number
            else _setting(value)
            for field, value in instruction.ListFields()
            if field.name not in _NOT_SETTINGS
        }
        settings = {name: text[:500] for name, text in settings.items() if text}
        return PlanNode(
            kind=instruction.opcode, settings=settings, source=source_line(self._module, instruction), **fields
        )

    def flops(self, instruction: Instruction) -> int:
        """Arithmetic operations, with a multiply-add as two. A loop's or a branch's are its own nodes'."""
        opcode, size = instruction.opcode, sum(leaf.size for leaf in shapes.leaves(shape_of(instruction)))
        dims = [operand.shape.dimensions for operand in self._operands[instruction.name]]
        if opcode in ("fusion", "call"):
            return sum(map(self.flops, self._module.called(instruction)[0].instructions)) if opcode == "fusion" else 0
        if opcode in ("dot", "scaled-dot", "ragged-dot"):
            ragged = instruction.ragged_dot_dimension_numbers.dot_dimension_numbers
            numbers = ragged if opcode == "ragged-dot" else instruction.dot_dimension_numbers
            return 2 * size * math.prod(dims[0][axis] for axis in numbers.lhs_contracting_dimensions)
        if opcode == "convolution":
            return (
                2
                * size
                * math.prod(dims[1])
                // max(dims[1][instruction.convolution_dimension_numbers.kernel_output_feature_dimension], 1)
            )
        if opcode in ("reduce-window", "select-and-scatter"):
            return (size if opcode == "reduce-window" else math.prod(dims[1])) * math.prod(
                each.size for each in instruction.window.dimensions
            )
        if opcode in ("reduce", "scatter"):
            return math.prod(dims[0 if opcode == "reduce" else -1]) * (len(dims) // 2)
        if opcode in ("fft", "sort"):
            length = math.prod(instruction.fft_length) if opcode == "fft" else dims[0][instruction.dimensions[0]]
            return (5 if opcode == "fft" else 1) * math.prod(dims[0]) * max(length - 1, 0).bit_length()
        if opcode in ("cholesky", "triangular-solve"):
            return size * dims[0][-1] // (3 if opcode == "cholesky" else 1)
        return size * (opcode in ELEMENTWISE and opcode not in _FREE)

    def tensor(self, name: str, shape: ArrayShape, maker: Instruction | None = None, position: int = 0) -> PlanTensor:
        quantization = None
        if maker and shape.type.bits <= 16 and shape.type.name not in ("pred", "bf16", "f16", "token"):
            flows = shapes.leaves(self._dataflow.values.get(maker.name))
            quantization = (
                self._quantizations.get(_stored(flows[position])) if position < len(flows) and flows[0] else None
            )
        return PlanTensor(name=name, shape=shape.dims, dtype=shape.type.name, quant=quantization)

    @cached_property
    def _dataflow(self) -> Dataflow:
        return Dataflow(self._module)

    @cached_property
    def _quantizations(self) -> dict[Flow, Quantization]:
        """Narrow arrays that are made from floats, or turned into floats, with a constant scale."""
        found = {}
        for flow in self._dataflow.flows:
            narrow = flow.shape.type.bits <= 8 or (flow.shape.type.is_integer and flow.shape.type.bits == 16)
            if flow.opcode == "convert" and narrow and (match := _quantizes(flow)):
                found[flow] = match
            elif flow.opcode in ("multiply", "divide") and flow.shape.type.is_inexact and (pair := _dequantizes(flow)):
                found.setdefault(*pair)
        return found


def _stored(flow: Flow) -> Flow:
    """The array of which the flow is only another view or copy."""
    while flow.opcode in ("reshape", "bitcast", "copy") and flow.operands[0].shape.type is flow.shape.type:
        flow = flow.operands[0]
    return flow


def _constant(flow: Flow) -> tuple[Any, int | None] | None:
    """The numbers that the flow broadcasts, and the axis along which they vary."""
    origin = flow.origin
    if (
        origin.opcode != "constant"
        or sum(size > 1 for size in origin.shape.dims) > 1
        or origin.shape.type.kind == "complex"
    ):
        return None
    numbers = np.ravel(shapes.leaves(codec.from_proto(origin.instruction.literal))[origin.position]).astype(np.float64)
    if (numbers == numbers[:1]).all():
        return numbers[:1], None
    axes = flow.instruction.dimensions if flow.opcode == "broadcast" else range(len(flow.shape.dims))
    source = flow.operands[0] if flow.opcode == "broadcast" else flow
    return numbers, next(axis for axis, size in zip(axes, source.shape.dims, strict=True) if size > 1)


def _split(flow: Flow, opcodes: Sequence[str]) -> tuple[Flow, Any, int | None] | None:
    """If `flow` combines something with a constant: that something, and the constant as a term or a factor."""
    if flow.opcode not in opcodes:
        return None
    for position in (1,) if flow.opcode in ("divide", "subtract") else (1, 0):
        if (known := _constant(flow.operands[position])) and (
            flow.opcode not in ("multiply", "divide") or known[0].all()
        ):
            numbers = 1 / known[0] if flow.opcode == "divide" else -known[0] if flow.opcode == "subtract" else known[0]
            return flow.operands[1 - position], numbers, known[1]
    return None


def _quantization(scale: Any, zero_point: Any, axis: int | None) -> Quantization | None:
    if not (np.isfinite(scale).all() and (np.abs(zero_point) < 1 << 31).all()):
        return None
    return Quantization(
        scale=[float(f"{each:.7g}") for each in scale], zero_point=np.rint(zero_point).astype(int).tolist(), axis=axis
    )


def _quantizes(convert: Flow) -> Quantization | None:
    flow, zero_point = convert, np.zeros(1)
    while not (scaled := _split(flow, ("multiply", "divide"))):
        if shifted := _split(flow, ("add", "subtract", "maximum", "minimum")):
            zero_point = zero_point + shifted[1] * (flow.opcode in ("add", "subtract"))
            flow = shifted[0]
        elif flow.opcode in (*_ROUNDINGS, "clamp"):
            flow = flow.operands[flow.opcode == "clamp"]
        else:
            return None
    return _quantization(1 / scaled[1], zero_point, scaled[2]) if flow.shape.type.is_inexact else None


def _dequantizes(product: Flow) -> tuple[Flow, Quantization] | None:
    if not (scaled := _split(product, ("multiply", "divide"))):
        return None
    flow, zero_point = scaled[0], np.zeros(1)
    while flow.shape.type.bits > 8 and flow.shape.type.name not in ("s16", "u16"):
        if shifted := _split(flow, ("add", "subtract")):
            flow, zero_point = shifted[0], zero_point - shifted[1]
        elif flow.opcode == "convert":
            flow = flow.operands[0]
        else:
            return None
    quantization = _quantization(scaled[1], zero_point, scaled[2])
    return (_stored(flow), quantization) if quantization else None


def edges(flows: Iterable[tuple[str, str, PlanTensor]]) -> list[PlanEdge]:
    """One edge for each pair of nodes, with the tensors that go between them."""
    joined: dict[tuple[str, str], dict[str, PlanTensor]] = {}
    for source, target, tensor in flows:
        joined.setdefault((source, target), {})[tensor.name] = tensor
    return [
        PlanEdge(**{"from": source}, to=target, tensors=tensors.values())
        for (source, target), tensors in joined.items()
    ]
