"""One iteration of a check."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from xla_runner.checking import origins
from xla_runner.hlo.module import Module
from xla_runner.literals import shapes
from xla_runner.literals.records import Iteration, join_devices
from xla_runner.literals.shapes import Value
from xla_runner.platforms.base import Arguments
from xla_runner.proto.report_pb2 import Output
from xla_runner.rounding.precision import Hardware
from xla_runner.verdicts.verdict import Verdict, gravest


@dataclass(kw_only=True)
class Judgement:
    outputs: list[Output] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    verdict: Verdict = Verdict.RAN

    def conclude(self, outputs: list[Output]) -> None:
        self.outputs, self.verdict = outputs, gravest(output.verdict for output in outputs)


@dataclass
class Outcome(Judgement):
    """Arguments and results hold one entry for each device."""

    module: Module
    arguments: Arguments
    result: Sequence[Value] | None
    expected: Sequence[Value] | None
    # Repeated runs gave different results.
    varies: bool = False
    # The hardware of the result, and of the expected one.
    made_on: tuple[Hardware, Hardware] = (Hardware.CPU, Hardware.CPU)

    def conclude(self, outputs: list[Output]) -> None:
        paths = (path for path, _ in shapes.leaf_paths(self.module.result_shape))
        names = dict(zip(paths, self.module.result_names, strict=False))
        for output in outputs:
            output.name = names.get(tuple(output.index), "")
        super().conclude(outputs)

    def as_iteration(self) -> Iteration:
        module = self.module
        by_parameter = zip(zip(*self.arguments, strict=True), module.parameter_shapes, strict=True)
        result, expected = (
            join_devices(each, module.result_shape) if each else None for each in (self.result, self.expected)
        )
        arguments = [join_devices(values, shape) for values, shape in by_parameter]
        result_on, expected_on = map(origins.name_of, self.made_on)
        return Iteration(arguments, result, expected, recorded_on=result_on, reference_recorded_on=expected_on)
