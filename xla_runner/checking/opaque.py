"""Kernels whose meaning the reference cannot know, such as Pallas's. The target runs them on the reference's behalf."""

import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any

from xla_runner.hlo import cutting, editing
from xla_runner.hlo.dataflow import EITHER, Dataflow, Flow
from xla_runner.hlo.module import Computation, Instruction, Module, by_id
from xla_runner.interpreter.ops import custom_calls
from xla_runner.literals import shapes
from xla_runner.literals.shapes import Value
from xla_runner.platforms.base import Executable
from xla_runner.proto.report_pb2 import Output
from xla_runner.verdicts.verdict import Verdict

_BORROWED = "xla_runner.borrowed."
_MOST_NAMED = 5
# These hand on the elements of their first operand, and compute nothing that a check could vouch for.
_HAND_ON = ("bitcast", "broadcast", "copy", "dynamic-slice", "pad", "reshape", "reverse", "slice", "transpose")
_ANNOTATIONS = ("Sharding", "LayoutConstraint", "annotate_device_placement", "xla.sdy.")
_numbers = itertools.count()


def is_opaque(instruction: Instruction) -> bool:
    return instruction.opcode == "custom-call" and not custom_calls.knows(instruction)


class Borrowing:
    """`module` is the one for the reference: it calls the target for each kernel, with the reference's operands."""

    def __init__(self, module: Module, compile_on_target: Callable[[Module], Executable]) -> None:
        self._compile, self._original = compile_on_target, module
        # By the target under which the reference calls it.
        self._kernels: dict[str, Instruction] = {}
        self._executables: list[Executable] = []
        # The reference runs each device on a thread.
        self._one_at_a_time = threading.Lock()
        proto = editing.copy_of(module)
        for computation, copy in zip(module.proto.computations, proto.computations, strict=True):
            for kernel, call in zip(computation.instructions, copy.instructions, strict=True):
                if is_opaque(kernel):
                    call.custom_call_target = self._borrow(computation, kernel)
        self.module = module.replace(proto=proto)

    def _borrow(self, computation: Computation, kernel: Instruction) -> str:
        instructions = by_id(computation)
        distinct = list(dict.fromkeys(kernel.operand_ids))
        alone = cutting.cut(self._original, computation, [instructions[at] for at in distinct], [kernel], [kernel])
        executable = self._compile(alone.replace(replicas=1, partitions=1))
        positions = [list(kernel.operand_ids).index(number) for number in distinct]

        def run(_: Any, *operands: Value) -> Value:
            with self._one_at_a_time:
                return executable.start([[operands[at] for at in positions]])()[0]

        name = f"{_BORROWED}{next(_numbers)}"
        custom_calls.register_custom_call(name)(run)
        self._kernels[name] = kernel
        self._executables.append(executable)
        return name

    def wait_until_compiled(self) -> None:
        for executable in self._executables:
            executable.wait_until_compiled()

    def close(self) -> None:
        for name in self._kernels:
            custom_calls.TARGETS.pop(name, None)

    @property
    def note(self) -> str:
        names = [f"{kernel.name} ({kernel.custom_call_target})" for kernel in self._kernels.values()]
        more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
        return (
            f"not checked, since the reference does not know them and takes their results from the target: "
            f"{', '.join(names[:_MOST_NAMED])}{more}"
        )

    def disown(self, outputs: Sequence[Output]) -> None:
        """An output that is only a kernel's result was compared with itself."""
        paths = [path for path, _ in shapes.leaf_paths(self.module.result_shape)]
        flows = shapes.leaves(Dataflow(self.module).result)
        for output in outputs:
            if Verdict(output.verdict).agrees and (
                kernel := self._kernel_behind(flows[paths.index(tuple(output.index))])
            ):
                output.verdict, output.unchecked = Verdict.INCONCLUSIVE, output.elements
                output.reason = f"it is only the result of {kernel.name} ({kernel.custom_call_target}), which is opaque"
                output.ClearField("sensitivity")

    def _kernel_behind(self, output: Flow) -> Instruction | None:
        """A kernel, if nothing is computed between kernels and `output` on any path."""
        kernel, seen, waiting = None, set(), [output]
        while waiting:
            flow = waiting.pop()
            if flow in seen:
                continue
            seen.add(flow)
            target = flow.instruction.custom_call_target
            if flow.opcode in (EITHER, "concatenate"):
                waiting += flow.operands
            elif flow.opcode in _HAND_ON or target.startswith(_ANNOTATIONS):
                waiting += flow.operands[:1]
            elif target in self._kernels:
                kernel = self._kernels[target]
            elif flow.opcode not in ("parameter", "constant"):
                return None
        return kernel
