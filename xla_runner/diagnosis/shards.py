"""The partitioner's change, cut down to the first instruction whose shards go wrong."""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any

from xla_runner.checking.options import Options
from xla_runner.checking.signatures import Correspondence
from xla_runner.diagnosis import cuts
from xla_runner.diagnosis.cuts import Cut
from xla_runner.errors import RunnerError
from xla_runner.hlo import cutting, editing, sharding
from xla_runner.hlo.module import Instruction, Module, by_id, parameters, root, shape_of
from xla_runner.interpreter import devices
from xla_runner.interpreter.program import Program
from xla_runner.literals import shapes
from xla_runner.literals.shapes import ArrayShape, Value
from xla_runner.literals.types import TOKEN
from xla_runner.platforms.base import Arguments
from xla_runner.rounding.precision import Hardware

_MOST_BYTES = 1 << 30
_MOST_TRIED = 8
# Shards count as the same value within this many epsilons. Each cut is then judged, so this only steers.
_CLOSE_EPSILONS, _CLOSE_AT_MOST = 256, 0.05
_FIXED = ("constant", "iota")


def narrowest(whole: Cut, options: Options, hardware: Hardware) -> Cut:
    """`whole` itself, unless a part of it shows the difference too."""
    before, after, arguments = whole.before, whole.after, whole.outcome.arguments
    size = sum(
        leaf.nbytes for module in (before, after) for each in _arrays(module) for leaf in shapes.leaves(shape_of(each))
    )
    if not before.is_sharded or after.is_sharded or size * after.devices > _MOST_BYTES:
        return whole
    wholes = _entry_values(before, arguments, options.timeout)
    shards = _entry_values(after, Correspondence(after, before).arguments(arguments), options.timeout)
    twins, suspects = _matched(before, after, wholes, shards)
    for earlier, later in islice(suspects, _MOST_TRIED):
        try:
            pieces, given = _pieces(before, after, earlier, later, twins)
            values = [
                [wholes[each.id].get(device, wholes[each.id][0]) for each in given] for device in range(before.devices)
            ]
            if (cut := cuts.compared(*pieces, values, options, hardware)).differs:
                return cut
        except RunnerError:
            continue
    return whole


def _arrays(module: Module) -> list[Instruction]:
    shaped = ((each, shape_of(each)) for each in module.entry.instructions)
    return [each for each, shape in shaped if isinstance(shape, ArrayShape) and shape.type is not TOKEN]


def _entry_values(module: Module, arguments: Arguments, timeout: float) -> dict[int, dict[int, Any]]:
    """By instruction and device."""
    values: dict[str, dict[int, Any]] = {each.name: {} for each in _arrays(module)}

    def observe(instruction: Instruction, value: Any) -> None:
        if instruction.name in values:
            values[instruction.name][devices.current().number] = value.copy()

    Program(module, observer=observe).run(arguments, timeout)
    return {each.id: values[each.name] for each in _arrays(module)}


def _matched(
    before: Module, after: Module, wholes: dict[int, dict[int, Any]], shards: dict[int, dict[int, Any]]
) -> tuple[dict[int, Instruction], list[tuple[Instruction, Instruction]]]:
    """For instructions of `after`, the one whose shards they hold; and pairs that should be such, and are not."""
    pairs = zip(parameters(after.entry), parameters(before.entry), strict=False)
    twins = {own.id: whole for own, whole in pairs if whole.id in wholes}
    by_kind: dict[tuple[Any, ...], list[Instruction]] = {}
    for each in _arrays(after):
        if each.opcode not in ("parameter", *_FIXED):
            by_kind.setdefault((each.metadata.op_name, shapes.row_major(shape_of(each))), []).append(each)
    outputs = {whole.id: own for whole, own in zip(_outputs(before), _outputs(after), strict=False)}
    suspects = []
    for each in (each for each in _arrays(before) if each.opcode not in ("parameter", *_FIXED)):
        value = wholes[each.id]
        tiling = sharding.from_gspmd(each.sharding, value[0].ndim)
        wanted = tuple(tiling.shard(value.get(at, value[0]), at % after.partitions) for at in range(after.devices))
        alike = by_kind.get((each.metadata.op_name, shapes.shape_of(wanted[0])), [])
        equal = [own for own in alike if _is_close(wanted, tuple(shards[own.id][at] for at in range(after.devices)))]
        for own in equal:
            twins.setdefault(own.id, each)
        # The partitioner gives all that it makes of an instruction that instruction's metadata.
        last = outputs.get(each.id) or (alike[-1] if alike and each.metadata.op_name else None)
        if last and last not in equal:
            suspects.append((each, last))
    return twins, suspects


def _outputs(module: Module) -> list[Instruction]:
    result = root(module.entry)
    return list(map(by_id(module.entry).__getitem__, result.operand_ids)) if result.opcode == "tuple" else [result]


def _is_close(first: tuple[Value, ...], second: tuple[Value, ...]) -> bool:
    element = shapes.leaves(shapes.shape_of(first))[0].type
    allowed = min(_CLOSE_EPSILONS * element.eps, _CLOSE_AT_MOST) if element.is_inexact else 0
    return cuts.distance(first, second) <= allowed


def _behind(module: Module, end: Instruction, border: Collection[int]) -> Iterator[Instruction]:
    """From `end` back to the border, which is included."""
    needed = {end.id}
    for each in reversed(module.entry.instructions):
        if each.id in needed:
            needed.update(() if each.id in border else each.operand_ids)
            yield each


def _pieces(
    before: Module, after: Module, earlier: Instruction, later: Instruction, twins: dict[int, Instruction]
) -> tuple[tuple[Module, Module], Sequence[Instruction]]:
    """Two modules, and the instructions of `before` whose values they take."""
    upstream = {each.id for each in _behind(before, earlier, ())} - {earlier.id}
    usable = {own: twin for own, twin in twins.items() if twin.id in upstream and own != later.id}
    of_after = list(_behind(after, later, usable))[::-1]
    stand_ins = {usable[each.id].id: each for each in of_after if each.id in usable}
    of_before = list(_behind(before, earlier, stand_ins))[::-1]
    for each in of_before:
        if each.opcode == "parameter" and each.id in upstream:
            stand_ins.setdefault(each.id, parameters(after.entry)[each.parameter_number])
    given = [by_id(before.entry)[number] for number in stand_ins]
    members = (
        [each for each in of_before if each.id not in stand_ins],
        [each for each in of_after if each.id not in usable],
    )
    taken = {each.id for each in stand_ins.values()}
    if any(each.id not in taken for each in of_after if each.id in usable or each.opcode == "parameter"):
        raise RunnerError("the two sides do not read the same values")
    whole = cutting.cut(before, before.entry, given, members[0], [earlier])
    own = cutting.cut(after, after.entry, list(stand_ins.values()), members[1], [later])
    annotated = by_id(before.entry)
    for each in editing.entry_of(whole.proto).instructions:
        each.sharding.CopyFrom(annotated[each.id].sharding)
    own.proto.spmd_output_sharding.CopyFrom(earlier.sharding)
    own.proto.spmd_parameters_shardings.extend(each.sharding for each in given)
    return (whole, own), given
