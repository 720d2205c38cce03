"""LAPACK's routines through scipy, and the calls to them that JAX emits on CPU. Each takes one member of a batch."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from xla_runner.errors import RunnerError
from xla_runner.interpreter import devices
from xla_runner.interpreter.graph import Kernel, Tree, Val
from xla_runner.interpreter.libraries import configs
from xla_runner.interpreter.lowering import Lowering, Op
from xla_runner.interpreter.ops import linalg, open_factors
from xla_runner.interpreter.ops.custom_calls import attributes, target
from xla_runner.interpreter.ops.open_factors import Freedom
from xla_runner.literals import shapes
from xla_runner.literals.shapes import ArrayShape
from xla_runner.rounding import routines

# A call's attributes. LAPACK's letters come as their codes.
Options: TypeAlias = Mapping[str, Any]


class Routine(NamedTuple):
    """`function(options, *matrices)` gives the results, with None for one that it does not compute."""

    function: Callable[..., Any]
    stability: Callable[[int], routines.Stability] = routines.of_factoring
    freedom: Freedom | None = None

    def __call__(
        self, b: Lowering, options: Options, operands: Sequence[Val], results: Sequence[ArrayShape]
    ) -> list[Val]:
        stability = self.stability(max(operands[0].dims[_batch_rank(operands) :]))
        return linalg.routine(b, self.kernel(b, options, operands, results), operands, results, stability)

    def kernel(self, b: Lowering, options: Options, operands: Sequence[Val], results: Sequence[ArrayShape]) -> Kernel:
        """On the whole batch, with open answers settled, and no error added."""
        name, site = self.function.__name__.lstrip("_"), b.site
        instruction = b.instruction.name if b.instruction else name
        batch_rank = _batch_rank(operands)
        freedom, eps = self.freedom if b.numerics.choosing else None, operands[0].type.eps

        def kernel(*arrays: Any) -> list[Any]:
            try:
                made = linalg.each_matrix(lambda *each: self.function(options, *each), arrays, results, batch_rank)
            except (KeyError, TypeError, ValueError) as error:
                raise RunnerError(f"{instruction}: not a valid {name} call ({error})") from error
            if freedom:
                return open_factors.chosen(freedom, options, devices.choice(site), arrays[0], made, eps)
            return made

        kernel.__name__ = name
        return kernel


def _batch_rank(operands: Sequence[Val]) -> int:
    return max(len(operand.dims) for operand in operands) - 2


def letters(**options: str) -> dict[str, int]:
    return {name: ord(letter) for name, letter in options.items()}


def _is(options: Options, name: str, letter: str) -> bool:
    return chr(options[name]) == letter


def call_scipy(name: str, *arrays: Any, **options: Any) -> Any:
    from scipy.linalg import get_lapack_funcs

    return get_lapack_funcs(name, arrays[:1])(*arrays, **options)


def _known_options(op: Op, known: str) -> Options:
    configs.no_attributes(op, ignoring=known.split())
    return attributes(op.proto)


def _routine(
    real: str,
    on_complex: str = "",
    *,
    options: str = "",
    stability: Callable[[int], routines.Stability] = routines.of_factoring,
    freedom: Freedom | None = None,
) -> Callable[[Callable[..., Any]], Routine]:
    """Registers a routine under LAPACK's names. Spaces separate names, and those of the `options` that it reads."""

    def register(function: Callable[..., Any]) -> Routine:
        routine = Routine(function, stability, freedom)

        @target(*_targets(real, on_complex or real))
        def lower(b: Lowering, op: Op, *operands: Val) -> Tree:
            return shapes.unflatten(op.shape, routine(b, _known_options(op, options), operands, op.leaves))

        return routine

    return register


def _targets(real: str, on_complex: str) -> list[str]:
    by_prefix = {"s": real, "d": real, "c": on_complex, "z": on_complex}
    return [f"lapack_{prefix}{name}_ffi" for prefix, names in by_prefix.items() for name in names.split()]


@target(*_targets("trsm", "trsm"))
def _trsm(b: Lowering, op: Op, a: Val, rhs: Val, *alpha: Val) -> Val:
    options = _known_options(op, "side uplo diag trans_x")
    left, lower, unit = _is(options, "side", "L"), _is(options, "uplo", "L"), _is(options, "diag", "U")
    transpose = "NTC".index(chr(options["trans_x"]))

    def trsm(matrices: Any, sides: Any, scale: Any = 1) -> list[Any]:
        return [
            linalg.solve_triangular(matrices, sides * scale, left=left, lower=lower, unit=unit, transpose=transpose)
        ]

    return linalg.routine(b, trsm, [a, rhs, *alpha], op.leaves, routines.of_applying_factors(a.dims[-1]))[0]


