"""One side's output, cut into parts that are small enough to examine, and the parts' findings joined again."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from xla_runner.interpreter.numerics import cast
from xla_runner.literals import types
from xla_runner.literals.shapes import Dims
from xla_runner.literals.types import Array, ElementType
from xla_runner.parallel import parallel_products, spans
from xla_runner.rounding.behaviour import Trait
from xla_runner.verdicts import comparison, floats, sets
from xla_runner.verdicts.evaluations import Results
from xla_runner.verdicts.evidence import VAGUE_SHARE, Evidence, Finding, State

# A part has at most this many elements, which bounds the memory that statistics take.
_PART = 1 << 19


@dataclass(eq=False)
class Claim:
    """One output of one side."""

    device: int
    leaf: int
    values: Array
    traits: Trait
    finding: Finding = field(default_factory=lambda: Finding(State.DOUBTFUL))
    # The answer in f64, where that was computed.
    exact: Array | None = None

    @property
    def element(self) -> ElementType:
        return types.from_dtype(self.values.dtype)

    @property
    def forms_a_set(self) -> bool:
        return forms_a_set(self.element, self.traits)


def forms_a_set(element: ElementType, traits: Trait) -> bool:
    """Whether legal answers are a few distinct values, and no range."""
    return not element.is_inexact or element.bits < 16 or Trait.ROUNDED not in traits


class Part:
    def __init__(self, claim: Claim, cut: tuple[slice, ...], declared: Array, **circumstances: Any) -> None:
        """`circumstances` are further fields of the evidence."""
        self.claim, self.finding = claim, Finding(State.DOUBTFUL)
        self._index: Any = (*cut, ...)
        dims = claim.values[self._index].shape
        exact = self._flat(declared if claim.exact is None else claim.exact)
        self.evidence = Evidence(
            claim=self._flat(claim.values),
            element=claim.element,
            dims=(*dims, 2) if claim.element.kind == "complex" else dims,
            origin=(*(each.start for each in cut), *[0] * (len(dims) - len(cut))),
            traits=claim.traits,
            declared=self._flat(declared),
            exact=exact if claim.forms_a_set else exact.astype(np.float64, copy=False),
            **circumstances,
        )

    def _flat(self, output: Array) -> Array:
        values, dtype = output[self._index], self.claim.values.dtype
        if self.claim.forms_a_set and values.dtype != dtype:
            values = np.asarray(cast(values.dtype, dtype)(values))
        return comparison.parts(comparison.widen(values)).ravel()

    def taken(self, results: Results) -> Array | None:
        """This part of one evaluation; None if a dynamic size came out differently."""
        output = results[self.claim.device][self.claim.leaf]
        if output.shape != self.claim.values.shape:
            return None
        values = self._flat(output)
        # A view would keep the whole output alive.
        return values.copy() if values.size < output.size else values

    @property
    def in_doubt(self) -> bool:
        return self.finding.state is State.DOUBTFUL

    def review(self) -> None:
        self.finding = (sets if self.claim.forms_a_set else floats).review(self.evidence)

    def forget(self) -> None:
        """Free all evidence but the first."""
        empty: dict[str, Any] = {"samples": [], "variants": [], "scouts": [], "extremes": []}
        self.evidence = replace(self.evidence, has_variants=False, complete=False, **empty)


def cuts(dims: Dims) -> list[tuple[slice, ...]]:
    """Of the leading axes, into parts of about equal size."""
    depth = next((axis for axis in range(len(dims)) if math.prod(dims[axis + 1 :]) <= _PART), None)
    if depth is None:
        return [()]
    count = math.ceil(dims[depth] / (_PART // math.prod(dims[depth + 1 :])))
    outer = [spans(size, 1) for size in dims[:depth]]
    return list(itertools.product(*outer, spans(dims[depth], math.ceil(dims[depth] / count))))


def review(parts: Sequence[Part]) -> None:
    with np.errstate(all="ignore"):
        # Small arrays leave numpy no time to release the GIL.
        if sum(len(part.evidence.claim) for part in parts) > len(parts) * _PART // 16:
            parallel_products(Part.review, parts)
        else:
            for part in parts:
                part.review()


def joined(claim: Claim, parts: Sequence[Part]) -> Finding:
    """The finding of a whole output. Positions and counts are of its elements, complex or not."""
    width = 2 if claim.element.kind == "complex" else 1
    finding = replace(max((part.finding for part in parts), key=lambda each: each.state))
    starts = np.cumsum([0, *(len(part.evidence.claim) for part in parts)])
    offenders = np.concatenate([part.finding.offenders + start for part, start in zip(parts, starts, strict=False)])
    finding.offenders = offenders if width == 1 else np.unique(offenders // width)
    finding.unchecked = sum(part.finding.unchecked for part in parts) // width
    if finding.state is State.VAGUE and len(parts) > 1 and finding.unchecked < VAGUE_SHARE * claim.values.size:
        finding.state = State.LEGAL
    if finding.state is State.DOUBTFUL:
        finding.state, finding.reason = State.VAGUE, "it was still in doubt when another output was found to mismatch"
    return finding
