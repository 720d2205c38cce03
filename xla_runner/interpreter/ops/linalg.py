"""FFT, Cholesky and triangular solves."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from xla_runner.interpreter import devices
from xla_runner.interpreter.builder import Builder, require
from xla_runner.interpreter.graph import Kernel, Memory, Val
from xla_runner.interpreter.lowering import Lowering, Op, rule
from xla_runner.literals.shapes import ArrayShape
from xla_runner.proto.xla_data_pb2 import FFT, IFFT, IRFFT, RFFT, TriangularSolveOptions
from xla_runner.rounding import routines


def routine(
    b: Builder, kernel: Kernel, operands: Sequence[Val], results: Sequence[ArrayShape], stability: routines.Stability
) -> list[Val]:
    """Emit a library routine that returns new arrays."""
    outputs = [(leaf.dims, b.numerics.compute(leaf.type)) for leaf in results]

    def typed(*arrays: Any) -> list[Any]:
        return [
            np.asarray(each, dtype).reshape(dims) for each, (dims, dtype) in zip(kernel(*arrays), outputs, strict=True)
        ]

    typed.__name__ = kernel.__name__
    eps = max((each.type.eps for each in operands if each.type.is_inexact), default=0.0)
    site = b.site

    def sampled(*arrays: Any) -> Any:
        return routines.stable(devices.sample(), typed, arrays, eps, stability, site)

    inputs = [b.dense_wide(operand) for operand in operands]
    made = b.emit_many(sampled if b.numerics.sampled else typed, inputs, outputs, [Memory.SHARED] * len(outputs))
    return [b.rounded(leaf.type, leaf.dims, var) for leaf, var in zip(results, made, strict=True)]


@rule("fft")
def _fft(b: Lowering, op: Op, x: Val) -> Val:
    lengths, kind = op.proto.fft_length[:], op.proto.fft_type
    axes = tuple(range(len(x.dims) - len(lengths), len(x.dims)))
    halved = lengths[-1] // 2 + 1 if lengths[-1] else 0
    require(
        list(x.dims[axes[0] :]) == [*lengths[:-1], halved if kind == IRFFT else lengths[-1]],
        "its lengths do not fit",
    )
    dims = (*x.dims[:-1], halved if kind == RFFT else lengths[-1])
    if 0 in dims:
        return b.filled(op.type, dims, 0)
    transform: Any = {FFT: np.fft.fftn, IFFT: np.fft.ifftn, RFFT: np.fft.rfftn, IRFFT: np.fft.irfftn}[kind]

    def fft(array: Any) -> list[Any]:
        return [transform(array, lengths, axes)]

    return routine(b, fft, [x], [ArrayShape(op.type, dims)], routines.of_transform(math.prod(lengths)))[0]


def each_matrix(function: Kernel, arrays: Sequence[Any], results: Sequence[ArrayShape], batch_rank: int) -> list[Any]:
    """Apply `function` to each member of a batch. A result of None leaves zeros."""
    wide = np.result_type(*(array.real.dtype for array in arrays if array.dtype.kind in "fc"))
    outputs = [
        np.zeros(leaf.dims, np.promote_types(leaf.type.compute, wide) if leaf.type.is_inexact else leaf.type.dtype)
        for leaf in results
    ]
    if all(array.size for array in arrays[:1]):
        for index in np.ndindex(arrays[0].shape[:batch_rank]):
            for output, value in zip(outputs, function(*(array[index] for array in arrays)), strict=True):
                if value is not None:
                    output[index] = value
    return outputs


def adjoint(matrices: Any) -> Any:
    return np.swapaxes(matrices, -1, -2).conj()


@rule("cholesky")
def _cholesky(b: Lowering, op: Op, x: Val) -> Val:
    require(len(x.dims) >= 2 and x.dims[-1] == x.dims[-2], "its operand must hold square matrices")
    upper, result = not op.proto.cholesky_options.lower, ArrayShape(op.type, x.dims)

    def factor(matrix: Any) -> list[Any]:
        try:
            return [np.linalg.cholesky(matrix, upper=upper)]
        except np.linalg.LinAlgError:
            return [np.nan]

    def cholesky(matrices: Any) -> list[Any]:
        try:
            return [np.linalg.cholesky(matrices, upper=upper)]
        except np.linalg.LinAlgError:
            return each_matrix(factor, [matrices], [result], matrices.ndim - 2)

    return routine(b, cholesky, [x], [result], routines.of_factoring(x.dims[-1]))[0]


def solve_triangular(a: Any, rhs: Any, *, left: bool, lower: bool, unit: bool, transpose: int) -> Any:
    """`transpose` is 0, 1, or 2 for the adjoint. A singular matrix gives infinities and NaN."""
    if transpose:
        a, lower = adjoint(a) if transpose == 2 else np.swapaxes(a, -1, -2), not lower
    if not left:
        a, rhs, lower = np.swapaxes(a, -1, -2), np.swapaxes(rhs, -1, -2), not lower
    solution = np.array(rhs, np.promote_types(rhs.dtype, np.float64), order="C")
    if lower:
        _substitute(a.astype(solution.dtype), solution, unit)
    else:
        _substitute(a[..., ::-1, ::-1].astype(solution.dtype), solution[..., ::-1, :], unit)
    return solution if left else np.swapaxes(solution, -1, -2)


def _substitute(a: Any, x: Any, unit: bool) -> None:
    """Forward substitution in place, by halves, so that nearly all work is matrix products."""
    size = a.shape[-1]
    if size > 8:
        half = size // 2
        _substitute(a[..., :half, :half], x[..., :half, :], unit)
        x[..., half:, :] -= a[..., half:, :half] @ np.ascontiguousarray(x[..., :half, :])
        _substitute(a[..., half:, half:], x[..., half:, :], unit)
        return
    for row in range(size):
        if not unit:
            x[..., row, :] /= a[..., row, row, None]
        x[..., row + 1 :, :] -= a[..., row + 1 :, row, None] * x[..., row, None, :]


@rule("triangular-solve")
def _triangular_solve(b: Lowering, op: Op, a: Val, rhs: Val) -> Val:
    options = op.proto.triangular_solve_options
    size = rhs.dims[-2 if options.left_side else -1]
    require(a.dims == (*rhs.dims[:-2], size, size), "its operands do not fit each other")
    transpose = {TriangularSolveOptions.TRANSPOSE: 1, TriangularSolveOptions.ADJOINT: 2}.get(options.transpose_a, 0)
    left, lower, unit = options.left_side, options.lower, options.unit_diagonal

    def triangular_solve(matrices: Any, sides: Any) -> list[Any]:
        return [solve_triangular(matrices, sides, left=left, lower=lower, unit=unit, transpose=transpose)]

    solution = ArrayShape(op.type, rhs.dims)
    return routine(b, triangular_solve, [a, rhs], [solution], routines.of_applying_factors(size))[0]
