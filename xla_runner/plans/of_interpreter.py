"""The plan of the interpreter, from its lowering."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np

from xla_runner.hlo.module import Instruction, Module, parameters, shape_of
from xla_runner.interpreter import peak
from xla_runner.interpreter.graph import Function, Kernel, Memory, Node, Var, leave_loop
from xla_runner.interpreter.program import Program
from xla_runner.literals import shapes, types
from xla_runner.literals.shapes import ArrayShape
from xla_runner.plans import describing
from xla_runner.plans.describing import Describer
from xla_runner.platforms.base import Arguments
from xla_runner.proto import plan_pb2
from xla_runner.proto.plan_pb2 import PlanGraph, PlanNode

_DEVICE = "interpreter:0"


def describe(program: Program, profile_on: Arguments | None) -> tuple[PlanGraph, plan_pb2.Memory]:
    module, seconds = program.module, None
    if profile_on is not None:
        program, seconds = _profiled(module, profile_on)
    arguments, outputs = (
        sum(leaf.nbytes for leaf in shapes.leaves(each)) for each in (module.parameter_shapes, module.result_shape)
    )
    function = program.function
    made, kept = peak.of_function(function)
    memory = plan_pb2.Memory(
        argument_bytes=arguments, output_bytes=outputs, temporary_bytes=made - kept, peak_bytes=peak.of_program(program)
    )
    sources = [
        (each, position)
        for each in parameters(module.entry)
        for position, _ in enumerate(shapes.leaves(shape_of(each)))
    ]
    return _Planner(module, seconds).graph(module.entry.name, function, sources), memory


def _profiled(module: Module, arguments: Arguments) -> tuple[Program, Mapping[Node, float]]:
    seconds: dict[Node, float] = {}

    def timed(node: Node) -> Kernel:
        seconds[node] = 0.0

        def kernel(*inputs: Any, **out: Any) -> Any:
            started = time.perf_counter()
            result = node.kernel(*inputs, **out)
            seconds[node] += time.perf_counter() - started
            return result

        return kernel

    program = Program(module, instrument=timed)
    program.run(arguments)
    return program, seconds


def _kernel_name(kernel: Kernel) -> str:
    if isinstance(kernel, np.ufunc):
        return f"numpy.{kernel.__name__}"
    if isinstance(kernel, methodcaller):
        return f"numpy.ndarray.{kernel.__reduce__()[1][0]}"
    name = "view" if isinstance(kernel, itemgetter) else getattr(kernel, "__name__", "")
    return {"<lambda>": "numpy", "function": "loop"}.get(name, name.lstrip("_"))


def _shape(var: Var) -> ArrayShape:
    return ArrayShape(types.from_dtype(var.dtype), var.shape)


class _Planner:
    def __init__(self, module: Module, seconds: Mapping[Node, float] | None) -> None:
        self._describer, self._seconds = Describer(module), seconds
        self._names: Counter[str] = Counter()
        self._counted: set[str] = set()

    def _id(self, name: str) -> str:
        self._names[name] += 1
        return name if self._names[name] == 1 else f"{name}#{self._names[name]}"

    def graph(self, name: str, function: Function, sources: Sequence[tuple[Instruction, int]] = ()) -> PlanGraph:
        graph, flows = PlanGraph(name=name), []
        makers: dict[Var, tuple[str, Instruction | None, int]] = {}
        for position, var in enumerate([*function.parameters, *function.captures]):
            source, leaf = sources[position] if sources else (None, 0)
            makers[var] = self._id(source.name if source else "parameter"), source, leaf
            graph.nodes.add(id=makers[var][0], kind="parameter", runs_on=_DEVICE, shape=str(_shape(var)))
        for node in function.nodes:
            graph.nodes.append(described := self._node(node))
            for var in node.inputs[:1] if node.kernel is leave_loop else node.inputs:
                if var in makers:
                    maker, instruction, leaf = makers[var]
                    flows.append(
                        (
                            maker,
                            described.id,
                            self._describer.tensor(maker + f".{leaf}" * bool(leaf), _shape(var), instruction, leaf),
                        )
                    )
            makers.update((var, (described.id, node.instruction, at)) for at, var in enumerate(node.outputs))
        graph.edges.extend(describing.edges(flows))
        return graph

    def _node(self, node: Node) -> PlanNode:
        instruction, kernel = node.instruction or Instruction(name="result", opcode="copy"), _kernel_name(node.kernel)
        views = all(each in (Memory.VIEW, Memory.WHOLE) for each in node.memory)
        described = self._describer.node(
            instruction,
            id=self._id(instruction.name),
            runs_on=_DEVICE,
            kernel=kernel,
            shape=", ".join(str(_shape(var)) for var in node.outputs),
            bytes=0
            if views or (node.bodies and kernel != "blocked")
            else sum(var.nbytes for var in (*node.inputs, *node.outputs)),
            seconds=None if self._seconds is None else self._seconds.get(node, 0.0),
        )
        steps = node.bodies[0].nodes if kernel == "blocked" else [node]
        # An instruction's arithmetic is counted at the node that does it, not at its casts and views.
        for step in steps:
            if (
                step.instruction
                and not isinstance(step.kernel, methodcaller | itemgetter)
                and step.memory[:1] != [Memory.VIEW]
            ):
                described.flops += 0 if step.bodies else self._flops(step.instruction)
        if kernel == "blocked":
            described.settings["fused"] = ", ".join(
                dict.fromkeys(step.instruction.opcode for step in steps if step.instruction)
            )
        else:
            described.graphs.extend(
                self.graph(f"{described.id}/{number}", body) for number, body in enumerate(node.bodies)
            )
        return described

    def _flops(self, instruction: Instruction) -> int:
        repeated = self._counted == {instruction.name}
        self._counted = {instruction.name}
        return 0 if repeated else self._describer.flops(instruction)
