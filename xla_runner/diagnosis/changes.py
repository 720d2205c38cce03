"""Two modules that should mean the same and do not, cut down to the instructions that matter."""

import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import TypeAlias

from xla_runner.checking.options import Options
from xla_runner.diagnosis import cuts, edits, graphs, pairs, rewrites, shards, terms
from xla_runner.diagnosis.cuts import Cut
from xla_runner.diagnosis.graphs import PLUMBING, Graph, Node
from xla_runner.diagnosis.judge import Judge, first_wrong_leaf
from xla_runner.diagnosis.pairs import Pair
from xla_runner.diagnosis.rewrites import Difference, Programs, Values
from xla_runner.diagnosis.terms import Terms, Version
from xla_runner.errors import RunnerError
from xla_runner.hlo.module import Instruction, Module
from xla_runner.interpreter.program import Program
from xla_runner.literals import shapes
from xla_runner.literals.shapes import ArrayShape
from xla_runner.platforms.base import Arguments
from xla_runner.proto.report_pb2 import Place
from xla_runner.rounding.precision import Hardware
from xla_runner.verdicts.verdict import Verdict

_MOST_JUDGED = 64
_MOST_TRIED_AS_CURES = 6
_SECONDS_FOR_TRIPS = 20.0
_Labels: TypeAlias = dict[Hashable, list[Node]]
# A converter keeps an op's line and the framework's name for it, but not always the file.
_ORIGINS: list[Callable[[Place], str]] = [lambda place: place.source.rpartition(":")[2], lambda place: place.op_name]


@dataclass(frozen=True)
class Cutter:
    options: Options
    hardware: Hardware = Hardware.CPU
    # A pass keeps the names of what it leaves alone. Between other modules, equal names may mean nothing.
    trusts_names: bool = True
    heeds_trip_counts: bool = False

    def between(self, before: Module, after: Module, arguments: Arguments) -> Cut:
        """`arguments` are those of `before`. The outcome may be no mismatch, where only the original is stricter."""
        is_divisible = terms.can_hold(before) and terms.can_hold(after) and _leaves(before) == _leaves(after)
        if is_divisible and (cut := _Search(self, before, after).narrowest(arguments)):
            return cut
        whole = cuts.compared(before, after, arguments, self.options, self.hardware)
        return shards.narrowest(whole, self.options, self.hardware) if whole.differs else whole


class _Search:
    def __init__(self, cutter: Cutter, before: Module, after: Module) -> None:
        self._cutter, self._timeout = cutter, cutter.options.timeout
        # Our reading of StableHLO numbers its instructions in its own way.
        self._names_may_match = before.from_mlir == after.from_mlir
        self._terms = Terms(cutter.heeds_trip_counts)
        self._versions = self._terms.version(before), self._terms.version(after)
        self._places = _places_of(self._versions[0], before), _places_of(self._versions[1], after)

    def narrowest(self, arguments: Arguments) -> Cut | None:
        return self._within(*self._versions, [shapes.leaves(tuple(each)) for each in arguments])

    def _within(self, before: Version, after: Version, arguments: Arguments) -> Cut | None:
        values = Values(before, arguments, self._timeout)
        inside = rewrites.region(before.outputs, before.arguments)[0]
        whole = Programs().of(before.shell, inside, before.arguments, before.outputs).module
        ruling = self._judge(whole).on(arguments)
        outcome = ruling(list(zip(*values.of(after.outputs), strict=True)))
        if outcome.verdict != Verdict.MISMATCH:
            return None
        leaf = first_wrong_leaf(outcome)

        def cures(pair: Pair) -> bool:
            patched = Values(after, arguments, self._timeout)
            patched.assume(pair.after, values.of([pair.before])[0])
            judged = ruling(list(zip(*patched.of(after.outputs), strict=True)))
            return all(each.verdict != Verdict.MISMATCH for each in judged.outputs if each.index[0] == leaf)

        chosen = None
        for labels in self._labellings():
            earlier = replace(before, outputs=[before.outputs[leaf]], labelled=labels[0])
            later = replace(after, outputs=[after.outputs[leaf]], labelled=labels[1])
            difference = Difference(self._terms, earlier, later)
            candidates = islice(pairs.of_rewrites(difference, values.differing(difference.rewrites)), _MOST_JUDGED)
            wrong = list(islice((each for each in candidates if self._differ(each, values)), _MOST_TRIED_AS_CURES))
            first = wrong[0] if wrong and (self._cutter.trusts_names or not labels[0]) else None
            if chosen := first if first and len(wrong) == 1 else next(filter(cures, wrong), first):
                break
        chosen = chosen or pairs.between(difference, before.outputs[leaf], after.outputs[leaf])
        chosen = next(
            (each for each in pairs.tighter(chosen, difference, values) if self._differ(each, values)), chosen
        )
        return self._entered(chosen, values) or self._cut(chosen, values)

    def _labellings(self) -> Iterator[tuple[_Labels, _Labels]]:
        """Ways to guess which nodes belong together, the likeliest first. The last makes no guess."""
        by_name = self._versions[0].labelled, self._versions[1].labelled
        for key in () if self._cutter.trusts_names else _ORIGINS:
            earlier, later = (_by_origin(places, key) for places in self._places)
            if earlier.keys() & later.keys():
                yield earlier, later
        if self._names_may_match:
            yield by_name
        yield {}, {}

    def _judge(self, module: Module) -> Judge:
        return Judge(module, self._cutter.options, self._cutter.hardware)

    def _differ(self, pair: Pair, values: Values) -> bool:
        try:
            return self._cut(pair, values).differs
        except RunnerError:
            return False

    def _entered(self, pair: Pair, values: Values) -> Cut | None:
        """The change inside a loop's body or a branch, on the trip where it first shows."""
        before, after = pair.before, pair.after
        while before.opcode == after.opcode == "get-tuple-element" and before.proto is after.proto:
            before, after = before.operands[0], after.operands[0]
        if before.opcode not in ("while", "conditional") or _outline(before) != _outline(after):
            return None
        deadline = time.monotonic() + _SECONDS_FOR_TRIPS
        visits = _trips if before.opcode == "while" else _branch
        programs, judged = Programs(), 0
        for position, state in visits(self, before, values, programs):
            sides = [self.inner(side, node.called[position]) for side, node in enumerate((before, after))]
            inner = Values(sides[0], state, self._timeout, programs)
            if not shapes.identical(*(tuple(inner.of(each.outputs)) for each in sides)):
                judged += 1
                if cut := self._within(sides[0], sides[1], state):
                    return cut
            if judged == _MOST_TRIED_AS_CURES or time.monotonic() > deadline:
                break
        return None

    def inner(self, side: int, graph: Graph) -> Version:
        inputs, outputs = (shapes.leaves(self._terms.unpacked(each)) for each in (graph.parameters[0], graph.root))
        return replace(self._versions[side], result_shape=graph.root.shape, arguments=inputs, outputs=outputs)

    def inner_values(self, graph: Graph, state: Arguments, programs: Programs) -> Arguments:
        """The leaves that one of the earlier version's computations gives on each device."""
        version = self.inner(0, graph)
        return list(zip(*Values(version, state, self._timeout, programs).of(version.outputs), strict=True))

    def _cut(self, pair: Pair, values: Values) -> Cut:
        earlier, later, given = pair.regions()
        shell = self._versions[0].shell
        inputs = {
            node: Node(Instruction(opcode="parameter", name=self._name_of(node)), node.shape, values=value)
            for node, value in zip(given, values.of(given), strict=True)
        }
        of_later = {node: inputs[twin] for node, twin in pair.border.items() if twin in inputs}
        sides = [
            _named(Graph(_with_names(inside, own, places)[root], parameters=list(inputs.values())), places)
            for inside, own, root, places in (
                (earlier, inputs, pair.before, self._places[0]),
                (later, of_later, pair.after, self._places[1]),
            )
        ]
        (before, arguments), (after, _) = (graphs.to_module(each, shell) for each in sides)
        outcome = self._judge(before).on(arguments)(Program(after).run(arguments, self._timeout))
        return Cut(before, after, outcome, graphs.places_in(sides[0]), graphs.places_in(sides[1]))

    def _name_of(self, node: Node) -> str:
        return self._places[0][node].instruction if node in self._places[0] else "given"


