"""The legal factors of one matrix that are nearest to a back end's.

Each function takes our own factors and the wanted ones, which hold zeros where nothing is known. What it returns has
the factorisation's defining property whatever was wanted, so a wrong answer differs from it.
"""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from xla_runner.interpreter.ops.linalg import adjoint

# Values closer than this many times eps, sqrt(n) and the largest value count as one repeated value.
_REPEATED = 32
# Our own vectors get this weight, which settles what the wanted ones leave open.
_OWN_WEIGHT = 2.0**-30


def _tolerance(values: Any, eps: float) -> float:
    return float(_REPEATED * eps * math.sqrt(len(values)) * np.abs(values).max(initial=0))


def _repeats(values: Any, tolerance: float) -> list[slice]:
    """The runs of sorted `values` that count as equal."""
    edges = [0, *(np.flatnonzero(np.abs(np.diff(values)) > tolerance) + 1), len(values)]
    return [slice(start, stop) for start, stop in pairwise(edges) if start < stop]


def _orthonormal(matrix: Any) -> Any:
    """The nearest matrix with orthonormal columns."""
    if matrix.shape == (1, 1):
        return matrix / abs(matrix) if matrix.any() else np.ones_like(matrix)
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def _turn(overlap: Any) -> Any:
    return _orthonormal(overlap + _OWN_WEIGHT * np.eye(len(overlap)))


def eigenvectors(vectors: Any, values: Any, wanted: Any, eps: float) -> Any:
    """Of a Hermitian matrix: any orthonormal basis of each eigenvalue's space."""
    result = vectors.copy()
    for run in _repeats(values, _tolerance(values, eps)):
        result[:, run] = vectors[:, run] @ _turn(adjoint(vectors[:, run]) @ wanted[:, run])
    return result


def singular_vectors(u: Any, values: Any, v: Any, wanted_u: Any, wanted_v: Any, eps: float) -> tuple[Any, Any]:
    """Both sides turn alike within a singular value's space. Beyond the rank, each is any orthonormal completion."""
    tolerance, u, v = _tolerance(values, eps), u.copy(), v.copy()
    rank = int(np.count_nonzero(values > tolerance))
    for run in _repeats(values[:rank], tolerance):
        turn = _turn(adjoint(u[:, run]) @ wanted_u[:, run] + adjoint(v[:, run]) @ wanted_v[:, run])
        u[:, run], v[:, run] = u[:, run] @ turn, v[:, run] @ turn
    for own, wanted in ((u, wanted_u), (v, wanted_v)):
        if rank < own.shape[1]:
            rest = wanted[:, rank:] + _OWN_WEIGHT * own[:, rank:]
            for _ in range(2):
                rest = _orthonormal(rest - own[:, :rank] @ (adjoint(own[:, :rank]) @ rest))
            own[:, rank:] = rest
    return u, v


def matching(values: Any, wanted: Any) -> Any:
    """The order that brings `values` nearest to the `wanted` ones."""
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(np.nan_to_num(np.abs(wanted[:, None] - values) ** 2))[1]


def general_eigenvectors(vectors: Any, values: Any, wanted: Any, eps: float) -> Any:
    """Any vector of length 1 in each eigenvalue's space, as long as those of one value are independent."""
    result, tolerance = vectors.copy(), _tolerance(values, eps)
    for column, value in enumerate(values):
        space = vectors[:, np.abs(values - value) <= tolerance]
        nearest = space @ np.linalg.lstsq(space, wanted[:, column] + _OWN_WEIGHT * vectors[:, column])[0]
        result[:, column] = nearest / np.linalg.norm(nearest)
    return (
        result
        if np.linalg.matrix_rank(result, math.sqrt(eps)) >= np.linalg.matrix_rank(vectors, math.sqrt(eps))
        else vectors
    )


def is_schur_form(form: Any, tolerance: float = 0.0) -> bool:
    """Upper triangular, but for blocks of two rows in a real matrix that each hold a pair of complex eigenvalues."""
    below = np.abs(np.tril(form, -1)) > tolerance
    [blocks] = np.nonzero(np.diagonal(below, -1))
    if form.dtype.kind == "c" or np.tril(below, -2).any() or (np.diff(blocks) == 1).any():
        return not below.any()
    return all(np.iscomplex(np.linalg.eigvals(form[at : at + 2, at : at + 2])).all() for at in blocks)


def schur(matrix: Any, wanted_vectors: Any, wanted_form: Any | None, eps: float) -> tuple[Any, Any] | None:
    """The form and the vectors, or None if the wanted ones are no Schur decomposition at all.

    The form keeps what the vectors leave below its diagonal, for comparison with the zeros that belong there.
    """
    vectors = _orthonormal(wanted_vectors)
    form = adjoint(vectors) @ matrix @ vectors
    if wanted_form is None:
        legal = is_schur_form(form, _REPEATED * eps * float(np.linalg.norm(matrix)))
    else:
        legal = is_schur_form(wanted_form)
    return (form, vectors) if legal else None


def schur_eigenvalues(form: Any, structure: Any) -> Any:
    """In the order of the diagonal. `structure` is not zero below the first element of a block."""
    values = np.diagonal(form).astype(np.complex128)
    for at in np.flatnonzero(np.diagonal(structure, -1)):
        pair = np.linalg.eigvals(form[at : at + 2, at : at + 2])
        values[at : at + 2] = pair[np.argsort(-pair.imag)]
    return values


def householder(matrix: Any, signs: Any) -> tuple[Any, Any]:
    """What LAPACK's geqrf gives, but with these signs on the diagonal of R."""
    work = matrix.astype(np.promote_types(matrix.dtype, np.float64))
    scales = np.zeros(len(signs), work.dtype)
    for at, sign in enumerate(signs):
        head, tail = work[at, at], work[at + 1 :, at]
        diagonal = sign * np.linalg.norm(work[at:, at])
        # head - diagonal, without the cancellation where their signs agree.
        rest = np.vdot(tail, tail).real + head.imag**2
        lead = -rest / (head.real + diagonal) + (head - head.real) if head.real * sign > 0 else head - diagonal
        if lead != 0:
            scales[at], reflector = -lead / diagonal, np.concatenate([[1], tail / lead])
            work[at:, at + 1 :] -= np.conj(scales[at]) * np.outer(reflector, reflector.conj() @ work[at:, at + 1 :])
            work[at, at], work[at + 1 :, at] = diagonal, reflector[1:]
    return work, scales
