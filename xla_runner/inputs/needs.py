"""What an array must be like for its users to do real work."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

INF = math.inf
Interval: TypeAlias = tuple[float, float]


@dataclass
class Need:
    """Float bounds are open and integer bounds are closed."""

    low: float = -INF
    high: float = INF
    # The one value that it must have, such as the identity of a reduction.
    exactly: float | None = None
    # It decides how long a loop runs, or an array's size, so edge cases must leave it alone.
    steers: bool = False
    # Beyond its bounds, back ends may differ or trap: it is an integer divisor or exponent, a shift or a size.
    strict: bool = False
    # How far a NaN or an infinity in it spreads depends on the algorithm, as in a solve.
    stays_finite: bool = False
    # It is where a slice, gather or scatter starts.
    starts: bool = False
    # Narrower bounds for single slices, by their axis counted from the end, and their position along it.
    columns: dict[tuple[int, int], Interval] = field(default_factory=dict)
    is_sorted: bool = False
    # A sorted array that begins at `low` and ends at `high`, as the starts of a sparse matrix's rows do.
    spans_its_range: bool = False
    # Index vectors of this length must all differ, by multiples of `spacing`.
    unique: int = 0
    spacing: int = 1
    # Its elements must add up to at most this.
    total: int | None = None
    # As a weight, the number of terms in each sum that it enters.
    fan_in: int = 0
    role: Literal["gain", "bias"] | None = None
    # Square matrices that must be positive definite, or at least far from singular.
    matrix: Literal["definite", "regular"] | None = None

    @property
    def is_bounded(self) -> bool:
        return self.low > -INF or self.high < INF or bool(self.columns)

    @property
    def is_promised(self) -> bool:
        """Whether the module relies on more than the range of its values."""
        return self.exactly is not None or self.is_sorted or bool(self.unique or self.matrix) or self.total is not None

    def narrow(self, low: float, high: float, closed: bool = True) -> None:
        """Of two demands that exclude each other, the earlier one stands."""
        low, high = max(self.low, low), min(self.high, high)
        if low < high or (closed and low == high):
            self.low, self.high = low, high

    def narrow_column(self, column: tuple[int, int], low: float, high: float) -> None:
        bounds = Need(*self.columns.get(column, (-INF, INF)))
        bounds.narrow(low, high)
        self.columns[column] = bounds.low, bounds.high

    def for_all_columns(self) -> "Need":
        if not self.columns:
            return self
        common = replace(self, columns={})
        for bounds in self.columns.values():
            common.narrow(*bounds)
        return common

    def without_bounds(self) -> "Need":
        return replace(self, low=-INF, high=INF, columns={})

    def take_over(self, other: "Need", closed: bool = True) -> None:
        self.narrow(other.low, other.high, closed)
        for column, bounds in other.columns.items():
            self.narrow_column(column, *bounds)
        self.spans_its_range |= other.spans_its_range
        self.strict |= other.strict
        self.stays_finite |= other.stays_finite
        self.starts |= other.starts
        self.steers |= other.steers
        self.is_sorted |= other.is_sorted
        self.exactly = self.exactly if other.exactly is None else other.exactly
        self.unique, self.spacing = other.unique or self.unique, max(self.spacing, other.spacing)
        self.total = self.total if other.total is None else other.total
        # Flows are visited last to first, so the forward pass's use of a weight counts.
        self.fan_in = other.fan_in or self.fan_in
        self.matrix = "definite" if "definite" in (self.matrix, other.matrix) else self.matrix or other.matrix
        self.role = "gain" if "gain" in (self.role, other.role) else self.role or other.role
