"""The sets of generated arguments of one check, the most useful first."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from xla_runner.errors import RunnerError
from xla_runner.hlo.module import Module
from xla_runner.inputs import budgets, edge_cases
from xla_runner.inputs.generator import Generator
from xla_runner.inputs.recipes import Recipe
from xla_runner.platforms.base import Arguments, Settings

if TYPE_CHECKING:
    from xla_runner.inputs.coverage import WatchedInterpreter
    from xla_runner.inputs.steering import Search

# Where the reference would not run anyway, a loop is followed no further than this.
_MOST_TRIPS_UNASKED = 20_000
# A lone start is out of range on one side at a time.
_TURNS_OF_A_LONE_START = 2
# So many large integers are drawn, in at most so many draws. Beyond a few sets, only those run that add coverage.
_LARGE_VALUES, _MOST_DRAWS, _SETS_OF_LARGE_INTEGERS = 32, 12, 4
_CHEAP_FROM_SETS = 12
# Each set has only some kinds of them.
_SETS_WITH_SPECIAL_VALUES = 8


class _Plan(NamedTuple):
    recipes: list[Recipe]
    count_by_default: int


class ArgumentSets:
    """`len` is the number that a default check runs. Any number may be asked for, and each is always the same."""

    def __init__(
        self,
        generator: Generator,
        module: Module,
        with_edges: bool = True,
        reference: "WatchedInterpreter | None" = None,
        may_steer: bool = True,
    ) -> None:
        """`module` has all its constants. A `reference` will run the first set anyway, whatever that costs."""
        self._generator, self._module, self._with_edges = generator, module, with_edges
        self._reference, self._may_steer = reference, may_steer

    @classmethod
    def of(cls, module: Module, seed: int = 0, with_edges: bool = True) -> "ArgumentSets":
        generator = Generator(module, seed)
        return cls(generator, generator.with_constants(), with_edges)

    def __len__(self) -> int:
        return self._plan.count_by_default

    def __iter__(self) -> Iterator[Arguments]:
        return map(self.arguments, range(len(self)))

    def recipe(self, number: int) -> Recipe:
        planned = self._plan.recipes
        return planned[number] if number < len(planned) else _later(planned, number - len(planned))

    def arguments(self, number: int) -> Arguments:
        recipe, ahead = self.recipe(number), self._reference and self._reference.ahead
        if number == 0 and ahead and not self._generator.mixes_special_values:
            return ahead.arguments
        return self._generator.with_special_values(self._generator.arguments(recipe), number)

    @cached_property
    def _plan(self) -> _Plan:
        search = self._search()
        if search is None:
            return _Plan([Recipe()], 1)
        steered, most = search.recipes(), search.budget.sets
        edges = self._edges(search, steered[0]) if self._with_edges else []
        recipes, spare = steered[:most] + edges[: most - 1], steered[most:] + edges[most - 1 :]
        count = len(recipes)
        if self._generator.mixes_special_values:
            count = max(count, min(most, _SETS_WITH_SPECIAL_VALUES))
        if self._reference:
            self._reference.ahead = search.best
        return _Plan(recipes + spare, count)

    def _search(self) -> "Search | None":
        generator, reference = self._generator, self._reference
        if not (self._may_steer and generator.free_leaves and (reference or budgets.of(generator.graph).candidates)):
            return None
        from xla_runner.inputs.coverage import WatchedInterpreter
        from xla_runner.inputs.steering import Search
        from xla_runner.interpreter.watching import TooLongError

        interpreter = reference or WatchedInterpreter(self._module, Settings(), generator)
        arguments = generator.arguments(Recipe())
        try:
            usual = interpreter.observe(arguments, math.inf if reference else _MOST_TRIPS_UNASKED)
        except TooLongError:
            return None
        except RunnerError as error:
            # The constraints alone give the arguments. If the check needs the interpreter, it meets the error there.
            interpreter.failure = error
            return None
        return Search(generator, interpreter, usual)

    def _edges(self, search: "Search", first: Recipe) -> list[Recipe]:
        leaves = self._generator.free_leaves.items()
        starts = [leaf for leaf, need in leaves if edge_cases.can_start_outside(leaf.shape.type, need)]
        turns = max((_TURNS_OF_A_LONE_START if leaf.shape.size < 3 else 1 for leaf in starts), default=0)
        edges = [replace(first, edge="starts out of range", draw=first.draw + turn) for turn in range(turns)]
        large = sum(leaf.shape.size for leaf, need in leaves if edge_cases.can_be_large(leaf.shape.type, need))
        # They need a trial run, which a large module cannot afford.
        if not large or search.budget.sets == 1:
            return edges
        # An overflow shows in only some elements, so a cheap module with few of them gets more draws.
        draws = math.ceil(_LARGE_VALUES / large) if search.budget.sets >= _CHEAP_FROM_SETS else 1
        recipes = [replace(first, edge="large integers", draw=first.draw + at) for at in range(min(draws, _MOST_DRAWS))]
        chosen = search.finite_among(recipes, min(draws, _SETS_OF_LARGE_INTEGERS))
        return [*edges[:1], *chosen[:1], *edges[1:], *chosen[1:]]


def _later(planned: list[Recipe], number: int) -> Recipe:
    """After the planned ones, the usual recipe and the steered ones take turns with new random numbers."""
    in_turn = list(dict.fromkeys([Recipe(), *(replace(each, draw=0) for each in planned if not each.edge)]))
    unused_draw = max(each.draw for each in planned) + 1
    return replace(in_turn[(number + 1) % len(in_turn)], draw=unused_draw + number)
