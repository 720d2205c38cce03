"""A loaded module: the proto, and what the proto cannot hold."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from xla_runner.errors import InputError
from xla_runner.literals import shapes
from xla_runner.literals.records import Iteration
from xla_runner.literals.shapes import Shape
from xla_runner.proto.hlo_pb2 import HloComputationProto, HloInstructionProto, HloModuleProto
from xla_runner.worker.mlir_names import ELIDED as ELIDED
from xla_runner.worker.mlir_names import PYTHON_CALLBACK

if TYPE_CHECKING:
    from xla_runner.stablehlo.checks import Check

Instruction: TypeAlias = HloInstructionProto
Computation: TypeAlias = HloComputationProto

# In an op's name, what precedes a source line that has no other place.
SOURCE_MARK = " @source "
_SHARDING_TARGETS = ("Sharding", "SPMD", "xla.sdy.")


@dataclass(frozen=True, eq=False)
class Module:
    proto: HloModuleProto
    # What messages call it: a file's path, or the module's own name.
    name: str
    path: Path | None = None
    replicas: int = 1
    partitions: int = 1
    # A snapshot's arguments and result.
    literals: Iteration | None = None
    # It was read from StableHLO or another MLIR dialect.
    from_mlir: bool = False
    # The user's own StableHLO as text, changed only as running it needs. Back ends that take StableHLO get this.
    stablehlo: bytes | None = None
    # What the source calls each leaf of the result, such as result['loss']: "" for one without a name, () for all.
    result_names: tuple[str, ...] = ()
    # What one of StableHLO's own tests expects of the result.
    checks: "tuple[Check, ...]" = ()
    # What a report should say about how the module was read.
    notes: tuple[str, ...] = ()

    def replace(self, **changes: Any) -> "Module":
        if "proto" in changes:
            # An edited module is no longer the program that the user wrote.
            changes = {"stablehlo": None, "result_names": (), "checks": (), **changes}
        return dataclasses.replace(self, **changes)

    @cached_property
    def computations(self) -> dict[int, Computation]:
        return {computation.id: computation for computation in self.proto.computations}

    @cached_property
    def entry(self) -> Computation:
        return self.computations[self.proto.entry_computation_id]

    def instructions(self) -> Iterator[Instruction]:
        for computation in self.proto.computations:
            yield from computation.instructions

    def called(self, instruction: Instruction) -> list[Computation]:
        return [self.computations[number] for number in instruction.called_computation_ids]

    @cached_property
    def by_opcode(self) -> dict[str, list[Instruction]]:
        groups: dict[str, list[Instruction]] = {}
        for instruction in self.instructions():
            groups.setdefault(instruction.opcode, []).append(instruction)
        return groups

    def find(self, *opcodes: str) -> list[Instruction]:
        return [instruction for opcode in opcodes for instruction in self.by_opcode.get(opcode, ())]

    @cached_property
    def parameter_shapes(self) -> tuple[Shape, ...]:
        return tuple(map(shape_of, parameters(self.entry)))

    @cached_property
    def result_shape(self) -> Shape:
        return shape_of(root(self.entry))

    @property
    def signature(self) -> str:
        return f"{shapes.describe(self.parameter_shapes)} -> {shapes.describe(self.result_shape)}"

    @cached_property
    def elided(self) -> list[Instruction]:
        return [call for call in self.find("custom-call") if call.custom_call_target == ELIDED]

    def require_constants(self) -> None:
        if self.elided:
            raise InputError(
                f"constant {self.elided[0].name} is elided as {{...}}, so the program's own answer is "
                "unknown; dump it again with --xla_dump_large_constants"
            )

    def require_no_callbacks(self) -> None:
        """A compiled program would call into a Python function that does not exist, and crash."""
        for call in self.find("custom-call"):
            if PYTHON_CALLBACK.fullmatch(call.custom_call_target):
                place = source_line(self, call) or call.name
                raise InputError(f"{place}: it needs the result of a Python callback, which the module does not hold")

    @cached_property
    def is_optimized(self) -> bool:
        """Whether the compiler's passes have already run, so that layouts carry meaning."""
        return (
            bool(self.proto.schedule.sequences)
            or bool(self.find("bitcast"))
            or any(fusion.fusion_kind == "kCustom" for fusion in self.find("fusion"))
        )

    @cached_property
    def is_sharded(self) -> bool:
        """Whether the signature is of whole arrays, which the compiler has yet to partition."""
        if self.partitions == 1 or self.is_optimized or self.proto.HasField("spmd_output_sharding"):
            return False
        return any(
            each.HasField("sharding")
            or each.custom_call_target.startswith(_SHARDING_TARGETS)
            or "xla.sdy.sharding" in each.frontend_attributes.map
            for each in self.instructions()
        )

    @property
    def devices(self) -> int:
        return self.replicas * self.partitions


def shape_of(instruction: Instruction) -> Shape:
    return shapes.from_proto(instruction.shape)


def by_id(computation: Computation) -> dict[int, Instruction]:
    return {instruction.id: instruction for instruction in computation.instructions}


def root(computation: Computation) -> Instruction:
    return next(each for each in reversed(computation.instructions) if each.id == computation.root_id)


def parameters(computation: Computation) -> list[Instruction]:
    found = (instruction for instruction in computation.instructions if instruction.opcode == "parameter")
    return sorted(found, key=lambda parameter: parameter.parameter_number)


def source_line(module: Module, instruction: Instruction) -> str:
    """FILE:LINE in the user's program, or an empty string."""
    metadata, index = instruction.metadata, module.proto.stack_frame_index
    if metadata.source_file:
        return f"{metadata.source_file}:{metadata.source_line}"
    if metadata.stack_frame_id <= 0:
        return metadata.op_name.partition(SOURCE_MARK)[2]
    try:
        # These tables are numbered from 1.
        frame = index.stack_frames[metadata.stack_frame_id - 1]
        location = index.file_locations[frame.file_location_id - 1]
        return f"{index.file_names[location.file_name_id - 1]}:{location.line}"
    except IndexError:
        return ""
