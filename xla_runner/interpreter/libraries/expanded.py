"""Factorisations that are custom calls only until XLA's own passes expand them."""

from xla_runner.interpreter.builder import require
from xla_runner.interpreter.graph import Tree, Val
from xla_runner.interpreter.libraries import lapack
from xla_runner.interpreter.libraries.composing import Calculator
from xla_runner.interpreter.libraries.configs import refuse
from xla_runner.interpreter.libraries.cusolver import permutation_of
from xla_runner.interpreter.lowering import Lowering, Op
from xla_runner.interpreter.ops.custom_calls import target
from xla_runner.literals import shapes
from xla_runner.literals.shapes import ArrayShape
from xla_runner.literals.types import S32


def _status(a: Val) -> ArrayShape:
    return ArrayShape(S32, a.dims[:-2])


@target("Qr")
def _qr(b: Lowering, op: Op, a: Val) -> Tree:
    return tuple(lapack.geqrf(b, {}, [a], op.leaves))


@target("ProductOfElementaryHouseholderReflectors")
def _reflections(b: Lowering, op: Op, a: Val, scales: Val) -> Tree:
    return shapes.unflatten(op.shape, lapack.orgqr(b, {}, [a, scales], op.leaves))


@target("Eigh")
def _eigh(b: Lowering, op: Op, a: Val) -> Tree:
    config = op.proto.backend_config.decode(errors="replace").split(",")
    require(len(config) == 4, "the config of Eigh must be lower,sort_eigenvalues,max_iter,tolerance")
    lower, sorts = int(config[0]), int(config[1])
    refuse(op, not sorts, "eigenvalues in no order")
    options = lapack.letters(mode="V", uplo="L" if lower else "U")
    return tuple(lapack.eigh(b, options, [a], [*op.leaves, _status(a)])[:2])


@target("LuDecomposition")
def _lu(b: Lowering, op: Op, a: Val) -> Tree:
    factors, pivots, _ = lapack.getrf(b, {}, [a], [*op.leaves[:2], _status(a)])
    from_zero = Calculator(b, S32)("subtract", pivots, 1)
    return factors, from_zero, permutation_of(b, from_zero, op.leaves[2].dims)
