"""Each instruction of a module as a module of its own."""

from collections.abc import Iterator

from xla_runner.diagnosis import graphs
from xla_runner.diagnosis.graphs import PLUMBING, Graph, Node
from xla_runner.hlo.fingerprint import fingerprint
from xla_runner.hlo.module import Instruction, Module
from xla_runner.literals import shapes


def single_instructions(module: Module) -> Iterator[tuple[str, Module]]:
    """Control flow is entered and fusions are not. Of instructions that are alike, only the first comes."""
    nothing = [None] * module.devices
    seen: set[str] = set()

    def visit(graph: Graph) -> Iterator[tuple[str, Module]]:
        for node in graph.nodes():
            if node.opcode in ("while", "conditional", "call"):
                for called in node.called:
                    yield from visit(called)
            elif node.opcode not in (*PLUMBING, "constant"):
                operands = [
                    Node(Instruction(opcode="parameter", name="operand"), each.shape, values=nothing)
                    for each in node.operands
                ]
                alone = graphs.to_module(Graph(node.edited(operands=operands)), module)[0]
                if (key := fingerprint(alone)) not in seen:
                    seen.add(key)
                    yield node.proto.name, alone

    return visit(
        graphs.from_module(module, [shapes.map_tree(lambda _: None, module.parameter_shapes)] * module.devices)
    )
