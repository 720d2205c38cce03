"""The search for the smallest graph on which a failure persists, on the real intermediate values."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from xla_runner.diagnosis import edits, graphs
from xla_runner.diagnosis.failures import Failure
from xla_runner.diagnosis.graphs import Graph, Node
from xla_runner.errors import RunnerError
from xla_runner.hlo.module import Module
from xla_runner.interpreter.program import Program
from xla_runner.literals import codec, shapes
from xla_runner.literals.shapes import Value
from xla_runner.platforms.base import Arguments

Item = TypeVar("Item")
# Beyond this many trips, only every few are tried alone.
_EVERY_TRIP_UP_TO = 64
_SPARE_STATE = 4


class OutOfTimeError(Exception):
    pass


class Shrinker:
    """`best` is the smallest failing graph so far."""

    def __init__(
        self, failure: Failure, deadline: float = float("inf"), progress: Callable[[str], None] | None = None
    ) -> None:
        self._failure, self._deadline, self._progress = failure, deadline, progress
        self.best = graphs.from_module(failure.module, failure.arguments)
        self.attempts = 0
        self.improved = False

    def smallest(self) -> tuple[Module, Arguments]:
        """Until an edit has kept the failure, that is the module just as the user gave it."""
        original = self._failure.module
        return graphs.to_module(self.best, original) if self.improved else (original, self._failure.arguments)

    def _attempt(self, make: Callable[..., Graph], *arguments: Any) -> bool:
        if time.monotonic() > self._deadline:
            raise OutOfTimeError
        self.attempts += 1
        try:
            candidate = make(*arguments)
            if not self._failure.persists(*graphs.to_module(candidate, self._failure.module)):
                return False
        except RunnerError:
            return False
        self.best, self.improved = candidate, True
        if self._progress:
            self._progress(f"{candidate.size:,} instructions after {self.attempts:,} attempts")
        return True

    def _evaluate(self, nodes: Sequence[Node]) -> list[Any]:
        module, arguments = graphs.to_module(Graph(graphs.tuple_of(nodes)), self._failure.module)
        try:
            return Program(module).run(arguments, self._failure.patience)
        except RunnerError:
            if self._failure.kind == "mismatch":
                raise
        # A crash, a hang or a compile error seldom depends on values, so it may survive on made-up ones.
        return [shapes.zeros(module.result_shape)] * module.devices

    def _remove_chunks(
        self, items: Callable[[], Sequence[Item]], without: Callable[[Sequence[Item], set[Item]], Graph], least: int
    ) -> None:
        """Delta debugging: remove ever smaller runs of `items()`, last first, while `least` stay."""
        size = len(items())
        while size > 0:
            current = items()
            size = min(size, -(-len(current) // 2)) if least else min(size, len(current))
            stop, first_size = len(current), size
            while stop > 0 and size:
                chunk = set(current[max(stop - size, 0) : stop])
                stop -= size
                if len(current) - len(chunk) >= least and self._attempt(without, current, chunk):
                    current = items()
                    stop = min(stop, len(current))
                    size = min(size, max(len(current) // 2, 1))
            # A size that was only reached on the way has not been tried on all items.
            size = min(size, first_size // 2)

    def _narrow_outputs(self) -> None:
        outputs = graphs.arrays_of(self.best.root)
        hint = self._failure.failing_output
        if len(outputs) > 1 and hint is not None and hint < len(outputs):
            self._attempt(lambda: edits.with_outputs(self.best, [outputs[hint]]))
        if not isinstance(self.best.root.shape, shapes.ArrayShape):
            self._remove_chunks(
                lambda: (
                    self.best.root.operands if self.best.root.opcode == "tuple" else graphs.arrays_of(self.best.root)
                ),
                lambda now, gone: edits.with_outputs(self.best, [each for each in now if each not in gone]),
                least=1,
            )

    def _cut(self, constants_too: bool = False) -> None:
        def without(now: Sequence[Node], gone: set[Node]) -> Graph:
            return edits.keeping(self.best, set(now) - gone, gone, self._evaluate)

        nodes, size = edits.cuttable(self.best, constants_too), self.best.size
        # Where one loop is most of the module, every attempt that keeps it is as slow as the first.
        for heavy in [
            node for node in nodes if len(nodes) > 1 and 4 * sum(each.size for each in node.called) > max(size, 100)
        ]:
            if self._attempt(without, nodes, set(nodes) - {heavy}):
                break
        self._remove_chunks(lambda: edits.cuttable(self.best, constants_too), without, least=1)

    def _trips(self, loop: Node) -> Iterator[Sequence[Value]]:
        """The loop's state before each trip."""
        body, condition = loop.called
        states: Sequence[Value] = [each[0] for each in self._evaluate(loop.operands)]
        start = graphs.given("state", loop.shape, states)
        # Listing the state first fixes the order of the parameters.
        step = graphs.tuple_of([start, graphs.inlined(condition, [start]), graphs.inlined(body, [start])])
        program = Program(graphs.to_module(Graph(step), self._failure.module)[0])
        deadline = time.monotonic() + 2 * self._failure.patience
        while time.monotonic() < deadline:
            results: list[Any] = program.run([shapes.leaves(each) for each in states], self._failure.patience)
            if not results[0][1]:
                return
            yield states
            states = [each[2] for each in results]

    def _enter_loop(self, loop: Node) -> bool:
        def one_trip(states: Sequence[Value]) -> Graph:
            return edits.with_outputs(
                self.best, graphs.arrays_of(graphs.inlined(loop.called[0], [graphs.given("state", loop.shape, states)]))
            )

        skipped = None
        for number, states in enumerate(self._trips(loop)):
            skipped = states if number > _EVERY_TRIP_UP_TO and number % (number // 16) else None
            if skipped is None and self._attempt(one_trip, states):
                return True
            if self._failure.kind not in ("mismatch", "test"):
                break
        return skipped is not None and self._attempt(one_trip, skipped)

    def _enter(self, node: Node) -> bool:
        """Replace a loop by one of its trips, a conditional by its branch, or a fusion by its contents."""
        if node.opcode == "while":
            return self._enter_loop(node)
        branch, operands = 0, slice(None)
        if node.opcode == "conditional":
            branch = edits.branch_taken(node, self._evaluate(node.operands[:1])[0][0])
            operands = slice(1 + branch, 2 + branch)
        return self._attempt(
            lambda: edits.replacing(
                self.best, node, lambda new: graphs.inlined(new.called[branch], new.operands[operands])
            )
        )

    def _enter_any(self) -> bool:
        for node in self.best.nodes():
            try:
                if node.opcode in ("while", "conditional", "fusion", "call") and self._enter(node):
                    return True
            except RunnerError:
                continue
        return False

    def _drop_dead_state(self) -> None:
        # A loop with nothing left but its counter is folded away, and the failure with it.
        for spare in (None, *range(_SPARE_STATE)):
            candidate = edits.without_dead_state(self.best, spare)
            if candidate.size < self.best.size and self._attempt(partial(replace, candidate)):
                return

    def isolate(self) -> None:
        """Remove instructions, and change none that stays."""
        if any(node.opcode == "call" for each in self.best.graphs() for node in each.nodes()):
            self._attempt(lambda: edits.without_calls(self.best))
        while True:
            self._narrow_outputs()
            self._cut()
            if not self._enter_any():
                break
        self._narrow_outputs()
        self._drop_dead_state()
        if edits.inner_nodes(self.best):
            self._remove_chunks(
                lambda: edits.inner_nodes(self.best), lambda _, gone: edits.bypassing(self.best, gone), least=0
            )
            self._drop_dead_state()
            self._cut()

    def simplify(self) -> None:
        """Also turn constants into inputs, and shrink trip counts and shapes."""
        self._cut(constants_too=True)
        if self.best.root.opcode == "get-tuple-element":
            self._attempt(edits.with_outputs, self.best, self.best.root.operands)
        for position, limit in enumerate(edits.trip_limits(self.best)):
            trips: Any = codec.from_proto(limit.proto.literal)
            self._halve(int(trips), partial(self._with_limit, position))
        for extent in edits.extents(self.best):
            self._halve(extent, lambda old, new: edits.resized(self.best, old, new))

    def _with_limit(self, position: int, _: int, value: int) -> Graph:
        limit = edits.trip_limits(self.best)[position]
        return edits.with_limit(self.best, limit, np.array(value).astype(shapes.leaves(limit.shape)[0].type.dtype))

    def _halve(self, number: int, make: Callable[[int, int], Graph]) -> None:
        while number > 1 and self._attempt(make, number, -(-number // 2)):
            number = -(-number // 2)
