"""Batch normalisation, written in terms of simpler ops and computed in at least f32."""

import math

from xla_runner.interpreter.graph import Tree, Val
from xla_runner.interpreter.lowering import Lowering, Op, rule
from xla_runner.interpreter.ops.conversion import convert
from xla_runner.interpreter.ops.elementwise import arithmetic
from xla_runner.interpreter.ops.movement import broadcast
from xla_runner.interpreter.ops.reduction import declared, reduce_monoid
from xla_runner.literals import types


class _Features:
    """Arithmetic between an array and vectors with one element for each of its features."""

    def __init__(self, b: Lowering, op: Op, x: Val) -> None:
        self._b, self._dims, self._axis = b, x.dims, op.proto.feature_index
        self._type = types.from_dtype(x.type.compute)
        self._others = tuple(axis for axis in range(len(x.dims)) if axis != self._axis)
        self._epsilon = b.scalar(self._type, op.proto.epsilon)

    def __call__(self, opcode: str, *operands: Val) -> Val:
        b, rank = self._b, max(len(operand.dims) for operand in operands)
        wide = [convert(b, operand, self._type) for operand in operands]
        return arithmetic(
            b,
            opcode,
            *(broadcast(b, x, self._dims, [self._axis]) if len(x.dims) == 1 < rank else x for x in wide),
        )

    def sum(self, x: Val) -> Val:
        return reduce_monoid(self._b, "add", convert(self._b, x, self._type), self._others)

    def average(self, total: Val) -> Val:
        return self("divide", total, self._b.scalar(self._type, math.prod(self._dims[axis] for axis in self._others)))

    def inverse_deviation(self, variance: Val) -> Val:
        return self("rsqrt", self("add", variance, self._epsilon))

    def normalise(self, centred: Val, scale: Val, offset: Val, variance: Val) -> Val:
        return self(
            "add",
            self("multiply", self("multiply", centred, self.inverse_deviation(variance)), scale),
            offset,
        )


@rule("batch-norm-inference")
def _inference(b: Lowering, op: Op, x: Val, scale: Val, offset: Val, mean: Val, variance: Val) -> Tree:
    do = _Features(b, op, x)
    return declared(b, op, [do.normalise(do("subtract", x, mean), scale, offset, variance)])


@rule("batch-norm-training")
def _training(b: Lowering, op: Op, x: Val, scale: Val, offset: Val) -> Tree:
    do = _Features(b, op, x)
    mean = do.average(do.sum(x))
    centred = do("subtract", x, mean)
    if b.numerics.sampled:
        # XLA uses E[x²] - E[x]², which loses more bits than the definition does.
        variance = do("subtract", do.average(do.sum(do("multiply", x, x))), do("multiply", mean, mean))
    else:
        variance = do.average(do.sum(do("multiply", centred, centred)))
    return declared(b, op, [do.normalise(centred, scale, offset, variance), mean, variance])


@rule("batch-norm-grad")
def _gradient(b: Lowering, op: Op, x: Val, scale: Val, mean: Val, variance: Val, incoming: Val) -> Tree:
    do = _Features(b, op, x)
    inverse = do.inverse_deviation(variance)
    normal = do("multiply", do("subtract", x, mean), inverse)
    of_offset, of_scale = do.sum(incoming), do.sum(do("multiply", incoming, normal))
    residual = do(
        "subtract",
        do("subtract", incoming, do.average(of_offset)),
        do("multiply", normal, do.average(of_scale)),
    )
    return declared(b, op, [do("multiply", residual, do("multiply", scale, inverse)), of_scale, of_offset])
