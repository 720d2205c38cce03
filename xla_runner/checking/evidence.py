"""What legal evaluations say about each element that fails the tight bounds."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from xla_runner.checking import comparison
from xla_runner.checking.comparison import Bounds, distance, parts
from xla_runner.literals import shapes
from xla_runner.literals.shapes import Value
from xla_runner.literals.types import Array

# A value may lie this many times as far from a legal evaluation as noise has moved that element.
_NOISE_MARGIN = 2.0
# Likewise for the choices that the specification leaves open.
_OPEN_MARGIN = 4.0


@dataclass
class Dispute:
    """The elements of one output that fail the tight bounds, and the evidence about them."""

    device: int
    leaf: int
    actual: Array
    expected: Array
    bounds: Bounds
    positions: Array
    # What explained some of them, in words.
    causes: list[str] = field(default_factory=list)
    f64_errors: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        # Both sides must be legal: a stored answer can be as wrong as a back end.
        self._claims = np.stack([parts(self.actual)[self.positions], parts(self.expected)[self.positions]])
        # How far each claim is from the nearest evaluation, beyond the tight bounds.
        self._gap = np.full(self._claims.shape, np.inf)
        self._spread = np.zeros(self._claims.shape[1:])
        self._open_spread = np.zeros(self._claims.shape[1:])
        # With two values at most, an open element is still checked: it must be one of them.
        self._alternative: Array | None = None
        self._many_valued = np.zeros(self._claims.shape[1:], bool)
        self._base = self._claims[1]
        self.unexplained = self.positions

    def _output(self, results: Sequence[Value]) -> Array | None:
        output: Array = shapes.leaves(results[self.device])[self.leaf]
        return output if output.shape == self.expected.shape else None

    def _tolerance(self, values: Array) -> Array:
        magnitude = np.abs(comparison.widen(values).astype(np.float64))
        tolerance: Array = np.maximum(self.bounds.abs, self.bounds.rel * np.where(np.isfinite(magnitude), magnitude, 0))
        return tolerance

    def _moved(self, values: Array) -> Array:
        moved = distance(values, self._base)
        return np.where(np.isfinite(moved), moved, 0)

    def consider(self, results: Sequence[Value], kind: str, cause: str) -> None:
        output = self._output(results)
        if output is None:
            return
        if kind == "f64":
            self.f64_errors = _largest_distance(self.actual, output), _largest_distance(self.expected, output)
        values = parts(output)[self.positions].astype(self._claims.dtype)
        gap = np.stack([distance(claim, values) for claim in self._claims])
        if self.expected.dtype.kind == "c":
            # Which part of an overflowed complex number is NaN and which infinite depends on the formula.
            gap[~np.isfinite(self._claims).all(axis=2) & ~np.isfinite(values).all(axis=1)] = 0
        if kind == "base":
            self._base = values
        elif kind in ("f64", "noise"):
            # Between the declared and the exact answer lies every mixture of precisions.
            np.maximum(self._spread, self._moved(values) * (0.75 if kind == "f64" else 1), out=self._spread)
        elif kind == "open":
            self._note_choice(values)
        # A noisy evaluation vouches for its own value only, or the margin would count twice.
        gap = np.where(gap == 0, 0, np.inf) if kind == "noise" else gap - self._tolerance(values)
        np.minimum(self._gap, gap, out=self._gap)
        remaining = self.positions[~(self._gap <= self._allowance()).all(axis=(0, 2))]
        if len(remaining) < len(self.unexplained) and cause and cause not in self.causes:
            self.causes.append(cause)
        self.unexplained = remaining

    def _note_choice(self, values: Array) -> None:
        slack = self._tolerance(values) + _NOISE_MARGIN * self._spread
        differs = distance(values, self._base) > slack
        if self._alternative is None:
            self._alternative = self._base
        known = distance(self._alternative, self._base) > slack
        self._many_valued |= differs & known & (distance(values, self._alternative) > slack)
        self._alternative = np.where(differs & ~known, values, self._alternative)
        np.maximum(self._open_spread, self._moved(values), out=self._open_spread)

    def _allowance(self) -> Array:
        allowance: Array = _NOISE_MARGIN * self._spread + _OPEN_MARGIN * self._open_spread * self._many_valued
        return allowance

    @property
    def illegal_sides(self) -> list[str]:
        return [
            side for side, gap in zip(("actual", "expected"), self._gap, strict=True) if (gap > self._allowance()).any()
        ]

    @property
    def unchecked(self) -> int:
        """Elements that passed although any value of their usual size would have."""
        base = np.abs(comparison.widen(self._base).astype(np.float64))
        sample = np.abs(
            comparison.widen(np.ravel(self.expected)[:: self.expected.size // 4096 + 1]).astype(np.complex128)
        )
        usual = np.mean(sample[np.isfinite(sample)]) if np.isfinite(sample).any() else 0.0
        vague = (_NOISE_MARGIN * self._spread > np.maximum(base, usual)) & (self._gap > 0).any(axis=0)
        passed = (self._gap <= self._allowance()).all(axis=(0, 2))
        return int(np.count_nonzero((vague | self._many_valued).any(axis=1) & passed))


def _largest_distance(array: Array, exact: Array) -> float:
    return float(distance(parts(array), parts(exact)).max(initial=0))
