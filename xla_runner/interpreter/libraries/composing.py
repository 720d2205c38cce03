"""The reference's ops, as functions from which to compose a library call."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xla_runner.hlo.module import Instruction
from xla_runner.interpreter.builder import require
from xla_runner.interpreter.graph import Tree, Val
from xla_runner.interpreter.lowering import Lowering, Op
from xla_runner.interpreter.ops.conversion import convert
from xla_runner.interpreter.ops.dot import dot
from xla_runner.interpreter.ops.elementwise import arithmetic
from xla_runner.interpreter.ops.movement import broadcast, reshape
from xla_runner.interpreter.ops.reduction import reduce_monoid
from xla_runner.literals import shapes, types
from xla_runner.literals.shapes import ArrayShape, Dims
from xla_runner.literals.types import PRED, ElementType
from xla_runner.proto.xla_data_pb2 import DotDimensionNumbers, PrecisionConfig

FULL_PRECISION = PrecisionConfig(operand_precision=[PrecisionConfig.HIGHEST] * 2)


def applied(b: Lowering, opcode: str, result: ArrayShape, operands: Sequence[Val], **fields: Any) -> Val:
    """What an instruction with these fields would give."""
    value: Val = b.apply(opcode, Op(Instruction(opcode=opcode, **fields), result), operands)
    return value


def transposed(b: Lowering, x: Val, order: Sequence[int]) -> Val:
    return applied(b, "transpose", ArrayShape(x.type), [x], dimensions=order)


def restored(b: Lowering, x: Val, order: Sequence[int]) -> Val:
    """The inverse of `transposed`."""
    return transposed(b, x, np.argsort(order).tolist())


def swapped(b: Lowering, x: Val, first: int = -2, second: int = -1) -> Val:
    order = list(range(len(x.dims)))
    order[first], order[second] = order[second], order[first]
    return transposed(b, x, order)


def matrix_product(b: Lowering, element: ElementType, lhs: Val, rhs: Val) -> Val:
    """As numpy's matmul, for operands of one rank."""
    batch = np.broadcast_shapes(lhs.dims[:-2], rhs.dims[:-2])
    lhs, rhs = (stretched(b, each, (*batch, *each.dims[-2:])) for each in (lhs, rhs))
    numbers = DotDimensionNumbers(
        lhs_batch_dimensions=range(len(batch)),
        rhs_batch_dimensions=range(len(batch)),
        lhs_contracting_dimensions=[len(batch) + 1],
        rhs_contracting_dimensions=[len(batch)],
    )
    return dot(b, element, lhs, rhs, numbers, PrecisionConfig())


def stretched(b: Lowering, x: Val, dims: Dims) -> Val:
    """A scalar, or an array of the same rank, repeated along its axes of size 1."""
    return x if x.dims == dims else broadcast(b, x, dims, range(len(x.dims)))


def results(b: Lowering, op: Op, values: Sequence[Val]) -> Tree:
    """The call's value: these in their declared types, and then its workspace, if it has one."""
    declared, workspace = op.leaves[: len(values)], op.leaves[len(values) :]
    fits = len(declared) == len(values) and (not workspace or (len(workspace) == 1 and is_workspace(workspace[0])))
    require(fits, f"{op.proto.custom_call_target} gives {len(values)} results here, besides its workspace")
    converted = [convert(b, value, leaf.type) for value, leaf in zip(values, declared, strict=True)]
    return shapes.unflatten(op.shape, [*converted, *map(b.zeros, workspace)])


def is_workspace(leaf: ArrayShape) -> bool:
    return leaf.type.is_integer and leaf.type.bits == 8 and len(leaf.dims) == 1


def workspace(op: Op) -> list[int]:
    """The position of the scratch bytes that follow a call's results."""
    last = len(op.leaves) - 1
    return [last] if last and is_workspace(op.leaves[last]) else []


class Calculator:
    """Arithmetic in the type in which a kernel computes. Operands broadcast, and may be Python numbers."""

    def __init__(self, b: Lowering, like: ElementType) -> None:
        self._b, self.type = b, types.from_dtype(like.compute)

    def _own(self, x: Val | complex) -> Val:
        return convert(self._b, x, self.type) if isinstance(x, Val) else self._b.scalar(self.type, x)

    def _alike(self, operands: Sequence[Val]) -> list[Val]:
        dims = np.broadcast_shapes(*(each.dims for each in operands))
        return [stretched(self._b, each, dims) for each in operands]

    def __call__(self, opcode: str, *operands: Val | complex) -> Val:
        return arithmetic(self._b, opcode, *self._alike([self._own(each) for each in operands]))

    def scaled(self, x: Val, factor: complex) -> Val:
        return self._own(x) if factor == 1 else self("multiply", x, factor)

    def compare(self, direction: str, x: Val, y: Val | float) -> Val:
        operands = self._alike([self._own(x), self._own(y)])
        return applied(self._b, "compare", ArrayShape(PRED), operands, comparison_direction=direction)

    def select(self, predicate: Val, on_true: Val | float, on_false: Val | float) -> Val:
        operands = self._alike([predicate, self._own(on_true), self._own(on_false)])
        return applied(self._b, "select", ArrayShape(self.type), operands)

    def reduced(self, opcode: str, x: Val, axes: Sequence[int]) -> Val:
        """The reduced axes stay, with size 1."""
        axes = tuple(axis % len(x.dims) for axis in axes)
        kept = tuple(1 if axis in axes else size for axis, size in enumerate(x.dims))
        return reshape(self._b, reduce_monoid(self._b, opcode, self._own(x), axes), kept) if axes else self._own(x)

    def largest_magnitude(self, x: Val) -> Val:
        magnitudes = applied(self._b, "abs", ArrayShape(self.type), [self._own(x)])
        return reshape(self._b, self.reduced("maximum", magnitudes, range(len(x.dims))), ())

    def saturated(self, x: Val, element: ElementType) -> Val:
        """As the libraries store 8-bit results: rounded to the nearest value in the type's range."""
        if element.bits <= 8 and self.type.is_inexact:
            x = self("minimum", self("maximum", x, element.lowest), element.highest)
            x = self("round-nearest-even", x) if element.is_integer else x
        return convert(self._b, x, element)
