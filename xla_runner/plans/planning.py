"""The plan of a compiled function, from whichever platform it is on."""

import time

from xla_runner.errors import InputError
from xla_runner.hlo.module import Module
from xla_runner.literals import shapes
from xla_runner.plans import of_interpreter, of_xla
from xla_runner.plans.plan import SCHEMA_VERSION, ExecutionPlan, walk
from xla_runner.platforms.base import Arguments, Executable
from xla_runner.proto.plan_pb2 import Memory, Plan, PlanModel


def batch_size(module: Module) -> int | None:
    """The leading dimension of the first result that has one, where an argument of rank 2 or more shares it."""
    arguments = shapes.leaves(module.parameter_shapes)
    results = [leaf for leaf in shapes.leaves(module.result_shape) if leaf.dims]
    # A training step returns its weights, whose first dimension is no batch.
    if not results or (len(results) > 1 and all(leaf in arguments for leaf in results)):
        return None
    leading = results[0].dims[0]
    return leading if leading and any(len(leaf.dims) > 1 and leaf.dims[0] == leading for leaf in arguments) else None


def plan_of(module: Module, executable: Executable, platform: str, profile_on: Arguments | None) -> ExecutionPlan:
    """With `profile_on`, the module is run on those arguments and timed."""
    model = PlanModel(name=module.proto.name, platform=platform, batch_size=batch_size(module))
    if profile_on:
        model.run_seconds = min(_seconds(executable, profile_on) for _ in range(2))
    if program := executable.interpreted:
        graph, memory = of_interpreter.describe(program, profile_on)
    elif facts := executable.inspect():
        graph, memory = of_xla.describe(facts, executable.device)
    elif profile_on:
        return ExecutionPlan(Plan(schema_version=SCHEMA_VERSION, model=model))
    else:
        raise InputError(f"platform {platform} does not show what it runs; --profile still gives its times")
    model.memory.CopyFrom(memory)
    model.flops = sum(node.flops for _, node in walk(graph.nodes))
    if model.batch_size:
        model.memory_per_batch_element.CopyFrom(
            Memory(**{field.name: -(-size // model.batch_size) for field, size in memory.ListFields()})
        )
    return ExecutionPlan(Plan(schema_version=SCHEMA_VERSION, model=model, nodes=graph.nodes, edges=graph.edges))


def _seconds(executable: Executable, arguments: Arguments) -> float:
    started = time.perf_counter()
    executable.start(arguments)()
    return time.perf_counter() - started
