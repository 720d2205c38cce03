"""StableHLO, CHLO, MHLO and what jax.export serialises, to a Module. MLIR parses, and XLA converts nothing."""

import re
from typing import Any

from xla_runner import limits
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
    file = printable(re.sub(r"#\d+$", "", name or ""))
    program = Program(answer["program"], file)
    proto = translation.translate(program, answer["entry"])
    verification.check_structure(proto)
    if answer["placed"]:
        notes.append("the layouts and memory kinds that its arguments ask for are left out")
    module = Module(
        proto,
        name or proto.name,
        from_mlir=True,
        stablehlo=_located_in(file, answer["stablehlo"]),
        notes=tuple(notes),
        result_names=tuple(translation.result_names(program)),
        checks=tuple(checks.Check(**each) for each in answer["checks"]),
    )
    replicas, partitions = (program.attributes.get(f"mhlo.num_{name}") for name in ("replicas", "partitions"))
    if not all(count is None or (isinstance(count, int) and count > 0) for count in (replicas, partitions)):
        raise InputError("its number of replicas or partitions is not valid")
    module = normalising.with_device_counts(module, reading.replicas or replicas, reading.partitions or partitions)
    if module.replicas > 1 and module.partitions > 1:
        _order_groups(module)
    return module


def _located_in(file: str, text: bytes) -> bytes:
    """MLIR calls the text that it parsed "-". A compiler's messages and dumps should name the file."""
    escaped = re.sub(rb'[^ -~]|["\\]', lambda found: b"\\%02X" % ord(found[0]), file.encode())
    return text.replace(b'loc("-":', b'loc("%s":' % escaped) if file else text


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
    stated = {"replicas": reading.replicas, "partitions": reading.partitions}
    counts = {name: min(count, limits.MAX_DEVICES) for name, count in stated.items() if count}

    def request(**arguments: Any) -> dict[str, Any]:
        try:
            answer: dict[str, Any] = client.call(
                "mlir",
                "reading the MLIR",
                action="read",
                source=mlir,
                function=reading.function,
                counts=counts,
                **arguments,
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
