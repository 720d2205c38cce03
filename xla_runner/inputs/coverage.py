"""The reference as a platform that also measures how much of the module each run exercises."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from xla_runner.errors import RunnerError
from xla_runner.hlo.dataflow import Flow
from xla_runner.hlo.module import Instruction, Module, source_line
from xla_runner.inputs.generator import Generator
from xla_runner.inputs.goals import REQUIRED, Facet, Goal, Goals
from xla_runner.inputs.observations import Observations, Places
from xla_runner.inputs.reach import Reach
from xla_runner.interpreter.devices import Host
from xla_runner.interpreter.program import Program, without_collection
from xla_runner.interpreter.watching import Sightings, Watch
from xla_runner.literals.shapes import Value
from xla_runner.platforms.base import Arguments, Pending, Settings
from xla_runner.platforms.interpreter import InterpreterExecutable
from xla_runner.proto.report_pb2 import Coverage, Gap, Place


@dataclass
class Reading:
    """What one set of arguments did."""

    observations: Observations
    reach: Reach
    unmet: set[Goal]


@dataclass
class Run:
    arguments: Arguments
    result: list[Value]
    reading: Reading


class WatchedInterpreter(InterpreterExecutable):
    """Whatever runs through `start` counts towards `coverage`."""

    def __init__(self, module: Module, settings: Settings, generator: Generator) -> None:
        """The generator's module has the same instructions, though its constants may be elided."""
        super().__init__(module, settings)
        self.module, self._limit, self._watch, self._generator = module, settings.timeout, Watch(), generator
        # A run that was made ahead, and that `start` need not repeat.
        self.ahead: Run | None = None
        # Why that run failed, if it did.
        self.failure: RunnerError | None = None
        self._unmet: set[Goal] | None = None

    @cached_property
    def program(self) -> Program:
        return Program(self.module, watch=self._watch)

    @cached_property
    def goals(self) -> Goals:
        return Goals(self.module, self._generator.graph)

    @cached_property
    def _places(self) -> Places:
        return Places(self.module, self.goals.graph, self._watch)

    def observe(self, arguments: Arguments, most_trips: float = math.inf, hosts: Sequence[Host] | None = None) -> Run:
        """A run that does not count yet. It raises TooLongError if a loop exceeds `most_trips` in all."""
        program = self.program
        sightings = [Sightings(self._watch, most_trips) for _ in arguments]
        result = program.run(arguments, self._limit, hosts, sightings=sightings)
        with np.errstate(all="ignore"), without_collection():
            observations = Observations(self._places, sightings)
            reach = Reach(self.goals.graph, observations)
            return Run(arguments, result, Reading(observations, reach, self.goals.unmet(observations, reach)))

    def start(self, arguments: Arguments, hosts: Sequence[Host] | None = None) -> Pending:
        if self.failure:
            raise self.failure
        run, self.ahead = self.ahead, None
        if run is not None and run.arguments is arguments:
            return lambda: self._counted(run)
        if self._unmet is not None and not self._unmet:
            return super().start(arguments, hosts)
        return lambda: self._counted(self.observe(arguments, hosts=hosts))

    def _counted(self, run: Run) -> list[Value]:
        unmet = run.reading.unmet
        self._unmet = {goal for goal in unmet if goal.facet in REQUIRED} if self._unmet is None else self._unmet & unmet
        return run.result

    def coverage(self, with_gaps: bool = False) -> Coverage | None:
        """Of all runs so far, if there were any."""
        if self._unmet is None:
            return None
        count = len({flow.instruction.name for flow in self.goals.of_flow})
        causes = gaps(self.goals.of_flow, self._unmet)
        coverage = Coverage(instructions=count, exercised=count - len(causes))
        coverage.share = coverage.exercised / count if count else 1
        if with_gaps:
            homes = {each.name: home.name for home in self.module.proto.computations for each in home.instructions}
            for goal in causes:
                instruction = goal.flow.instruction
                place = self._place(instruction, homes.get(instruction.name, ""))
                coverage.gaps.append(Gap(place=place, reason=goal.facet.value.format(goal.which)))
        return coverage

    def _place(self, instruction: Instruction, computation: str) -> Place:
        return Place(
            instruction=instruction.name,
            computation=computation,
            opcode=instruction.opcode,
            source=source_line(self.module, instruction),
            op_name=instruction.metadata.op_name,
        )


def gaps(flows: Collection[Flow], unmet: Collection[Goal]) -> list[Goal]:
    """For each instruction that is not exercised wherever it is called, the goal that says why."""
    ranks = {facet: rank for rank, facet in enumerate(Facet)}
    causes: dict[Flow, Goal] = {}
    for goal in sorted(unmet, key=lambda goal: (ranks[goal.facet], goal.which)):
        if goal.facet in REQUIRED:
            causes.setdefault(goal.flow, goal)
    # Of an op with several results, as of an argmax, a program may use only one.
    used = {(flow.path, flow.instruction.id) for flow in flows if flow not in causes and not flow.leaves_a_loop}
    by_name: dict[str, Goal] = {}
    for flow in flows:
        if flow in causes and (flow.path, flow.instruction.id) not in used:
            by_name.setdefault(flow.instruction.name, causes[flow])
    return list(by_name.values())
