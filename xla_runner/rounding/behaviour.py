"""What each op declares about its result: how accurate it is, whether it jumps, and what it leaves open."""

from enum import IntEnum, IntFlag, auto
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from xla_runner.literals.types import ElementType
from xla_runner.rounding.precision import Hardware


class Accuracy(IntEnum):
    """How far a back end's floating-point result may be from the exact one."""

    # The operands' bits, or those with another sign.
    MOVED = auto()
    # No digit is lost, but a subnormal may count as zero, and a zero may have either sign.
    EXACT = auto()
    # Correctly rounded, so exact where the exact result fits.
    ROUNDED = auto()
    # Two roundings, as when a division becomes a product with the reciprocal.
    CLOSE = auto()
    # A polynomial approximation, or a library's algorithm. In 16 bits or fewer it is computed in f32 and rounded.
    APPROXIMATE = auto()
    # An approximation that a compiler may build from two or three others, each rounded to the declared type.
    COMPOSED = auto()
    # A short polynomial, off by dozens of units in the last place.
    COARSE = auto()
    # An angle, from which quarter turns are subtracted in plain arithmetic, however small it is.
    ANGLE = auto()


class Trait(IntFlag):
    """What has happened to a value on its way from the parameters."""

    # It depends on a parameter.
    VARIES = auto()
    # It went through floating-point arithmetic, if only a comparison.
    COMPUTED = auto()
    # Such arithmetic made it, so its zeros may have either sign.
    ANY_ZERO = auto()
    # A conversion may have dropped digits, or kept them as excess precision.
    NARROWED = auto()
    ROUNDED = auto()
    # It was rounded or narrowed to 16 bits or fewer.
    COARSE = auto()
    APPROXIMATED = auto()
    # It comes from a dot or a convolution, whose partial sums are not seen.
    CONTRACTED = auto()
    # One of those adds a thousand terms or more.
    LONG_SUM = auto()
    # It comes from a sum that may be taken one term at a time in 16 bits or fewer, and so may stall.
    STALLS = auto()
    # A small error in an operand may have changed it by a whole step.
    JUMPS = auto()
    # The specification allows several answers. DRAWN and FACTORED say more about which.
    OPEN = auto()
    DRAWN = auto()
    FACTORED = auto()
    # It holds integers as a sort or a top-k has arranged them.
    PERMUTED = auto()


NO_TRAITS = Trait(0)
INEXACT = Trait.NARROWED | Trait.ROUNDED


class Behaviour(NamedTuple):
    accuracy: Accuracy
    # The result is no continuous function of the operands.
    jumps: bool = False
    # What else it gives its result.
    traits: Trait = NO_TRAITS


def _each(names: str, behaviour: Behaviour) -> dict[str, Behaviour]:
    return dict.fromkeys(names.split(), behaviour)


_MOVES = Behaviour(Accuracy.MOVED)
_STEPS = Behaviour(Accuracy.EXACT, jumps=True)
_APPROXIMATES = Behaviour(Accuracy.APPROXIMATE)
# Nothing is known, so anything short of an open answer may have happened.
_UNKNOWN = Behaviour(Accuracy.APPROXIMATE, jumps=True)

