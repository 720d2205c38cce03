"""The plan of an XLA executable, from its optimised and scheduled module."""

import re
from collections import Counter
from typing import Any

from xla_runner.hlo import normalising
from xla_runner.hlo.module import Computation, Instruction, Module, by_id, shape_of
from xla_runner.literals import shapes
from xla_runner.plans import describing
from xla_runner.plans.describing import Describer
from xla_runner.proto.hlo_pb2 import HloModuleProto
from xla_runner.proto.plan_pb2 import Memory, PlanGraph, PlanNode

_NESTING = ("while", "conditional", "call")
_NO_WORK = ("parameter", "constant", "tuple", "get-tuple-element", "bitcast")


def describe(facts: dict[str, Any], device: str) -> tuple[PlanGraph, Memory]:
    proto = HloModuleProto.FromString(facts.pop("module"))
    normalising.normalise(proto)
    module = Module(proto, proto.name)
    return _Planner(module, device).graph(module.entry), Memory(**facts)


class _Planner:
    def __init__(self, module: Module, device: str) -> None:
        self._module, self._device, self._describer = module, device, Describer(module)

    def graph(self, computation: Computation) -> PlanGraph:
        instructions, sequences = by_id(computation), self._module.proto.schedule.sequences
        order = [
            instructions[at]
            for at in (sequences[computation.id].instruction_ids if computation.id in sequences else instructions)
        ]
        flows = [
            (
                operand.name,
                each.name,
                self._describer.tensor(".".join([operand.name, *map(str, path)]), leaf, operand, position),
            )
            for each in order
            for operand in (instructions[at] for at in each.operand_ids)
            for position, (path, leaf) in enumerate(shapes.leaf_paths(shape_of(operand)))
            if each.opcode != "get-tuple-element" or path[0] == each.tuple_index
        ]
        nodes = [self._node(each, [instructions[at] for at in each.operand_ids]) for each in order]
        return PlanGraph(name=computation.name, nodes=nodes, edges=describing.edges(flows))

    def _node(self, instruction: Instruction, operands: list[Instruction]) -> PlanNode:
        opcode, called = instruction.opcode, self._module.called(instruction)
        touched = (
            [] if opcode in (*_NO_WORK, *_NESTING) else shapes.leaves(tuple(map(shape_of, [instruction, *operands])))
        )
        node = self._describer.node(
            instruction,
            id=instruction.name,
            runs_on=self._device,
            kernel=_kernel(instruction),
            shape=shapes.describe(shape_of(instruction)),
            flops=self._describer.flops(instruction),
            bytes=sum(leaf.nbytes for leaf in touched),
            graphs=[self.graph(each) for each in called if opcode in _NESTING],
        )
        if opcode == "fusion":
            counts = Counter(each.opcode for each in called[0].instructions if each.opcode not in _NO_WORK)
            node.settings["fused"] = ", ".join(
                name + f" x{count}" * (count > 1) for name, count in sorted(counts.items())
            )
        return node


def _kernel(instruction: Instruction) -> str:
    if instruction.opcode == "fusion":
        library = re.search(rb'kind"?\s*:\s*"([^"]+)"', instruction.backend_config)
        return f"{instruction.fusion_kind} fusion" + (f" ({library[1].decode(errors='replace')})" if library else "")
    return instruction.custom_call_target or ("" if instruction.opcode in _NO_WORK else instruction.opcode)
