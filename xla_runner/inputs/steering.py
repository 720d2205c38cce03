"""The search for a few recipes that together exercise a module, by running the reference on candidates.

Its budget is counted in estimated work, never in time, so that it ends at the same place on every machine.
"""

import itertools
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from xla_runner.errors import RunnerError
from xla_runner.inputs import budgets
from xla_runner.inputs.budgets import Budget
from xla_runner.inputs.coverage import Reading, Run, WatchedInterpreter
from xla_runner.inputs.generator import Generator
from xla_runner.inputs.goals import REQUIRED, Facet, Goal
from xla_runner.inputs.hazards import Hazards
from xla_runner.inputs.proposals import Proposer
from xla_runner.inputs.recipes import Recipe
from xla_runner.interpreter.watching import TooLongError

# The search ends after so many candidates in a row that add nothing.
_PATIENCE = 14
# For how many goals changes are worked out. Many goals lead to the same few.
_MOST_GOALS = 150
# With more of its flows unexercised, even a large module is worth a search.
_POOR_SHARE = 1 / 3
_FEWEST_TRIPS_ALLOWED = 300
# A threshold may lie where a module is badly conditioned. Nothing else is worth going there.
_WORTH_A_RISK = (Facet.TRUE, Facet.FALSE, Facet.OPERAND, Facet.BRANCH, Facet.TRIP)
_POSITIVE = Recipe(positive=True)
_ORDER = {facet: rank for rank, facet in enumerate(Facet)}


@dataclass
class Candidate:
    recipe: Recipe
    reading: Reading
    # One that seems to magnify rounding errors may leave an output inconclusive, so it never comes first.
    is_steady: bool = True

    @cached_property
    def shortfall(self) -> tuple[int, ...]:
        return _shortfall(self.reading.unmet)


def _shortfall(unmet: set[Goal]) -> tuple[int, ...]:
    facets = Counter(goal.facet for goal in unmet)
    return sum(facets[each] for each in REQUIRED), facets[Facet.CLEAN], facets[Facet.CLEAR], len(unmet)