# An op with a reducer, a comparator or a combiner also behaves as the ops in it do.
OPCODES = {
    **_each(
        """add-dependency after-all all-gather all-gather-done all-gather-start all-reduce all-reduce-done
        all-reduce-start all-to-all async-done async-start async-update broadcast call collective-broadcast
        collective-permute collective-permute-done collective-permute-start complex concatenate conditional constant
        copy copy-done copy-start domain dynamic-reshape dynamic-slice dynamic-update-slice fusion gather
        get-dimension-size get-tuple-element imag infeed iota map opt-barrier outfeed pad parameter partition-id
        ragged-all-to-all real reduce reduce-scatter reduce-window replica-id reshape reverse rng-bit-generator
        rng-get-and-update-state scan scatter select select-and-scatter send send-done set-dimension-size slice
        transpose tuple while abs negate bitcast bitcast-convert and count-leading-zeros mulhi not or popcnt
        shift-left shift-right-arithmetic shift-right-logical xor collective-reduce shuffle""",
        _MOVES,
    ),
    **_each("clamp convert maximum minimum", Behaviour(Accuracy.EXACT)),
    **_each(
        """ceil compare floor is-finite reduce-precision remainder round-nearest-afz round-nearest-even sort
        stochastic-convert topk""",
        _STEPS,
    ),
    "sign": Behaviour(Accuracy.MOVED, jumps=True),
    **_each("add fma multiply subtract", Behaviour(Accuracy.ROUNDED)),
    **_each("convolution dot dot-general ragged-dot scaled-dot", Behaviour(Accuracy.ROUNDED, traits=Trait.CONTRACTED)),
    "divide": Behaviour(Accuracy.CLOSE),
    **_each(
        """batch-norm-grad batch-norm-inference batch-norm-training cbrt cholesky cosine erf exponential
        fft log sine sqrt tan tanh triangular-solve""",
        _APPROXIMATES,
    ),
    **_each(
        "acos acosh asin asinh atanh cosh exp2 exponential-minus-one log-plus-one log2 logistic power rsqrt sinh",
        Behaviour(Accuracy.COMPOSED),
    ),
    **_each("atan2 custom-call recv recv-done", _UNKNOWN),
    "rng": Behaviour(Accuracy.EXACT, traits=Trait.OPEN | Trait.DRAWN),
}
# On complex numbers these take several real operations.
_ON_COMPLEX = {
    **_each("abs multiply chlo.square", Behaviour(Accuracy.CLOSE)),
    **_each("divide sign", _APPROXIMATES),
    # They have a branch cut.
    **_each("acos acosh asin asinh atanh cbrt log log-plus-one log2 power rsqrt sqrt chlo.atan", _UNKNOWN),
}
# The gamma family takes one in its reflection formula.
_TAKE_AN_ANGLE = ("cosine", "sine", "tan", "digamma", "lgamma", "polygamma")
# It has a short polynomial for the arc tangent, and takes powers and roots through logarithms.
_COARSE_ON_IREE = ("acos", "asin", "atan", "atan2", "cbrt", "polygamma", "power", "zeta")
# By patterns of their targets.
CUSTOM_CALLS = {
    **_each(
        """Sharding LayoutConstraint annotate_device_placement MoveTo* PinToDevice* AssumeGatherIndicesInBound
        xla.sdy.* SPMD* AllocateBuffer PadToStatic SliceToDynamic""",
        _MOVES,
    ),
    **_each("chlo.next_after chlo.is_*inf", _STEPS),
    "chlo.conj": _MOVES,
    "chlo.square": Behaviour(Accuracy.ROUNDED),
    "chlo.*": _APPROXIMATES,
    **_each("__cublas$triangularSolve __cusolver$cholesky __cudnn$norm *_cholesky_update_ffi", _APPROXIMATES),
    **_each("*_lu_pivots_to_permutation __xla_internal_call_marker_* NopReturnToken", _MOVES),
    **_each("TopK __gpu$TopK xla.gpu.ext.cub_sort* __cub$DeviceRadixSort*", _STEPS._replace(traits=Trait.PERMUTED)),
    "xla.gpu.ext.cub_scan*": Behaviour(Accuracy.ROUNDED),
    **_each(
        """__cublas$* __cudnn$conv* __cudnn$fmha* __cudnn$blockScaledDot __op$block_scaled_dot te_fused_attn_*
        cpu_csr_sparse_dense_ffi *sparse_c??_mat* *solver_syrk_ffi""",
        _APPROXIMATES._replace(traits=Trait.CONTRACTED),
    ),
    **_each("ApproxTopK PartialReduce", _STEPS._replace(traits=Trait.OPEN)),
    **_each(
        """*gamma_ffi lapack_?potrf_ffi lapack_?trsm_ffi lapack_???[gm]qr_ffi *solver_potrf_ffi *solver_or[gm]qr_ffi
        ProductOfElementaryHouseholderReflectors""",
        _APPROXIMATES,
    ),
    **_each(
        """lapack_?ges[dv]d_ffi lapack_???evd_ffi lapack_?gee[sv]_ffi lapack_?geqrf_ffi *solver_ges[dv]d*_ffi
        *solver_syevd_ffi *solver_geev_ffi *solver_geqrf_ffi *hybrid_eig_* Eigh Qr""",
        _UNKNOWN._replace(traits=Trait.OPEN | Trait.FACTORED),
    ),
}


def of_opcode(opcode: str, operand: ElementType) -> Behaviour:
    if operand.kind == "complex" and opcode in _ON_COMPLEX:
        return _ON_COMPLEX[opcode]
    return OPCODES.get(opcode, _UNKNOWN)


def accuracies(function: str, element: ElementType, hardware: Hardware) -> tuple[Accuracy | None, Accuracy]:
    """That with which an op or a CHLO function reads its last operand, if it loses digits there, and its result's."""
    accuracy = (of_opcode(function, element) if function in OPCODES else _APPROXIMATES).accuracy
    if Hardware.IREE not in hardware:
        return None, accuracy
    of_operand = Accuracy.ANGLE if function in _TAKE_AN_ANGLE else None
    return of_operand, Accuracy.COARSE if function in _COARSE_ON_IREE else accuracy


def only_moves(opcode: str) -> bool:
    return OPCODES.get(opcode) is _MOVES


@cache
def of_custom_call(target: str, is_complex: bool = False) -> Behaviour:
    if is_complex and target in _ON_COMPLEX:
        return _ON_COMPLEX[target]
    return next((each for pattern, each in CUSTOM_CALLS.items() if fnmatchcase(target, pattern)), _UNKNOWN)


def loses_digits(source: ElementType, target: ElementType) -> bool:
    """Whether converting to `target`, a floating-point type, can round."""
    if source.is_inexact:
        return target.eps > source.eps or target.highest < source.highest
    return bool(source.highest * target.eps > 2)
