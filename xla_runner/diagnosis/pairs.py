"""Two nodes that should be equal, with just the part of each version that tells them apart."""

import hashlib
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from xla_runner.diagnosis import cuts, rewrites
from xla_runner.diagnosis.graphs import Node
from xla_runner.diagnosis.rewrites import Difference, Rewrite, Values
from xla_runner.literals import shapes
from xla_runner.literals.shapes import ArrayShape, Value

_MOST_SWEPT_BYTES = 1 << 29
# Values of fewer elements are too often equal by chance.
_TELLING_SIZE = 4


@dataclass
class Pair:
    before: Node
    after: Node
    # Where the later version stops and takes the earlier one's values: from its nodes to theirs.
    border: dict[Node, Node]

    def regions(self) -> tuple[list[Node], list[Node], list[Node]]:
        """The nodes of each side, and those of the earlier version whose values either takes."""
        earlier, read = rewrites.region([self.before], set(self.border.values()))
        later, read_later = rewrites.region([self.after], self.border)
        return earlier, later, list(dict.fromkeys([*read, *(self.border[each] for each in read_later)]))


def of_rewrites(difference: Difference, differing: Sequence[Rewrite]) -> Iterator[Pair]:
    survivors, seen, failed = set(difference.twins.values()), set(), set(differing)
    for user, needs in difference.needs.items():
        for rewrite in filter(failed.__contains__, needs):
            # An operand that was exchanged for another means little without its user.
            shows_user = user is not None and rewrite.before in survivors
            ends = (difference.twins[user], user) if user and shows_user else (rewrite.before, rewrite.origin)
            if ends not in seen:
                seen.add(ends)
                yield between(difference, *ends)


def between(difference: Difference, before: Node, after: Node) -> Pair:
    fixed = _fixed(list(difference.twins))
    border = {
        node: twin
        for node, twin in difference.twins.items()
        if twin in difference.old and twin is not before and node not in fixed and node.opcode != "tuple"
    }
    return Pair(before, after, border | {each: each for each in difference.arguments})


def tighter(pair: Pair, difference: Difference, values: Values) -> list[Pair]:
    """Guesses without what both sides compute alike, be it ahead of the fault or after it. The smallest comes first."""
    earlier, later, _ = pair.regions()
    if sum(map(rewrites.nbytes, (*earlier, *later))) > _MOST_SWEPT_BYTES:
        return []
    found = values.of([*earlier, *(difference.restated[each] for each in later)])
    of_earlier = dict(zip(earlier, found[: len(earlier)], strict=True))
    of_later = dict(zip(later, found[len(earlier) :], strict=True))
    telling = [node for node in earlier if node is not pair.before and _is_telling(node, of_earlier[node])]
    by_content = {_content(of_earlier[node]): node for node in reversed(telling)}
    varying = set(later) - _fixed(later) - {pair.after}
    equal = {node: by_content[content] for node in varying if (content := _content(of_later[node])) in by_content}
    before, after = pair.before, pair.after
    while rewrites.does_the_same(before, after):
        distances = {
            (one, other): cuts.distance(of_earlier[one], of_later[other])
            for one, other in zip(before.operands, after.operands, strict=True)
            if one in of_earlier and other in of_later
        }
        if not any(distances.values()):
            break
        before, after = max(distances, key=distances.__getitem__)
    guesses = [] if before is pair.before else [Pair(before, after, pair.border | equal)]
    return [*guesses, Pair(pair.before, pair.after, pair.border | equal)] if equal else guesses


def _fixed(nodes: Sequence[Node]) -> set[Node]:
    """Constants and their rearrangements. A pass may have relied on their values, so they stay."""
    fixed: set[Node] = set()
    for node in nodes:
        if node.opcode in ("constant", "iota", "broadcast", "reshape", "convert") and fixed.issuperset(node.operands):
            fixed.add(node)
    return fixed


def _is_telling(node: Node, value: Sequence[Any]) -> bool:
    return (
        isinstance(node.shape, ArrayShape) and node.shape.size >= _TELLING_SIZE and (value[0] != value[0].flat[0]).any()
    )


def _content(value: tuple[Value, ...]) -> Hashable:
    arrays = [each for each in shapes.leaves(value) if each is not None]
    return shapes.shape_of(value), *(hashlib.sha1(np.ravel(each).view(np.uint8).data).digest() for each in arrays)
