"""How much memory a lowered program needs."""

from collections import Counter

from xla_runner.interpreter.graph import Function, Memory, Var
from xla_runner.interpreter.program import Program
from xla_runner.literals import shapes


def of_program(program: Program) -> int:
    """The most bytes that one device holds at once, its arguments included."""
    module = program.module
    arguments, outputs = (
        sum(leaf.nbytes for leaf in shapes.leaves(each)) for each in (module.parameter_shapes, module.result_shape)
    )
    # `run` ends by copying each output that is an argument or a constant.
    return arguments + max(of_function(program.function)[0], outputs)


def of_function(function: Function) -> tuple[int, int]:
    """The most bytes that the function has allocated at once, and those that its results keep."""
    buffers: dict[Var, set[Var]] = {}
    last_use: dict[Var, int] = {}
    made: list[list[Var]] = []
    for position, node in enumerate(function.nodes):
        made.append([])
        last_use.update((buffer, position) for var in node.inputs for buffer in buffers.get(var, ()))
        taken = [node.reuses] if node.reuses else [node.inputs[at] for at in node.overwrites]
        for output, memory in zip(node.outputs, node.memory, strict=True):
            reused = next((var for var in taken if (var.shape, var.dtype) == (output.shape, output.dtype)), None)
            if reused:
                taken.remove(reused)
            if reused or memory in (Memory.VIEW, Memory.WHOLE):
                buffers[output] = buffers.get(reused or node.inputs[0], set())
            else:
                buffers[output], last_use[output] = {output}, position
                made[-1].append(output)
    kept = {buffer for var in function.results for buffer in buffers.get(var, ())}
    freed: Counter[int] = Counter()
    for buffer, position in last_use.items():
        freed[position] += buffer.nbytes * (buffer not in kept)
    live = peak = 0
    for position, node in enumerate(function.nodes):
        live += sum(var.nbytes for var in made[position])
        peak = max(peak, live + max((of_function(body)[0] for body in node.bodies), default=0))
        live -= freed[position]
    return peak, live
