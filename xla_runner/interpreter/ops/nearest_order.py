"""The legal order of tied elements that is nearest to a back end's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xla_runner.interpreter.choices import Guide
from xla_runner.interpreter.ops.scalar_math import total_order_key
from xla_runner.literals import types


def _ordered_as_integers(array: Any) -> Any:
    wide = array.astype(types.from_dtype(array.dtype).compute).real
    return total_order_key(wide.astype(np.float64)) if wide.dtype.kind == "f" else wide.astype(np.int64)


def _pair_equal(groups: Any, own: Sequence[Any], wanted: Sequence[Any], known: Any) -> tuple[Any, Any]:
    """Places and sources such that each source is in its place's group and has the values wanted there."""
    [places] = np.nonzero(known)
    count = len(groups)
    columns = [
        np.concatenate([mine, theirs[places]]) for mine, theirs in zip([groups, *own], [groups, *wanted], strict=True)
    ]
    # Within a run of equal rows the sources come first, and the nth place takes the nth source.
    order = np.lexsort(columns[::-1])
    differs = np.any([np.diff(column[order]) != 0 for column in columns], axis=0)
    starts = np.flatnonzero(np.concatenate([[True], differs]))
    run = np.cumsum(np.concatenate([[0], differs]))
    supply = np.add.reduceat((order < count).astype(np.intp), starts)[run]
    turn = np.arange(len(order)) - starts[run] - supply
    served = (order >= count) & (turn < supply)
    return places[order[served] - count], order[(starts[run] + turn)[served]]


def nearest_order(groups: Any, own: Sequence[Any], guides: Sequence[Guide | None]) -> Any:
    """For each place, the element of its group that goes there. All arrays are flat, and groups are contiguous."""
    pairs = [(mine, guide) for mine, guide in zip(own, guides, strict=True) if guide]
    # Integers, such as positions, tell elements apart even where their floats differ in the last bits.
    pairs = [pair for pair in pairs if not types.from_dtype(pair[0].dtype).is_inexact] or pairs
    known = max((guide.known for _, guide in pairs), key=np.count_nonzero)
    pairs = [(mine, guide) for mine, guide in pairs if guide.known[known].all()]
    mine = [_ordered_as_integers(each) for each, _ in pairs]
    wanted = [_ordered_as_integers(guide.values) for _, guide in pairs]
    order = np.full(len(groups), -1)
    places, sources = _pair_equal(groups, mine, wanted, known)
    order[places] = sources
    # What is left over goes by rank, or keeps its order in a group that is not wholly known.
    [places], sources = np.nonzero(order < 0), np.setdiff1d(np.arange(len(groups)), sources, assume_unique=True)
    places = places[
        np.lexsort([*(each[places] * known[places] for each in wanted[::-1]), ~known[places], groups[places]])
    ]
    ranked = ~np.isin(groups[sources], groups[~known])
    order[places] = sources[np.lexsort([*(each[sources] * ranked for each in mine[::-1]), groups[sources]])]
    return order
