"""The LAPACK calls that JAX emits on CPU, through scipy. Each function here takes one member of a batch."""

from collections.abc import Callable
from typing import Any

import numpy as np

from xla_runner.errors import RunnerError
from xla_runner.interpreter import devices
from xla_runner.interpreter.graph import Tree, Val
from xla_runner.interpreter.lowering import Lowering, Op
from xla_runner.interpreter.ops import linalg, open_factors
from xla_runner.interpreter.ops.custom_calls import attributes, target
from xla_runner.interpreter.ops.open_factors import Freedom
from xla_runner.literals import shapes
from xla_runner.rounding import routines

# All others factor directly.
_STABILITIES = {
    **dict.fromkeys(("gees", "geev", "gesdd", "gesvd", "syevd"), routines.of_iteration),
    **dict.fromkeys(("orgqr", "ormqr"), routines.of_applying_factors),
}


class _Call:
    def __init__(self, op: Op) -> None:
        self.attributes = attributes(op.proto)

    def letter(self, name: str) -> str:
        return chr(self.attributes[name])


def _lapack(name: str, *arrays: Any, **options: Any) -> Any:
    from scipy.linalg import get_lapack_funcs

    return get_lapack_funcs(name, arrays[:1])(*arrays, **options)


def _routine(real: str, on_complex: str = "", *, freedom: Freedom | None = None) -> Callable[[Any], Any]:
    names = [f"lapack_{prefix}{real if prefix in 'sd' else on_complex or real}_ffi" for prefix in "sdcz"]

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        def lower(b: Lowering, op: Op, *operands: Val) -> Tree:
            call, results, site = _Call(op), op.leaves, b.site
            batch_rank = len(max((operand.dims for operand in operands), key=len)) - 2
            stability = _STABILITIES.get(real, routines.of_factoring)(max(operands[0].dims[batch_rank:]))
            chooses, eps = b.numerics.choosing, operands[0].type.eps

            def kernel(*arrays: Any) -> list[Any]:
                try:
                    made = linalg.each_matrix(lambda *each: function(call, *each), arrays, results, batch_rank)
                except (KeyError, TypeError, ValueError) as error:
                    raise RunnerError(f"{op.proto.name}: not a valid {real} call ({error})") from error
                if freedom and chooses:
                    return open_factors.chosen(freedom, call.attributes, devices.choice(site), arrays[0], made, eps)
                return made

            kernel.__name__ = real
            return shapes.unflatten(op.shape, linalg.routine(b, kernel, operands, results, stability))

        target(*names)(lower)
        return function

    return register


@target(*(f"lapack_{prefix}trsm_ffi" for prefix in "sdcz"))
def _trsm(b: Lowering, op: Op, a: Val, rhs: Val, *alpha: Val) -> Val:
    call = _Call(op)
    left, lower, unit = call.letter("side") == "L", call.letter("uplo") == "L", call.letter("diag") == "U"
    transpose = "NTC".index(call.letter("trans_x"))

    def trsm(matrices: Any, sides: Any, scale: Any = 1) -> list[Any]:
        return [
            linalg.solve_triangular(matrices, sides * scale, left=left, lower=lower, unit=unit, transpose=transpose)
        ]

    return linalg.routine(b, trsm, [a, rhs, *alpha], op.leaves, routines.of_applying_factors(a.dims[-1]))[0]


@_routine("potrf")
def _potrf(call: _Call, a: Any) -> Any:
    return _lapack("potrf", a, lower=call.letter("uplo") == "L", clean=False)


@_routine("getrf")
def _getrf(call: _Call, a: Any) -> Any:
    factors, pivots, info = _lapack("getrf", a)
    return factors, pivots + 1, info


@_routine("geqrf", freedom=open_factors.of_qr)
def _geqrf(call: _Call, a: Any) -> Any:
    return _lapack("geqrf", a, lwork=64 * max(a.shape))[:2]


@_routine("geqp3")
def _geqp3(call: _Call, a: Any, pinned: Any) -> Any:
    if pinned.any():
        raise RunnerError("geqp3 with columns pinned to the front is not supported")
    return _lapack("geqp3", a)[:3]