@_routine("potrf", options="uplo")
def potrf(options: Options, a: Any) -> Any:
    return call_scipy("potrf", a, lower=_is(options, "uplo", "L"), clean=False)


@_routine("getrf")
def getrf(options: Options, a: Any) -> Any:
    factors, pivots, info = call_scipy("getrf", a)
    return factors, pivots + 1, info


@_routine("geqrf", freedom=open_factors.of_qr)
def geqrf(options: Options, a: Any) -> Any:
    return call_scipy("geqrf", a, lwork=64 * max(a.shape))[:2]


@_routine("geqp3")
def geqp3(options: Options, a: Any, pinned: Any) -> Any:
    if pinned.any():
        raise RunnerError("geqp3 with columns pinned to the front is not supported")
    return call_scipy("geqp3", a)[:3]


@_routine("orgqr", "ungqr", stability=routines.of_applying_factors)
def orgqr(options: Options, a: Any, scales: Any) -> Any:
    return call_scipy("orgqr", a, scales, lwork=64 * max(a.shape))[:1] if scales.size else [np.eye(*a.shape)]


@_routine("ormqr", "unmqr", options="left transpose", stability=routines.of_applying_factors)
def ormqr(options: Options, a: Any, scales: Any, c: Any) -> Any:
    square = np.zeros((len(a), len(a)), a.dtype)
    square[:, : len(scales)] = a[:, : len(scales)]
    [q] = orgqr.function(options, square, scales)
    q = linalg.adjoint(q) if options["transpose"] else q
    return [q @ c if options["left"] else c @ q]


@_routine("gesdd gesvd", options="mode", stability=routines.of_iteration, freedom=open_factors.of_svd)
def svd(options: Options, a: Any) -> Any:
    mode = chr(options["mode"])
    if not np.isfinite(a).all():
        return a, np.nan, np.nan, np.nan, -4
    u, values, vh, info = call_scipy("gesdd", a, compute_uv=mode != "N", full_matrices=mode == "A")
    return (a, values, None, None, info) if mode == "N" else (a, values, u, vh, info)


@_routine("syevd", "heevd", options="mode uplo", stability=routines.of_iteration, freedom=open_factors.of_eigh)
def eigh(options: Options, a: Any) -> Any:
    name, wanted = "heevd" if a.dtype.kind == "c" else "syevd", _is(options, "mode", "V")
    values, vectors, info = call_scipy(name, a, compute_v=wanted, lower=_is(options, "uplo", "L"))
    return vectors if wanted else a, values, info


@_routine("geev", options="compute_left compute_right", stability=routines.of_iteration, freedom=open_factors.of_eig)
def eig(options: Options, a: Any) -> Any:
    wanted = [_is(options, side, "V") for side in ("compute_left", "compute_right")]
    if not np.isfinite(a).all():
        return (*[np.nan] * (3 if a.dtype.kind == "c" else 4), -4)
    *values, left, right, info = call_scipy("geev", a, compute_vl=wanted[0], compute_vr=wanted[1])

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


@_routine("gees", options="mode sort", stability=routines.of_iteration, freedom=open_factors.of_schur)
def _schur(options: Options, a: Any) -> Any:
    from scipy.linalg import get_lapack_funcs

    if options.get("sort", ord("N")) != ord("N"):
        raise RunnerError("gees with sorted eigenvalues is not supported")
    wanted = _is(options, "mode", "V")
    form, selected, *values, vectors, _, info = get_lapack_funcs("gees", [a])(lambda *_: None, a, compute_v=wanted)
    return form, vectors if wanted else None, *values, selected, info


@_routine("gehrd", options="low high")
def _hessenberg(options: Options, a: Any) -> Any:
    if len(a) == 1:
        return a, None, 0
    return call_scipy("gehrd", a, lo=options["low"] - 1, hi=options["high"] - 1)


@_routine("sytrd", "hetrd", options="uplo")
def tridiagonal(options: Options, a: Any) -> Any:
    if len(a) == 1:
        return a, a[0].real, None, None, 0
    return call_scipy("hetrd" if a.dtype.kind == "c" else "sytrd", a, lower=_is(options, "uplo", "L"))


@_routine("gtsv")
def tridiagonal_solve(options: Options, below: Any, diagonal: Any, above: Any, rhs: Any) -> Any:
    if len(diagonal) == 1:
        return below, diagonal, above, rhs / diagonal, int(diagonal[0] == 0)
    second, diagonal, first, solution, info = call_scipy("gtsv", below[1:], diagonal, above[:-1], rhs)
    return np.append(below[:1], second), diagonal, np.append(first, above[-1:]), solution, info
