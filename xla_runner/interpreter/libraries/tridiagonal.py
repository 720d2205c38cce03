"""Tridiagonal systems, in cuSPARSE and in JAX's own kernels. The first and last off-diagonal elements are padding."""

from typing import Any

import numpy as np

from xla_runner.interpreter.graph import Tree, Val
from xla_runner.interpreter.libraries import configs, lapack
from xla_runner.interpreter.libraries.lapack import Options, Routine
from xla_runner.interpreter.lowering import Lowering, Op
from xla_runner.interpreter.ops.custom_calls import target
from xla_runner.literals import shapes

# In LAPACK's banded storage, a row for the fill-in of pivoting comes first.
_ABOVE, _DIAGONAL, _BELOW = 1, 2, 3


@Routine
def _solve_tridiagonal(options: Options, below: Any, diagonal: Any, above: Any, rhs: Any) -> Any:
    """A zero pivot gives infinities and NaN, unless `options` has a perturbation for it, relative to the factor."""
    bands = np.zeros((_BELOW + 1, len(diagonal)), rhs.dtype)
    bands[_ABOVE, 1:], bands[_DIAGONAL], bands[_BELOW, :-1] = above[:-1], diagonal, below[1:]
    factors, swaps, _ = lapack.call_scipy("gbtrf", bands, kl=1, ku=1)
    if options:
        pivots = factors[_DIAGONAL]
        pivots[pivots == 0] = max(options["perturbation"] * np.abs(factors[:_BELOW]).max(), options["smallest"])
    return lapack.call_scipy("gbtrs", factors, kl=1, ku=1, b=rhs, ipiv=swaps)[:1]


@target("cusparse_gtsv2_ffi")
def _solve(b: Lowering, op: Op, *operands: Val) -> Tree:
    configs.no_attributes(op)
    return shapes.unflatten(op.shape, _solve_tridiagonal(b, {}, operands, op.leaves))


@target("tridiagonal_solve_perturbed_ffi", "cu_tridiagonal_solve_perturbed")
def _solve_perturbed(b: Lowering, op: Op, *operands: Val) -> Tree:
    configs.no_attributes(op)
    element = op.leaves[0].type
    options = {"perturbation": element.eps, "smallest": float(element.finfo.smallest_normal)}
    return shapes.unflatten(op.shape, _solve_tridiagonal(b, options, operands, op.leaves))
