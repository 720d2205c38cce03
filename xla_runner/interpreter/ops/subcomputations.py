"""Reducers, comparators and combiners: scalar computations that run on whole arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xla_runner.hlo.module import Computation, Instruction, Module, by_id, root, shape_of
from xla_runner.interpreter.builder import require
from xla_runner.interpreter.graph import Kernel, Scope, Tree, Val
from xla_runner.interpreter.lowering import Lowering, Op, acts_on_elements, rule
from xla_runner.interpreter.ops.control import conform
from xla_runner.interpreter.ops.elementwise import common_dims
from xla_runner.literals import shapes
from xla_runner.literals.types import ElementType

# The numpy ufunc that reduces with each associative opcode.
MONOIDS: dict[str, np.ufunc] = {
    "add": np.add,
    "multiply": np.multiply,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
_KEEP_A_SCALAR = ("parameter", "bitcast", "broadcast", "reshape")


def monoid_of(computation: Computation, element: ElementType) -> str | None:
    """The opcode, if the computation only combines its two parameters of type `element` with one."""
    return _monoid(root(computation), by_id(computation), element, [0, 1])


def _monoid(
    result: Instruction, instructions: dict[int, Instruction], element: ElementType, parameters: list[int]
) -> str | None:
    operands = [instructions[number] for number in result.operand_ids]
    if (
        result.opcode in MONOIDS
        and sorted(each.parameter_number for each in operands if each.opcode == "parameter") == parameters
        and all(each.shape.element_type == element.number for each in (result, *operands))
        and (element.kind != "complex" or result.opcode in ("add", "multiply"))
    ):
        return result.opcode
    return None


def monoids_of(computation: Computation, elements: Sequence[ElementType]) -> list[str] | None:
    """One opcode for each array, if a variadic reducer combines each with itself alone."""
    if len(elements) == 1:
        opcode = monoid_of(computation, elements[0])
        return [opcode] if opcode else None
    result, instructions = root(computation), by_id(computation)
    if result.opcode != "tuple" or len(result.operand_ids) != len(elements):
        return None
    opcodes = [
        _monoid(instructions[number], instructions, element, [position, len(elements) + position])
        for position, (number, element) in enumerate(zip(result.operand_ids, elements, strict=True))
    ]
    return [each for each in opcodes if each] if all(opcodes) else None


def identity_of(opcode: str, dtype: np.dtype[Any]) -> Any:
    if opcode not in ("maximum", "minimum"):
        # -0 is what leaves every sum alone.
        return np.array({"add": -0.0, "multiply": 1, "and": -1}.get(opcode, 0)).astype(dtype)
    if dtype.kind in "iu":
        return np.array(np.iinfo(dtype).min if opcode == "maximum" else np.iinfo(dtype).max, dtype)
    return np.array(opcode == "minimum" if dtype.kind == "b" else -np.inf if opcode == "maximum" else np.inf, dtype)


def is_elementwise(module: Module, computation: Computation) -> bool:
    return all(
        (acts_on_elements(each) or each.opcode in _KEEP_A_SCALAR)
        and not any(leaf.dims for leaf in shapes.leaves(shape_of(each)))
        and all(is_elementwise(module, callee) for callee in module.called(each))
        for each in computation.instructions
    )


def mapped_values(b: Lowering, computation: Computation, arguments: Sequence[Tree]) -> dict[int, Tree]:
    """Lower an elementwise computation in place, on arrays."""
    before, b.mapping = b.mapping, True
    try:
        return b.values_of(computation, arguments)
    finally:
        b.mapping = before


def vectorised(b: Lowering, computation: Computation, operands: Sequence[Val]) -> Kernel:
    """A kernel that takes arrays in the types of `operands`, which broadcast, and returns a tuple of arrays."""
    whole_arrays = is_elementwise(b.module, computation)
    with b.nested(Scope(vectorised=whole_arrays)) as scope:
        arguments = [b.parameter(shapes.ArrayShape(operand.type)) for operand in operands]
        require(
            len(arguments) == len(computation.program_shape.parameters),
            f"{computation.name} takes other operands",
        )
        values = mapped_values(b, computation, arguments) if whole_arrays else b.values_of(computation, arguments)
        results = shapes.leaves(values[computation.root_id])
        require(not any(result.dims for result in results), f"{computation.name} must give scalars")
        if len(results) * 2 == len(operands) and all(result.type.is_inexact for result in results):
            results = [conform(b, result, each) for result, each in zip(results, arguments, strict=False)]
    call = b.compile(scope, [result.var for result in results]).call
    dtypes = [result.var.dtype for result in results]

    def on_arrays(*arrays: Any) -> list[Any]:
        shape = np.broadcast(*arrays).shape
        return [each if each.shape == shape else np.broadcast_to(each, shape) for each in call(*arrays)]

    def on_each_element(*arrays: Any) -> list[Any]:
        elements = np.broadcast(*arrays)
        outputs = [np.empty(elements.shape, dtype) for dtype in dtypes]
        for position, scalars in enumerate(elements):
            for output, value in zip(outputs, call(*scalars), strict=True):
                output.flat[position] = value
        return outputs

    return on_arrays if whole_arrays else on_each_element


@rule("map")
def _map(b: Lowering, op: Op, *operands: Val) -> Val:
    computation, dims = b.called(op), common_dims(operands) if operands else op.dims
    if is_elementwise(b.module, computation):
        result: Val = mapped_values(b, computation, operands)[computation.root_id]
        return result._replace(dims=dims)
    kernel = vectorised(b, computation, operands)
    return b.emit_vals(kernel, [b.dense(operand) for operand in operands], [shapes.ArrayShape(op.type, dims)])[0]
