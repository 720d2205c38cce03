"""Outputs that are a library's scratch memory. They may hold anything, so they are not compared."""

from collections.abc import Sequence

from xla_runner.hlo.dataflow import Dataflow
from xla_runner.hlo.module import Module
from xla_runner.interpreter.ops import custom_calls
from xla_runner.literals import shapes
from xla_runner.literals.shapes import Value
from xla_runner.proto.report_pb2 import Output
from xla_runner.verdicts.verdict import Verdict


class Scratch:
    def __init__(self, module: Module) -> None:
        self._paths: set[tuple[int, ...]] = set()
        if not any(map(custom_calls.scratch_leaves, module.find("custom-call"))):
            return
        paths = [path for path, _ in shapes.leaf_paths(module.result_shape)]
        for path, flow in zip(paths, shapes.leaves(Dataflow(module).result), strict=True):
            origin = flow.origin
            if origin.opcode == "custom-call" and origin.position in custom_calls.scratch_leaves(origin.instruction):
                self._paths.add(path)

    @property
    def notes(self) -> list[str]:
        names = ", ".join("{" + ",".join(map(str, path)) + "}" for path in sorted(self._paths))
        return [f"not compared, since a library uses it as scratch memory: output {names}"] if names else []

    def blanked(self, results: Sequence[Value], expected: Sequence[Value]) -> Sequence[Value]:
        """Each device's result, with the scratch of the expected one."""
        if not self._paths:
            return results

        def of_device(result: Value, other: Value) -> Value:
            theirs = dict(shapes.leaf_paths(other))
            leaves = (theirs.get(path, own) if path in self._paths else own for path, own in shapes.leaf_paths(result))
            blanked: Value = shapes.unflatten(result, leaves)
            return blanked

        return [of_device(*both) for both in zip(results, expected, strict=True)]

    def left_out(self, outputs: list[Output]) -> list[Output]:
        """The other outputs. A result that is nothing but scratch has not been checked."""
        kept = [output for output in outputs if tuple(output.index) not in self._paths]
        if kept:
            return kept
        for output in outputs:
            output.verdict, output.unchecked = Verdict.INCONCLUSIVE, output.elements
            output.reason = "it is only a library's scratch memory"
        return outputs
