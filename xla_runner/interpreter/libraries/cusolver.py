"""The dense linear algebra that JAX hands to cuSOLVER and to kernels of its own, on LAPACK's routines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from xla_runner.interpreter.graph import Tree, Val
from xla_runner.interpreter.libraries import configs, lapack
from xla_runner.interpreter.libraries.composing import Calculator, applied, matrix_product, results, swapped
from xla_runner.interpreter.libraries.lapack import Options, Routine, letters
from xla_runner.interpreter.lowering import Lowering, Op
from xla_runner.interpreter.ops import linalg, open_factors
from xla_runner.interpreter.ops.custom_calls import attributes, target
from xla_runner.interpreter.ops.movement import reshape
from xla_runner.literals import shapes
from xla_runner.literals.shapes import ArrayShape, Dims
from xla_runner.literals.types import PRED, S32
from xla_runner.rounding import routines


@dataclass
class Triangle:
    lower: bool = False

    @property
    def uplo(self) -> str:
        return "L" if self.lower else "U"


@dataclass
class Reflections:
    left: bool
    transpose: bool


@dataclass
class Svd:
    compute_uv: bool
    full_matrices: bool
    # The matrix is wide, and passed by rows. The two sets of vectors then change places.
    transposed: bool = False


@dataclass
class Eig:
    left: bool
    right: bool

    @property
    def options(self) -> Options:
        return letters(compute_left="V" if self.left else "N", compute_right="V" if self.right else "N")


@dataclass
class RankUpdate:
    transpose: bool


def _as_declared(b: Lowering, op: Op, routine: Routine, options: Options, operands: Sequence[Val]) -> Tree:
    return shapes.unflatten(op.shape, routine(b, options, operands, op.leaves))


def _without_options(name: str, routine: Routine) -> None:
    @target(name)
    def lower(b: Lowering, op: Op, *operands: Val) -> Tree:
        # With `magma`, another library does the same work.
        configs.no_attributes(op, ignoring=["magma"])
        return _as_declared(b, op, routine, {}, operands)


_without_options("cusolver_getrf_ffi", lapack.getrf)
_without_options("cusolver_geqrf_ffi", lapack.geqrf)
_without_options("cusolver_orgqr_ffi", lapack.orgqr)
_without_options("cuhybrid_geqp3", lapack.geqp3)


@target("cusolver_ormqr_ffi")
def _apply_reflections(b: Lowering, op: Op, *operands: Val) -> Tree:
    return _as_declared(b, op, lapack.ormqr, vars(configs.from_attributes(Reflections, op)), operands)


@target("cusolver_potrf_ffi")
def _cholesky(b: Lowering, op: Op, a: Val) -> Tree:
    return _as_declared(b, op, lapack.potrf, letters(uplo=configs.from_attributes(Triangle, op).uplo), [a])


@target("__cusolver$cholesky", scratch=lambda _: [1])
def _cholesky_for_xla(b: Lowering, op: Op, a: Val) -> Tree:
    factor, workspace, status = op.leaves
    made = lapack.potrf(b, letters(uplo=configs.from_json(Triangle, op).uplo), [a], [factor, status])
    return made[0], b.zeros(workspace), made[1]


@target("cusolver_sytrd_ffi")
def _to_tridiagonal(b: Lowering, op: Op, a: Val) -> Tree:
    return _as_declared(b, op, lapack.tridiagonal, letters(uplo=configs.from_attributes(Triangle, op).uplo), [a])


@target("cusolver_syevd_ffi")
def _eigh(b: Lowering, op: Op, a: Val) -> Tree:
    config = configs.from_attributes(Triangle, op, ignoring=["algorithm"])
    return _as_declared(b, op, lapack.eigh, letters(mode="V", uplo=config.uplo), [a])


def _with_last(shape: ArrayShape, *dims: int) -> ArrayShape:
    return ArrayShape(shape.type, (*shape.dims[:-2], *dims))


def _adjoint(b: Lowering, x: Val) -> Val:
    if x.type.kind == "complex":
        x = x._replace(var=b.elementwise(np.conjugate, [x.var], x.var.dtype))
    return swapped(b, x)


def _overwritten_by_svd(op: Op) -> list[int]:
    return [0] if attributes(op.proto).get("compute_uv") else [0, 2, 3]


def _svd(b: Lowering, op: Op, a: Val, *, gives_adjoint: bool) -> Tree:
    """`gives_adjoint` where the right vectors come as rows, as LAPACK has them."""
    config, (matrix, values, first, second, status) = configs.from_attributes(Svd, op), op.leaves
    rows, columns = matrix.dims[-2:]
    kept = (rows, columns) if config.full_matrices else (min(rows, columns),) * 2
    vectors = [_with_last(matrix, rows, kept[0]), _with_last(matrix, kept[1], columns)]
    mode = "N" if not config.compute_uv else "A" if config.full_matrices else "S"
    made = lapack.svd(b, letters(mode=mode), [a], [matrix, values, *vectors, status])
    if not config.compute_uv:
        made[2:4] = b.zeros(first), b.zeros(second)
    elif not gives_adjoint:
        made[3] = _adjoint(b, made[3])
    elif config.transposed:
        made[2], made[3] = made[3], made[2]
    return tuple(made)


@target("cusolver_gesvd_ffi", "cusolver_gesdd_ffi", scratch=_overwritten_by_svd)
def _svd_by_rows(b: Lowering, op: Op, a: Val) -> Tree:
    return _svd(b, op, a, gives_adjoint=True)


@target("cusolver_gesvdj_ffi", "cusolver_gesvdp_ffi", scratch=_overwritten_by_svd)
def _svd_by_columns(b: Lowering, op: Op, a: Val) -> Tree:
    return _svd(b, op, a, gives_adjoint=False)


def _vectors_not_asked_for(op: Op) -> list[int]:
    sides = {"left": len(op.leaves) - 3, "right": len(op.leaves) - 2}
    return [position for side, position in sides.items() if not attributes(op.proto).get(side)]


@target("cuhybrid_eig_real", "cuhybrid_eig_comp", scratch=_vectors_not_asked_for)
def _eig_on_host(b: Lowering, op: Op, a: Val) -> Tree:
    return _as_declared(b, op, lapack.eig, configs.from_attributes(Eig, op, ignoring=["magma"]).options, [a])


def _eig_in_complex_numbers(options: Options, a: Any) -> Any:
    real, imaginary, *others = lapack.eig.function(options, a)
    return real + 1j * imaginary, *others


def _in_real_pairs(values: Any, left: Any, right: Any, status: Any) -> list[Any]:
    """The vectors of two conjugate values are stored as the real and the imaginary part of the first."""
    is_paired = values.imag != 0
    # Only the tags that trace open answers all lie above the real axis. As real numbers, they keep their columns.
    is_paired &= ~(values.imag > 0).all(-1, keepdims=True)
    is_second = (is_paired & (np.cumsum(is_paired, -1) % 2 == 0))[..., None, :]
    packed = [np.where(is_second, np.roll(side.imag, 1, -1), side.real) for side in (left, right)]
    return [values.real, values.imag, is_paired, *packed, status]


def _real_eig(b: Lowering, op: Op, options: Options, a: Val) -> list[Val]:
    matrix, values, _, _, status = op.leaves
    routine = Routine(_eig_in_complex_numbers, freedom=lambda options, _: open_factors.of_eig(options, True))
    vectors, part = ArrayShape(values.type, a.dims), ArrayShape(a.type, values.dims)
    in_complex_numbers = routine.kernel(b, options, [a], [values, vectors, vectors, status])

    def geev(matrices: Any) -> list[Any]:
        return _in_real_pairs(*in_complex_numbers(matrices))

    declared = [part, part, ArrayShape(PRED, values.dims), matrix, matrix, status]
    real, imaginary, is_paired, *others = linalg.routine(b, geev, [a], declared, routines.of_iteration(a.dims[-1]))
    # The program tells the pairs by this, so no error may make a real value complex.
    imaginary = Calculator(b, a.type).select(is_paired, imaginary, 0)
    return [applied(b, "complex", values, [real, imaginary]), *others]


@target("cusolver_geev_ffi", scratch=lambda op: [0, *_vectors_not_asked_for(op)])
def _eig(b: Lowering, op: Op, a: Val) -> Tree:
    options = configs.from_attributes(Eig, op).options
    if a.type.kind == "complex":
        return (a, *lapack.eig(b, options, [a], op.leaves[1:]))
    return (a, *_real_eig(b, op, options, a))


def permutation_of(b: Lowering, pivots: Val, dims: Dims) -> Val:
    """Where the rows end up when each in turn changes places with its pivot, counted from 0."""

    def to_permutation(swaps: Any) -> Any:
        swaps = swaps.reshape(-1, swaps.shape[-1])
        members, length = np.arange(len(swaps)), dims[-1]
        order = np.tile(np.arange(length, dtype=S32.dtype), (len(swaps), 1))
        for row, others in enumerate(swaps.T[:length]):
            others = np.where((others >= 0) & (others < length), others, row)
            order[members, row], order[members, others] = order[members, others], order[members, row]
        return order.reshape(dims)

    if 0 in pivots.dims:
        return applied(b, "iota", ArrayShape(S32, dims), [], dimensions=[len(dims) - 1])
    return Val(S32, dims, b.emit(to_permutation, [b.dense(pivots)], dims, S32.dtype))


@target("cu_lu_pivots_to_permutation")
def _pivots_to_permutation(b: Lowering, op: Op, pivots: Val) -> Val:
    configs.no_attributes(op, ignoring=["permutation_size"])
    return permutation_of(b, pivots, op.dims)


@target("cusolver_syrk_ffi")
def _symmetric_product(b: Lowering, op: Op, a: Val, c: Val, alpha: Val, beta: Val) -> Tree:
    """alpha * a @ a.T + beta * c in the lower triangle. The upper one stays that of c."""
    calculate, alpha, beta = Calculator(b, c.type), reshape(b, alpha, ()), reshape(b, beta, ())
    a = swapped(b, a) if configs.from_attributes(RankUpdate, op).transpose else a
    product = calculate("multiply", matrix_product(b, calculate.type, a, swapped(b, a)), alpha)
    # BLAS does not read c when beta is zero.
    kept = calculate.select(calculate.compare("EQ", beta, 0), 0, calculate("multiply", c, beta))
    lower = np.tri(c.dims[-1], dtype=bool)[(None,) * (len(c.dims) - 2)]
    return results(
        b, op, [calculate.select(Val(PRED, lower.shape, b.constant(lower)), calculate("add", product, kept), c)]
    )


def _of_rotations(rows: int) -> routines.Stability:
    """A rotation errs by a share of both rows that it mixes, however small its result."""
    return routines.of_factoring(rows)._replace(mixes_results=True)


def _rotate_in(_: Options, factor: Any, vector: Any) -> Any:
    """Rotates the vector into an upper factor, a row at a time."""
    factor, vector = factor.copy(), vector.copy()
    for row in range(len(factor)):
        if vector[row]:
            own, rest = factor[row, row:], vector[row:]
            cosine, sine = np.array([own[0], rest[0]]) / np.hypot(own[0], rest[0])
            own[:], rest[:] = cosine * own + sine * rest, cosine * rest - sine * own
    return factor, None


@target("cu_cholesky_update_ffi", scratch=lambda _: [1])
def _update_cholesky(b: Lowering, op: Op, factor: Val, vector: Val) -> Tree:
    configs.no_attributes(op)
    return _as_declared(b, op, Routine(_rotate_in, _of_rotations), {}, [factor, vector])
