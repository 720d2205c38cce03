"""Cutting a module into groups of instructions, so that layers that are alike give groups that are alike."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from xla_runner.hlo import groups
from xla_runner.hlo.module import ELIDED, Computation, Instruction, Module, by_id, root, shape_of
from xla_runner.literals import shapes

# These hold or name values, and are not counted as instructions.
PLUMBING = ("parameter", "constant", "tuple", "get-tuple-element")
CONTROL = ("call", "conditional", "while")
# Custom calls that hand on their operand.
ANNOTATIONS = (
    *("Sharding", "LayoutConstraint", "annotate_device_placement", "MoveToDevice", "MoveToHost"),
    *("xla.sdy.FuncResultSharding", "xla.sdy.PropagationBarrier"),
)
# Custom calls that mark the edge of a per-device region, and mean nothing alone.
_BORDERS = ("SPMDFullToShardShape", "SPMDShardToFullShape", "xla.sdy.")
# A group has one of these at most, with what leads to it and what follows from it.
_ANCHORS = ("cholesky", "convolution", "dot", "fft", "ragged-dot", "scaled-dot", "sort", "topk", "triangular-solve")
# These need devices, a library or a chance, which should not decide the fate of their neighbours.
_LONERS = (*groups.COLLECTIVES, "custom-call", "partition-id", "replica-id", "rng")
# These need a partner outside the module, or only order other instructions.
_NEVER_ALONE = ("after-all", "infeed", "opt-barrier", "outfeed", "recv", "recv-done", "send", "send-done")
# So cheap that each group that needs one gets its own copy, as in XLA's fusions.
_COPIED = ("broadcast", "convert", "pad", "reshape", "reverse", "slice", "transpose")
# Twice as many, if the further ones need no further input.
_MOST_MEMBERS = 48
# What follows an anchor by up to this many steps may be fused into it, and so stays with it rather than with the next.
_EPILOGUE = 12
# A call or a loop of up to this many instructions goes into a group whole.
_SMALL_CALLEE = 32
# A chain of up to this many instructions on constants alone is copied too.
_SMALL_CONSTANT = 16
# A loop runs whole only if its state has so few elements that many trips are cheap.
_SMALL_STATE = 1 << 14


def is_annotation(instruction: Instruction) -> bool:
    return instruction.custom_call_target in ANNOTATIONS and len(instruction.operand_ids) == 1


@dataclass(eq=False)
class Group:
    computation: Computation = field(default_factory=Computation)
    # Users come before their operands while it grows, and after them once it is complete.
    members: list[Instruction] = field(default_factory=list)
    inputs: list[Instruction] = field(default_factory=list)
    has_anchor: bool = False
    is_closed: bool = False

    @property
    def result(self) -> Instruction:
        return self.members[-1]


class _Nature(NamedTuple):
    """Of an instruction that looks for a group."""

    is_copied: bool
    # It is an anchor, or follows one closely.
    needs_an_anchor: bool
    # Its first user's group does not have its operands yet.
    adds_an_input: bool


class Cutter:
    def __init__(self, module: Module) -> None:
        self._module = module
        # By computation: its instructions with those of its callees, and whether all may be in any group.
        self._sizes: dict[int, int] = {}
        self._is_plain: dict[int, bool] = {}
        for computation in module.proto.computations:
            callees = [number for each in computation.instructions for number in each.called_computation_ids]
            self._sizes[computation.id] = len(computation.instructions) + sum(map(self._sizes.__getitem__, callees))
            self._is_plain[computation.id] = all(map(self._is_plain.__getitem__, callees)) and not any(
                each.opcode in ("while", *_NEVER_ALONE) or self._is_loner(each) for each in computation.instructions
            )

    def groups(self) -> Iterator[Group]:
        """Those of the entry, of the loops, calls and branches that it reaches, and of what nothing calls."""
        called = {number for each in self._module.instructions() for number in each.called_computation_ids}
        entered = self._module.computations.keys() - called
        # Callers come after their callees.
        for computation in reversed(self._module.proto.computations):
            if computation.id not in entered:
                continue
            yield from self._groups_of(computation)
            for each in computation.instructions:
                if each.opcode in CONTROL and (each.opcode != "call" or not self._fits_whole(each)):
                    entered.update(each.called_computation_ids)

    @staticmethod
    def _is_loner(instruction: Instruction) -> bool:
        opcode = instruction.opcode
        return (opcode in _LONERS or opcode.endswith(("-start", "-update", "-done"))) and not is_annotation(instruction)

    def _fits_whole(self, control: Instruction) -> bool:
        callees = control.called_computation_ids
        if sum(map(self._sizes.__getitem__, callees)) > _SMALL_CALLEE or not all(map(self._is_plain.get, callees)):
            return False
        return control.opcode != "while" or self._is_a_short_count(control)

    def _is_a_short_count(self, loop: Instruction) -> bool:
        """Whether a constant limits it. On made-up values another loop may never end."""
        condition = self._module.called(loop)[1]
        compared = [by_id(condition)[number].opcode for number in root(condition).operand_ids]
        state = sum(leaf.size for leaf in shapes.leaves(shape_of(loop)))
        return not self._module.is_optimized and "constant" in compared and state <= _SMALL_STATE

    def _stays_outside(self, instruction: Instruction) -> bool:
        target = instruction.custom_call_target
        if instruction.opcode in CONTROL:
            return not self._fits_whole(instruction)
        is_border = target == ELIDED or (target.startswith(_BORDERS) and not is_annotation(instruction))
        return is_border or instruction.opcode in ("parameter", *_NEVER_ALONE)

    def _copied(self, computation: Computation) -> set[int]:
        """The instructions that every group that needs them gets."""
        on_constants: dict[int, int] = {}
        copied = set()
        for each in computation.instructions:
            if self._module.is_optimized:
                is_copied = each.opcode == "constant"
            elif each.opcode in ("tuple", *_ANCHORS, *CONTROL) or self._is_loner(each) or self._stays_outside(each):
                is_copied = False
            else:
                size = 1 + sum(on_constants.get(number, _SMALL_CONSTANT) for number in each.operand_ids)
                if size <= _SMALL_CONSTANT:
                    on_constants[each.id] = size
                is_copied = size <= _SMALL_CONSTANT or each.opcode in _COPIED or is_annotation(each)
            if is_copied:
                copied.add(each.id)
        return copied

    def _groups_of(self, computation: Computation) -> Iterator[Group]:
        """From the root backwards, an instruction joins the group that has all its users, or else starts one."""
        copied, epilogues, made = self._copied(computation), _epilogues(computation), []
        # None stands for a user outside any group.
        wanted_by: defaultdict[int, dict[Group | None, None]] = defaultdict(dict, {computation.root_id: {None: None}})
        # An element of a tuple is in a group only if the tuple is.
        elements: defaultdict[int, list[tuple[Instruction, list[Group | None]]]] = defaultdict(list)
        for each in reversed(computation.instructions):
            users = list(wanted_by.pop(each.id, {None: None}))
            if each.opcode == "get-tuple-element":
                elements[each.operand_ids[0]] += [(each, users), *elements.pop(each.id, [])]
                wanted_by[each.operand_ids[0]].update(dict.fromkeys(users))
                continue
            adds_an_input = any(
                number not in copied and users[0] not in wanted_by[number] for number in each.operand_ids
            )
            homes = self._homes(each, users, _Nature(each.id in copied, each.id in epilogues, adds_an_input))
            for home in filter(None, homes):
                if not home.members:
                    made.append(home)
                home.members += [element for element, needing in elements[each.id] if home in needing]
                home.members.append(each)
                home.has_anchor |= each.opcode in (*_ANCHORS, "while")
            for number in each.operand_ids:
                wanted_by[number].update(dict.fromkeys(homes))
        return _completed(computation, made)

    def _homes(self, instruction: Instruction, users: list[Group | None], nature: _Nature) -> list[Group | None]:
        opcode, user = instruction.opcode, users[0] if len(users) == 1 else None
        if self._stays_outside(instruction):
            return [None]
        if user and opcode.endswith(("-start", "-update")):
            return [user]
        is_loner = self._module.is_optimized or self._is_loner(instruction)
        if nature.is_copied:
            homes = [each for each in users if each and (opcode == "constant" or not each.is_closed)]
            needs_its_own = len(homes) < len(users) and opcode != "constant"
            return [*homes, *([Group()] if needs_its_own else [])]
        is_full = user and len(user.members) >= _MOST_MEMBERS * (1 if nature.adds_an_input else 2)
        has_room = user and not is_full and not (nature.needs_an_anchor and user.has_anchor)
        if user and not user.is_closed and not is_loner and (has_room or opcode == "tuple"):
            return [user]
        return [None] if opcode == "tuple" else [Group(is_closed=is_loner)]


def _epilogues(computation: Computation) -> set[int]:
    """The anchors, and what follows them closely."""
    steps: dict[int, int] = {}
    for each in computation.instructions:
        nearest = min((steps[number] + 1 for number in each.operand_ids if number in steps), default=_EPILOGUE + 1)
        if each.opcode in (*_ANCHORS, "while"):
            steps[each.id] = 0
        elif nearest <= _EPILOGUE:
            steps[each.id] = nearest
    return set(steps)


def _completed(computation: Computation, made: list[Group]) -> Iterator[Group]:
    instructions = by_id(computation)
    for group in reversed(made):
        if not any(leaf.size for leaf in shapes.leaves(shape_of(group.members[0]))):
            continue
        group.computation = computation
        group.members = _operands_first(group.members[0], {each.id: each for each in group.members})
        inside = {each.id for each in group.members}
        outside = (number for each in group.members for number in each.operand_ids if number not in inside)
        group.inputs = [instructions[number] for number in dict.fromkeys(outside)]
        yield group


def _operands_first(result: Instruction, members: dict[int, Instruction]) -> list[Instruction]:
    """An order that follows from the graph alone, and not from where its neighbours stand in the text."""
    order: list[Instruction] = []

    def visit(instruction: Instruction) -> None:
        for number in instruction.operand_ids:
            if number in members:
                visit(members.pop(number))
        order.append(instruction)

    visit(members.pop(result.id))
    return order
