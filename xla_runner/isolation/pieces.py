"""The distinct pieces of a module, and which of its instructions each one stands for."""

import fnmatch
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from xla_runner.errors import InputError
from xla_runner.hlo import cutting
from xla_runner.hlo.module import ELIDED, Computation, Instruction, Module, source_line
from xla_runner.isolation.grouping import PLUMBING, Cutter, Group

# Two instructions that differ only in these do the same.
_INCIDENTAL = (
    *("name", "id", "operand_ids", "called_computation_ids", "control_predecessor_ids", "metadata"),
    *("channel_id", "frontend_attributes", "original_value", "sharding", "statistics_viz"),
)


@dataclass(eq=False)
class Piece:
    module: Module
    # The first is the one that is cut out.
    occurrences: list[Group] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.occurrences[0].result.name

    def _counted(self, group: Group) -> list[Instruction]:
        inside = (each for callee in cutting.callees(self.module, group.members) for each in callee.instructions)
        return [each for each in (*group.members, *inside) if _counts(each)]

    @cached_property
    def instructions(self) -> list[Instruction]:
        return self._counted(self.occurrences[0])

    @property
    def stands_for(self) -> set[str]:
        return {each.name for group in self.occurrences for each in self._counted(group)}

    @property
    def source(self) -> str:
        return next(filter(None, (source_line(self.module, each) for each in reversed(self.instructions))), "")

    def cut(self) -> Module:
        group = self.occurrences[0]
        return cutting.cut(self.module, group.computation, group.inputs, group.members, [group.result])


def _counts(instruction: Instruction) -> bool:
    return instruction.opcode not in PLUMBING and instruction.custom_call_target != ELIDED


def count_instructions(module: Module) -> int:
    return sum(map(_counts, module.instructions()))


def count_checked(module: Module, in_pieces: set[str]) -> int:
    """A call is nothing but its callee, so it is checked when all of that is. A loop or a branch also chooses."""
    checked = 0
    complete: set[int] = set()
    # Callees come first.
    for computation in module.proto.computations:
        are_checked = [
            each.name in in_pieces or (each.opcode == "call" and complete.issuperset(each.called_computation_ids))
            for each in filter(_counts, computation.instructions)
        ]
        checked += sum(are_checked)
        if all(are_checked):
            complete.add(computation.id)
    return checked


class _Likeness:
    """Hashes that hold within one module. They take a tenth of the time of a fingerprint, which must hold anywhere."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._of_computations: dict[int, bytes] = {}

    def of(self, inputs: Sequence[Instruction], members: Iterable[Instruction]) -> bytes:
        positions = {each.id: position for position, each in enumerate(inputs)}
        digest = hashlib.sha256(repr([each.shape.SerializeToString() for each in inputs]).encode())
        bare = Instruction()
        for each in members:
            bare.CopyFrom(each)
            for name in _INCIDENTAL:
                bare.ClearField(name)
            operands = [positions[number] for number in each.operand_ids]
            callees = list(map(self._of_computation, self._module.called(each)))
            digest.update(repr((bare.ByteSize(), operands, callees)).encode())
            digest.update(bare.SerializeToString(deterministic=True))
            positions[each.id] = len(positions)
        return digest.digest()

    def _of_computation(self, computation: Computation) -> bytes:
        if computation.id not in self._of_computations:
            root_position = [each.id for each in computation.instructions].index(computation.root_id)
            self._of_computations[computation.id] = self.of([], computation.instructions) + b"%d" % root_position
        return self._of_computations[computation.id]


def of_module(module: Module) -> list[Piece]:
    likeness = _Likeness(module)
    distinct: dict[bytes, Piece] = {}
    for group in Cutter(module).groups():
        distinct.setdefault(likeness.of(group.inputs, group.members), Piece(module)).occurrences.append(group)
    return list(distinct.values())


def chosen(pieces: Sequence[Piece], patterns: Sequence[str]) -> list[Piece]:
    """A piece's own name picks only it. Any other pattern picks by opcode, or by any of its instructions' names."""
    if not patterns:
        return list(pieces)
    own_names = {piece.name for piece in pieces}
    opcodes = {each.opcode for piece in pieces for each in piece.instructions}

    def matches(piece: Piece, pattern: str) -> bool:
        if pattern in opcodes:
            return any(each.opcode == pattern for each in piece.instructions)
        if pattern in own_names:
            return piece.name == pattern
        words = [
            *piece.stands_for,
            *(word for each in piece.instructions for word in (each.opcode, each.custom_call_target)),
        ]
        return any(pattern in word or fnmatch.fnmatchcase(word, pattern) for word in words)

    found = [piece for piece in pieces if any(matches(piece, pattern.removeprefix("%")) for pattern in patterns)]
    if not found:
        raise InputError(f"no piece matches {' or '.join(patterns)}, so nothing would be checked")
    return found
