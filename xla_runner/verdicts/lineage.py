"""What may have happened to each output on its way from the parameters, from what the ops declare."""

from collections.abc import Sequence

from xla_runner.hlo.dataflow import EITHER, Dataflow, Flow, terms_of
from xla_runner.hlo.module import Computation, Instruction, Module, by_id, shape_of
from xla_runner.interpreter.ops import manual
from xla_runner.interpreter.ops.custom_calls import attributes
from xla_runner.interpreter.ops.subcomputations import monoid_of, monoids_of
from xla_runner.literals import shapes
from xla_runner.literals.types import ElementType
from xla_runner.rounding import behaviour
from xla_runner.rounding.behaviour import INEXACT, NO_TRAITS, Accuracy, Trait

_SUMS = ("reduce", "reduce-window", "scatter")
_LONG_SUM = 1000
_IDENTITIES = {"add": 0, "multiply": 1, "xor": 0}
_REARRANGES = ("convert", "copy", "reshape", "reverse", "slice", "transpose")
_REINTERPRETS = ("bitcast", "bitcast-convert")


def of_outputs(module: Module) -> list[Trait]:
    """The traits of each leaf of the result."""
    graph, ops = Dataflow(module), _Ops(module)
    # Plain integers, since flags are slow to combine.
    own = [(flow, int(gained), int(kept)) for flow in graph.flows for gained, kept in [ops.traits(flow)]]
    traits = dict.fromkeys(graph.flows, 0)
    inexact, jumps = int(INEXACT), int(Trait.JUMPS)
    changed = True
    while changed:
        changed = False
        for flow, gained, kept in own:
            found = 0
            for source in (*flow.operands, *flow.controls):
                found |= traits[source]
            # A step in an exact value is exact too.
            found = (found & kept) | (gained if (found | gained) & inexact else gained & ~jumps)
            if found != traits[flow]:
                traits[flow] = found
                changed = bool(graph.conditions)
    return [Trait(traits[flow]) for flow in shapes.leaves(graph.result)]


class _Ops:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._of_computation: dict[int, Trait] = {}
        self._known: dict[tuple[object, ...], tuple[Trait, Trait]] = {}

    def traits(self, flow: Flow) -> tuple[Trait, Trait]:
        """Those that the op gives its result, and those that it hands on from its operands."""
        instruction, result = flow.instruction, flow.shape.type
        operands = [each.shape.type for each in flow.operands]
        key = flow.opcode, instruction.custom_call_target, result, *operands
        if key not in self._known:
            self._known[key] = _gained(flow.opcode, instruction, operands, result), _kept(flow.opcode, result)
        gained, kept = self._known[key]
        if _counts_exactly(flow):
            return NO_TRAITS, NO_TRAITS
        if flow.opcode in ("dot", "dot-general", "convolution") and result.is_inexact and terms_of(flow) >= _LONG_SUM:
            gained |= Trait.LONG_SUM
        if _is_unstable_top_k(flow):
            gained |= Trait.OPEN
        if flow.opcode == "custom-call" and result.is_inexact and manual.adds_shards(instruction):
            gained |= _gained("add", instruction, [result], result)
        if flow.opcode in (EITHER, "branch", "copy") or not instruction.called_computation_ids:
            return gained, kept
        for computation in self._module.called(instruction):
            gained |= self._inside(computation)
        if flow.opcode in _SUMS and Trait.ROUNDED in gained and result.bits <= 16:
            gained |= Trait.STALLS
        return gained | Trait.OPEN if self._is_open(flow) else gained, kept

    def _inside(self, computation: Computation) -> Trait:
        if computation.id not in self._of_computation:
            found, instructions = NO_TRAITS, by_id(computation)
            for each in computation.instructions:
                operands = [leaf.type for at in each.operand_ids for leaf in shapes.leaves(shape_of(instructions[at]))]
                for leaf in shapes.leaves(shape_of(each)) if each.opcode != "parameter" else ():
                    found |= _gained(each.opcode, each, operands, leaf.type)
                for callee in self._module.called(each):
                    found |= self._inside(callee)
            self._of_computation[computation.id] = found
        return self._of_computation[computation.id]

    def _is_open(self, flow: Flow) -> bool:
        instruction, [computation, *_] = flow.instruction, self._module.called(flow.instruction)
        if flow.opcode == "sort":
            return not instruction.is_stable
        if flow.opcode == "scatter":
            return not instruction.unique_indices and not monoid_of(computation, flow.shape.type)
        if flow.opcode in ("reduce", "reduce-window"):
            inits = flow.operands[len(flow.operands) // 2 :]
            opcodes = monoids_of(computation, [init.shape.type for init in inits])
            return opcodes is None or any(
                init.number != _IDENTITIES.get(opcode, init.number) for opcode, init in zip(opcodes, inits, strict=True)
            )
        return False


def _is_unstable_top_k(flow: Flow) -> bool:
    if flow.opcode == "custom-call" and flow.instruction.custom_call_target.endswith("TopK"):
        return not attributes(flow.instruction).get("is_stable", True)
    return flow.opcode == "topk" and not flow.instruction.is_stable


def _counts_exactly(flow: Flow) -> bool:
    """Whether it adds or subtracts whole constants, as a variance does with its degrees of freedom."""
    if flow.opcode not in ("add", "subtract") or flow.shape.type.kind != "float":
        return False
    numbers = [each.number for each in flow.operands]
    return all(each is not None and each.is_integer() and abs(each) * flow.shape.type.eps <= 1 for each in numbers)


def _kept(opcode: str, result: ElementType) -> Trait:
    kept = ~NO_TRAITS
    if opcode not in _REARRANGES:
        kept &= ~Trait.PERMUTED
    if not result.is_inexact and opcode in ("compare", "convert", "is-finite"):
        kept &= ~Trait.ANY_ZERO
    return kept


def _gained(opcode: str, instruction: Instruction, operands: Sequence[ElementType], result: ElementType) -> Trait:
    if opcode in ("parameter", EITHER, "branch"):
        return Trait.VARIES if opcode == "parameter" else NO_TRAITS
    floats = [each for each in operands if each.is_inexact]
    if opcode == "custom-call":
        declared = behaviour.of_custom_call(instruction.custom_call_target, result.kind == "complex")
    else:
        declared = behaviour.of_opcode(opcode, (floats or [result])[0])
    gained = declared.traits
    if opcode in ("sort", "topk"):
        gained |= Trait.PERMUTED
    if not result.is_integer:
        gained &= ~Trait.PERMUTED
    if not floats and not result.is_inexact:
        return gained
    if declared.accuracy >= Accuracy.EXACT:
        gained |= Trait.COMPUTED | Trait.ANY_ZERO if result.is_inexact else Trait.COMPUTED
    if declared.accuracy >= Accuracy.ROUNDED:
        gained |= Trait.ROUNDED
    if declared.accuracy >= Accuracy.APPROXIMATE:
        gained |= Trait.APPROXIMATED
    # XLA lets floating-point types mix in most ops, which then convert.
    sources = operands if opcode == "convert" else floats * (opcode not in _REINTERPRETS)
    if result.is_inexact and any(behaviour.loses_digits(each, result) for each in sources):
        gained |= Trait.NARROWED | Trait.COMPUTED
    if result.is_inexact and result.bits <= 16 and gained & INEXACT:
        gained |= Trait.COARSE
    quantises = result.is_inexact and result.bits < 16 and gained & INEXACT
    to_bits = floats and (opcode in _REINTERPRETS or opcode == "convert") and not result.is_inexact
    return gained | Trait.JUMPS if declared.jumps or quantises or to_bits else gained
