"""The steps of one compilation, in order, each with the module that it left and with who answers for it."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from xla_runner import files
from xla_runner.hlo import debug_options, dumps
from xla_runner.hlo.dumps import Compilation, PassDump, Role
from xla_runner.hlo.module import Module
from xla_runner.rounding.precision import Hardware

CONVERSION = "the conversion from StableHLO"
TRIP = "the conversion to StableHLO and back"
_START, _END = "pipeline-start", "pipeline-end"
_REFUSED_BY_THE_VERIFIER = re.compile(r"Failed after (\S+)")


class Stage(NamedTuple):
    # A pass's name, or else words for what happened since the stage before.
    step: str
    path: Path
    is_one_step: bool = True

    @property
    def is_a_pass(self) -> bool:
        return self.is_one_step and not self.is_conversion

    @property
    def is_conversion(self) -> bool:
        return self.step in (CONVERSION, TRIP)


def compilations_in(folder: Path) -> list[Compilation]:
    found, _ = dumps.read(path for path in files.walk(folder) if not path.name.startswith("."))
    return [each for each in found if each.holds_a_module]


def main_compilation(folder: Path) -> Compilation | None:
    """Of a folder that one compilation wrote. Those that XLA makes on the way, to tune kernels, have later numbers."""
    return min(compilations_in(folder), key=lambda each: each.stem, default=None)


def arrival(compilation: Compilation, module: Module) -> list[Stage]:
    """What XLA's compiler was given for `module`, if it got that far."""
    path = compilation.best(Role.BEFORE)
    return [Stage(CONVERSION if module.stablehlo else TRIP, path)] if path else []


def after_arrival(compilation: Compilation) -> list[Stage]:
    written, is_filtered = compilation.passes, _is_filtered(compilation)
    stages = []
    for position, dump in enumerate(written):
        previous = written[position - 1] if position else None
        is_next_in_line = previous is not None and (previous.pipeline, previous.before) == (dump.pipeline, dump.after)
        is_next_written = dump.step == (previous.step + 1 if previous else 0)
        if not is_next_in_line and (is_filtered or not is_next_written):
            last_step = f"pipeline {dump.pipeline}" if dump.after == _START else dump.after
            stages.append(Stage(f"the passes up to {last_step}, which were not all dumped", dump.path, False))
        elif dump.after != _START:
            stages.append(Stage(dump.after, dump.path))
        elif enclosing := _enclosing_pass(written, position):
            stages.append(Stage(enclosing, dump.path))
        else:
            stages.append(Stage(f"the steps before pipeline {dump.pipeline}", dump.path, False))
    if last := compilation.best(Role.AFTER):
        stages.append(Stage("the steps after the last pass that was dumped", last, False))
    return stages


def changing_passes(compilation: Compilation) -> list[str]:
    names, earlier = [], b""
    for dump in compilation.passes:
        digest = hashlib.sha256(files.read(dump.path)).digest()
        if digest != earlier:
            names.append(dump.after)
        earlier = digest
    return list(dict.fromkeys(names))


def failed_pass(compilation: Compilation, error: str) -> str:
    """Of a compilation that was dumped after every pass: the one that made an invalid module, or that did not end."""
    if not compilation.passes:
        return ""
    last = compilation.passes[-1]
    refused = _REFUSED_BY_THE_VERIFIER.search(error)
    name = refused[1] if refused else last.before or last.after
    return "" if name in (_START, _END) else name


def hardware_of(compilation: Compilation) -> Hardware:
    names = [path.name for path in compilation.every(Role.AFTER)]
    if compilation.every(Role.TARGET) or any("gpu_after_optimizations" in name for name in names):
        return Hardware.GPU
    return Hardware.TPU if any("tpu_after_optimizations" in name for name in names) else Hardware.CPU


def _is_filtered(compilation: Compilation) -> bool:
    path = compilation.best(Role.FLAGS)
    flags = debug_options.as_flags(debug_options.entries(files.as_text(files.read(path)))) if path else {}
    return any(flags.get(name, ".*") != ".*" for name in ("xla_dump_hlo_pass_re", "xla_dump_hlo_pipeline_re"))


def _enclosing_pass(written: Sequence[PassDump], start: int) -> str:
    """The pass that runs a pipeline of its own when its work is done, as the partitioner does to clean up."""
    own = written[start].pipeline
    if any(own in (each.after, each.before) for each in written):
        return ""
    inner = set()
    for dump in written[start:]:
        if dump.after == _START:
            inner.add(dump.pipeline)
        elif dump.pipeline not in inner:
            return "" if dump.after in inner or not dump.before else dump.after
    return ""
