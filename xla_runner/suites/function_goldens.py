"""The golden of a JAX function. The function as it is now runs on the stored arguments, against the stored answer."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from xla_runner import files
from xla_runner.api import functions, jax_internals, tracing
from xla_runner.checking import overwriting
from xla_runner.checking.check import run_check
from xla_runner.checking.options import Options
from xla_runner.checking.overwriting import Kind
from xla_runner.errors import InputError, RunnerError, printable
from xla_runner.hlo import finding, saving
from xla_runner.hlo.module import Module
from xla_runner.literals import formats, shapes, types
from xla_runner.literals.formats import LiteralFile
from xla_runner.literals.records import Literal
from xla_runner.literals.shapes import Value
from xla_runner.proto.report_pb2 import Report
from xla_runner.suites import goldens, manifest
from xla_runner.suites.goldens import Golden
from xla_runner.verdicts.verdict import Verdict

# Arguments count as the same while they share this part of their significant bits.
_SHARED_BITS = 0.75


class FunctionGolden:
    def __init__(self, path: Path, function: Any, values: Sequence[Any], options: Mapping[str, Any]) -> None:
        self._golden, self._options = Golden(path), Options(**options)
        self._traced = tracing.trace(function, values, options.get("platform"))
        self._given = options

    @cached_property
    def _subject(self) -> functions.Subject:
        return functions.prepared(self._traced, self._given)

    def _failure(self, verdict: Verdict, status: str, reason: str) -> Report:
        name = printable(self._golden.module)
        return Report(
            module=name, platform=self._options.platform, verdict=verdict, status=status, reason=printable(reason)
        )

    def check(self) -> Report:
        try:
            return self._replay()
        except RunnerError as error:
            return self._failure(Verdict.ERROR, error.status, str(error))

    def _replay(self) -> Report:
        record = self._golden.record
        if not record.exists():
            return self._failure(Verdict.ERROR, "missing golden", f"there is no {record}; make it with --xla-update")
        module, settled = self._subject
        stored, about = LiteralFile(record), manifest.read(self._golden.manifest)
        if about and len(stored) < (about.iterations or 0):
            reason = f"{record} holds {len(stored)} of the {about.iterations} iterations that were recorded"
            return self._failure(Verdict.MISMATCH, "changed answer", reason)
        options = replace(Options(**settled), arguments={}, iterations=None, edge_cases=False)
        held = [each.value for each in stored[0].arguments]
        if self._are_the_arguments(held, module):
            return run_check(module, replace(options, inputs=record), replaying=True)
        if (arguments := self._from_all_arrays(held)) is None:
            reason = f"{record} holds other arguments; if that is meant, use --xla-update"
            return self._failure(Verdict.MISMATCH, "changed arguments", reason)
        return _replay_as(module, options, stored, arguments)

    def _are_the_arguments(self, held: Sequence[Value], module: Module) -> bool:
        given = self._traced.values
        if not shapes.fits(tuple(held), module.parameter_shapes):
            return False
        pairs = zip(given, held[self._traced.description.tokens :], strict=False)
        return all(now is None or _nearly_equal(now, then) for now, then in pairs)

    def _from_all_arrays(self, held: Sequence[Value]) -> list[Value] | None:
        """The first release stored every array among the arguments, used or not, and none of Python's numbers."""
        arguments = list(self._traced.values)
        if len(held) != len(self._traced.arrays):
            return None
        for (_, position), then in zip(self._traced.arrays, held, strict=True):
            if position is not None:
                if arguments[position] is None or not _nearly_equal(arguments[position], then):
                    return None
                arguments[position] = then
        return arguments

    def update(self) -> Report:
        """Store it again, unless it holds."""
        try:
            self._guard()
            if self._golden.module.exists() and Verdict((before := self.check()).verdict).agrees:
                return before
            module, options = self._subject
            report = functions.checked(module, options)
            if not Verdict(report.verdict).agrees:
                return report
            text = self._text(module)
            self._golden.module.parent.mkdir(parents=True, exist_ok=True)
            with files.replacing(self._golden.module) as file:
                file.write(text)
        except RunnerError as error:
            return self._failure(Verdict.ERROR, error.status, str(error))
        # A seed has the generated arguments made anew, where the old record's would otherwise be kept.
        return goldens.update(self._golden.module, {"seed": Options.seed, **options})

    def _text(self, module: Module) -> bytes:
        """Without source lines, which would put this machine's paths into a file that is committed."""
        if not self._traced.callbacks:
            return jax_internals.stablehlo_text(self._traced.computation, source_lines=False).encode()
        return saving.stablehlo_text(module).encode()

    def _guard(self) -> None:
        golden, inputs = self._golden, self._options.files
        overwriting.guard(golden.module, Kind.MODULE, inputs)
        is_ours = manifest.read(golden.manifest) is not None
        # A manifest vouches for a record that is damaged.
        if not is_ours or overwriting.kind_of(golden.record) is not Kind.OTHER:
            overwriting.guard(golden.record, Kind.RECORD, inputs)
        if golden.module.exists() and golden.module.stat().st_size and not (is_ours or golden.record.exists()):
            raise InputError(f"{golden.module} is not a golden's, so it is not replaced; choose another name")
        siblings = golden.module.parent.iterdir() if golden.module.parent.is_dir() else ()
        for other in filter(finding.is_module_file, siblings):
            if other != golden.module and Golden(other).record == golden.record:
                raise InputError(f"{golden.record} would be the record of {other} as well; choose another name")


def _replay_as(module: Module, options: Options, stored: LiteralFile, arguments: Sequence[Value]) -> Report:
    with tempfile.TemporaryDirectory(prefix="xla-runner-") as folder:
        migrated = Path(folder, stored.path.name)
        with formats.recording(migrated) as keep:
            keep(replace(stored[0], arguments=list(map(Literal.of, arguments))))
        return run_check(module, replace(options, inputs=migrated), replaying=True)


def _nearly_equal(now: Any, then: Value) -> bool:
    """Tests compute their arguments, and another release or processor rounds those differently."""
    if not isinstance(then, np.ndarray) or (now.dtype, now.shape) != (then.dtype, then.shape):
        return False
    kind = types.from_dtype(then.dtype)
    if not kind.is_inexact:
        return shapes.identical(now, then)
    wide = np.complex128 if then.dtype.kind == "c" else np.float64
    first, second = now.astype(wide), then.astype(wide)
    tolerance = float(ml_dtypes.finfo(then.dtype).eps) ** _SHARED_BITS
    # An element near zero may be what is left of larger ones.
    magnitudes = np.abs(second[np.isfinite(second)])
    typical = float(np.median(magnitudes)) if magnitudes.size else 0.0
    return bool(np.allclose(first, second, tolerance, tolerance * typical, equal_nan=True))
