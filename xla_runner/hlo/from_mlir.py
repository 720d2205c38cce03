"""StableHLO, CHLO, MHLO and what jax.export serialises, to a Module. MLIR parses, and XLA converts nothing."""

import re
from typing import Any

from xla_runner.errors import InputError, RunnerError, printable
from xla_runner.hlo import groups, normalising, verification
from xla_runner.hlo.module import Module
from xla_runner.hlo.reading import Reading
from xla_runner.stablehlo import binding, checks, export, translation
from xla_runner.stablehlo.export import Export
from xla_runner.stablehlo.program import Program
from xla_runner.worker import client
from xla_runner.worker.mlir_names import BYTECODE

_IN_THE_TEXT = re.compile(r'"?-"?:(\d+):(\d+)\)?: (?:error: )?(.*)')
_LONGEST_CAUSE = 600


def load(source: str | memoryview, reading: Reading, name: str | None) -> Module:
    """`source` is text, bytecode or an export. `name` is that of its file."""
    exported = None
    if isinstance(source, str):
        mlir = checks.in_generic_form(source).encode()
    elif source[: len(BYTECODE)] == BYTECODE:
        mlir = bytes(source)
    else:
        exported = export.read(source)
        mlir = exported.mlir
    answer, notes = _read(mlir, reading, exported if reading.function in (None, "main") else None)
    program = Program(answer["program"], printable(re.sub(r"#\d+$", "", name or "")))
    proto = translation.translate(program, answer["entry"])
    verification.check_structure(proto)
    if answer["placed"]:
        notes.append("the layouts and memory kinds that its arguments ask for are left out")
    module = Module(
        proto,
        name or proto.name,
        from_mlir=True,
        stablehlo=answer["stablehlo"],
        notes=tuple(notes),
        result_names=tuple(translation.result_names(program)),
        checks=tuple(checks.Check(**each) for each in answer["checks"]),
    )
    replicas, partitions = (program.attributes.get(f"mhlo.num_{name}") for name in ("replicas", "partitions"))
    module = normalising.with_device_counts(module, reading.replicas or replicas, reading.partitions or partitions)
    if module.replicas > 1 and module.partitions > 1:
        _order_groups(module)
    return module


def _order_groups(module: Module) -> None:
    """A group that spans the partitions lists them one after another in StableHLO, and its replicas so in HLO."""
    for each in module.find("all-gather", "reduce-scatter"):
        if each.channel_id and not each.use_global_device_ids:
            listed, partitions = groups.listed_groups(each) or [list(range(module.replicas))], range(module.partitions)
            each.ClearField("replica_groups")
            each.ClearField("replica_group_list")
            each.use_global_device_ids = True
            for group in listed:
                devices = [replica * module.partitions + partition for partition in partitions for replica in group]
                each.replica_groups.add(replica_ids=devices)


def _read(mlir: bytes, reading: Reading, exported: Export | None) -> tuple[dict[str, Any], list[str]]:
    def request(**arguments: Any) -> dict[str, Any]:
        try:
            answer: dict[str, Any] = client.call(
                "mlir", "reading the MLIR", action="read", source=mlir, function=reading.function, **arguments
            )
        except RunnerError as error:
            if type(error) is not RunnerError or "its private API" in str(error):
                raise
            found = _IN_THE_TEXT.search(str(error))
            cause = f"line {found[1]}, column {found[2]}: {found[3]}" if found else str(error)
            raise InputError(cause[:_LONGEST_CAUSE]) from None
        return answer

    drops_arguments = exported is not None and len(exported.kept) < len(exported.arguments)
    answer = request(binding=None, asks_first=drops_arguments or any(map(str.isdecimal, reading.dims)))
    if "signature" not in answer:
        return answer, binding.platform_notes(exported, reading.platform) if exported else []
    bound = binding.bind(
        answer["signature"], answer["assertions"], exported, reading.platform, reading.dims, reading.given
    )
    return request(binding={"constants": bound.constants, "parameters": bound.parameters}), bound.notes