def _trips(search: _Search, loop: Node, values: Values, programs: Programs) -> Iterator[tuple[int, Arguments]]:
    body, condition = loop.called
    state: Arguments = [shapes.leaves(each) for each in values.of(loop.operands)[0]]
    while search.inner_values(condition, state, programs)[0][0]:
        yield 0, state
        state = search.inner_values(body, state, programs)


def _branch(search: _Search, conditional: Node, values: Values, programs: Programs) -> Iterator[tuple[int, Arguments]]:
    selector, *operands = values.of(conditional.operands)
    taken = edits.branch_taken(conditional, selector[0])
    yield taken, [shapes.leaves(each) for each in operands[taken]]


def _outline(node: Node) -> object:
    return node.opcode, [([each.shape for each in called.parameters], called.root.shape) for called in node.called]


def _leaves(module: Module) -> list[ArrayShape]:
    return shapes.leaves(shapes.row_major((module.parameter_shapes, module.result_shape)))


def _places_of(version: Version, module: Module) -> dict[Node, Place]:
    instructions = {each.name: (home, each) for home in module.proto.computations for each in home.instructions}
    places: dict[Node, Place] = {}
    for label, nodes in version.labelled.items():
        place = graphs.place_of(module, *instructions[str(label)])
        for node in nodes:
            places.setdefault(node, place)
    return places


def _by_origin(places: dict[Node, Place], key: Callable[[Place], str]) -> _Labels:
    """An op that a converter expands has its result in the last instruction that bears its origin."""
    return {
        (key(place), node.shape): [node]
        for node, place in places.items()
        if key(place) and node.opcode not in (*PLUMBING, "constant")
    }


def _as_placed(old: Node, node: Node, places: dict[Node, Place]) -> Node:
    if old not in places:
        return node
    return node.edited(proto=edits.changed(node, name=places[old].instruction), place=places[old])


def _with_names(inside: Sequence[Node], inputs: dict[Node, Node], places: dict[Node, Place]) -> dict[Node, Node]:
    new = dict(inputs)
    for node in inside:
        new[node] = _as_placed(node, node.edited(operands=[new[each] for each in node.operands]), places)
    return new


def _named(graph: Graph, places: dict[Node, Place]) -> Graph:
    """With names in the computations that it calls as well."""
    return graphs.rewritten_everywhere(graph, lambda old, node: _as_placed(old, node, places))