class Search:
    def __init__(self, generator: Generator, interpreter: WatchedInterpreter, usual: Run) -> None:
        self._generator, self._interpreter, self._goals = generator, interpreter, interpreter.goals
        self._kept = [Candidate(Recipe(), usual.reading)]
        self._unmet = set(usual.reading.unmet)
        # Goals that an unsteady candidate meets. The search goes on for a steady one.
        self._at_risk: set[Goal] = set()
        self._tried = {Recipe()}
        # The run of the candidate that leaves the least unmet.
        self.best, self._usual = usual, usual
        observations, graph = usual.reading.observations, self._goals.graph
        self._most_trips = max(4 * max(observations.runs.values()), _FEWEST_TRIPS_ALLOWED)
        self._is_spoiled = any(
            goal.facet is Facet.CLEAN and not observations.seen[goal.flow].finite for goal in self._unmet
        )
        unreached = {goal.flow for goal in self._unmet if goal.facet is Facet.REACHES}
        gaps = {flow for flow in unreached if flow in self._goals.varying or not observations.runs[flow.path]}
        is_poor = self._is_spoiled or len(gaps) > _POOR_SHARE * len(self._goals.of_flow)
        self.budget: Budget = budgets.of(graph, observations.runs, is_poor)

    def recipes(self) -> list[Recipe]:
        """As many as add coverage, the most useful first."""
        if self._unmet and self.budget.candidates:
            self._search()
        chosen = [self._first()]
        unmet = chosen[0].reading.unmet
        while useful := [each for each in self._kept if not unmet <= each.reading.unmet]:
            following = min(useful, key=lambda each: (not each.is_steady, _shortfall(unmet & each.reading.unmet)))
            chosen.append(following)
            unmet = unmet & following.reading.unmet
        return [each.recipe for each in chosen]

    def _search(self) -> None:
        fruitless = 0
        for recipe, goal in itertools.islice(self._proposals(), self.budget.candidates):
            self._tried.add(recipe)
            fruitless = 0 if self._adds_coverage(recipe, goal) else fruitless + 1
            if not self._unmet or fruitless >= _PATIENCE:
                break

    def _proposals(self) -> Iterator[tuple[Recipe, Goal | None]]:
        """Every goal gets its likeliest change before any gets its second."""
        proposer = Proposer(self._goals, self._generator.free_leaves)
        positions = {flow: position for position, flow in enumerate(self._goals.graph.flows)}
        # What stands in the way near the outputs hides everything before it.
        ranked = sorted(
            self._unmet, key=lambda goal: (_urgency(goal), -positions[goal.flow], _ORDER[goal.facet], goal.which)
        )
        waiting: deque[tuple[Goal, Iterator[Recipe] | None]] = deque((goal, None) for goal in ranked)
        begun, put_off = 0, []
        while waiting:
            goal, recipes = waiting.popleft()
            if goal not in self._unmet or (recipes is None and begun >= _MOST_GOALS):
                continue
            if recipes is None:
                start = self._start_for(goal)
                if start is None:
                    put_off.append(goal)
                    continue
                recipes, begun = proposer.recipes(goal, start.recipe, start.reading), begun + 1
            if recipe := next((each for each in recipes if each not in self._tried), None):
                count = len(self._kept)
                yield recipe, goal
                waiting.append((goal, recipes))
                if len(self._kept) > count:
                    # New parts of the module may be within reach now.
                    waiting.extendleft((each, None) for each in reversed(put_off))
                    put_off = []
            if (
                self._is_spoiled
                and _POSITIVE not in self._tried
                and any(each.facet is Facet.FINITE for each in self._unmet)
            ):
                yield _POSITIVE, None
        for recipe in proposer.guesses(self._first().recipe):
            is_wanted = any(goal.facet in REQUIRED and goal.flow in self._goals.varying for goal in self._unmet)
            if is_wanted and recipe not in self._tried:
                yield recipe, None

    def _start_for(self, goal: Goal) -> Candidate | None:
        """The best candidate among those in which the goal's instruction is far enough along."""
        if goal.facet is Facet.RUNS:
            return None
        needs_only_to_run = goal.facet in (Facet.FINITE, Facet.CLEAN, Facet.REACHES, Facet.CLEAR)
        before = Goal(goal.flow, Facet.RUNS if needs_only_to_run else Facet.REACHES)
        suitable = [each for each in self._kept if before not in each.reading.unmet]
        # An instruction that reaches no output may be waiting for the very one that its own goal would free.
        suitable = suitable or [
            each
            for each in self._kept
            if Goal(goal.flow, Facet.RUNS) not in each.reading.unmet and _may_block(goal, each.reading)
        ]
        if not suitable:
            return None
        # Changes build on each other only as long as they lose nothing.
        plainest = suitable[0].reading.unmet
        return min((each for each in suitable if each.reading.unmet <= plainest), key=lambda each: each.shortfall)

    def _observed(self, recipe: Recipe) -> Run | None:
        try:
            arguments = self._generator.arguments(recipe, like=self._usual.arguments)
            return self._interpreter.observe(arguments, self._most_trips)
        except (TooLongError, RunnerError):
            return None

    def _adds_coverage(self, recipe: Recipe, aimed_at: Goal | None) -> bool:
        run = self._observed(recipe)
        if run is None:
            return False
        gained = self._unmet - run.reading.unmet
        is_better = _shortfall(run.reading.unmet) < _shortfall(self.best.reading.unmet)
        if not (gained or is_better):
            return False
        found, needed = self._hazards.found_in(run.reading), {goal for goal in gained if goal.facet in REQUIRED}
        is_steady = self._hazards.is_steady(found, bool(needed))
        is_worth_a_risk = (
            aimed_at is not None and aimed_at in needed - self._at_risk and aimed_at.facet in _WORTH_A_RISK
        )
        if not (self._hazards.is_ordinary(found) and (is_steady or is_worth_a_risk)):
            return False
        self._kept.append(Candidate(recipe, run.reading, is_steady))
        if is_steady:
            self._unmet -= gained
        else:
            self._at_risk |= needed
        if is_better and is_steady:
            self.best = run
        return True

    def _first(self) -> Candidate:
        return min((each for each in self._kept if each.is_steady), key=lambda each: each.shortfall)

    @cached_property
    def _hazards(self) -> Hazards:
        return Hazards(self._goals.graph, self._usual.reading)

    def finite_among(self, recipes: Sequence[Recipe], count: int) -> list[Recipe]:
        """So many of those that add no NaN or infinity, and any others that exercise something new."""
        chosen: list[Recipe] = []
        for recipe in recipes:
            wanted = {goal for goal in self._unmet if goal.facet in REQUIRED}
            if len(chosen) >= count and not wanted:
                break
            run = self._observed(recipe)
            if run is None or not self._hazards.stays_finite(self._hazards.found_in(run.reading)):
                continue
            if len(chosen) < count or wanted - run.reading.unmet:
                chosen.append(recipe)
                self._unmet &= run.reading.unmet
        return chosen


def _urgency(goal: Goal) -> int:
    """What stops values comes first, then what they fail to do, then the finer points."""
    if goal.facet in (Facet.FINITE, Facet.TRIP, Facet.BRANCH):
        return 0
    return 2 if goal.facet is Facet.REACHES else 1 if goal.facet in REQUIRED else 3


def _may_block(goal: Goal, reading: Reading) -> bool:
    seen = reading.observations.seen[goal.flow]
    return goal.facet in REQUIRED and (seen.is_uniform or not seen.power)