@_routine("orgqr", "ungqr")
def _orgqr(call: _Call, a: Any, scales: Any) -> Any:
    return _lapack("orgqr", a, scales, lwork=64 * max(a.shape))[:1] if scales.size else [np.eye(*a.shape)]


@_routine("ormqr", "unmqr")
def _ormqr(call: _Call, a: Any, scales: Any, c: Any) -> Any:
    square = np.zeros((len(a), len(a)), a.dtype)
    square[:, : len(scales)] = a[:, : len(scales)]
    [q] = _orgqr(call, square, scales)
    q = linalg.adjoint(q) if call.attributes["transpose"] else q
    return [q @ c if call.attributes["left"] else c @ q]


@_routine("gesdd", freedom=open_factors.of_svd)
@_routine("gesvd", freedom=open_factors.of_svd)
def _svd(call: _Call, a: Any) -> Any:
    mode = call.letter("mode")
    if not np.isfinite(a).all():
        return a, np.nan, np.nan, np.nan, -4
    u, values, vh, info = _lapack("gesdd", a, compute_uv=mode != "N", full_matrices=mode == "A")
    return (a, values, None, None, info) if mode == "N" else (a, values, u, vh, info)


@_routine("syevd", "heevd", freedom=open_factors.of_eigh)
def _eigh(call: _Call, a: Any) -> Any:
    name, wanted = "heevd" if a.dtype.kind == "c" else "syevd", call.letter("mode") == "V"
    values, vectors, info = _lapack(name, a, compute_v=wanted, lower=call.letter("uplo") == "L")
    return vectors if wanted else a, values, info


@_routine("geev", freedom=open_factors.of_eig)
def _eig(call: _Call, a: Any) -> Any:
    wanted = [call.letter(side) == "V" for side in ("compute_left", "compute_right")]
    if not np.isfinite(a).all():
        return (*[np.nan] * (3 if a.dtype.kind == "c" else 4), -4)
    *values, left, right, info = _lapack("geev", a, compute_vl=wanted[0], compute_vr=wanted[1])

    def finished(vectors: Any) -> Any:
        if a.dtype.kind != "c":
            # A conjugate pair is stored as its real and its imaginary part.
            [first] = np.nonzero(values[1] > 0)
            vectors = vectors.astype(np.promote_types(a.dtype, np.complex64))
            vectors[:, first] += 1j * vectors[:, first + 1]
            vectors[:, first + 1] = vectors[:, first].conj()
        return vectors

    return (
        *values,
        *(finished(each) if asked else None for each, asked in zip((left, right), wanted, strict=True)),
        info,
    )


@_routine("gees", freedom=open_factors.of_schur)
def _schur(call: _Call, a: Any) -> Any:
    from scipy.linalg import get_lapack_funcs

    wanted = call.letter("mode") == "V"
    form, selected, *values, vectors, _, info = get_lapack_funcs("gees", [a])(lambda *_: None, a, compute_v=wanted)
    return form, vectors if wanted else None, *values, selected, info


@_routine("gehrd")
def _hessenberg(call: _Call, a: Any) -> Any:
    if len(a) == 1:
        return a, None, 0
    return _lapack("gehrd", a, lo=call.attributes["low"] - 1, hi=call.attributes["high"] - 1)


@_routine("sytrd", "hetrd")
def _tridiagonal(call: _Call, a: Any) -> Any:
    if len(a) == 1:
        return a, a[0].real, None, None, 0
    return _lapack("hetrd" if a.dtype.kind == "c" else "sytrd", a, lower=call.letter("uplo") == "L")


@_routine("gtsv")
def _tridiagonal_solve(call: _Call, below: Any, diagonal: Any, above: Any, rhs: Any) -> Any:
    if len(diagonal) == 1:
        return below, diagonal, above, rhs / diagonal, int(diagonal[0] == 0)
    second, diagonal, first, solution, info = _lapack("gtsv", below[1:], diagonal, above[:-1], rhs)
    return np.append(below[:1], second), diagonal, np.append(first, above[-1:]), solution, info
