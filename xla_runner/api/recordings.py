"""Running a script with the recorder inside it, and reading what that wrote."""

import json
import os
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from xla_runner import files
from xla_runner.api import recorder
from xla_runner.api.jax_internals import Description
from xla_runner.errors import InputError, RunnerError
from xla_runner.literals.shapes import ArrayShape
from xla_runner.literals.types import TOKEN, Array

_INJECTED = {
    "sitecustomize.py": "recorder_start.py",
    "_xla_runner_watch/__init__.py": "__init__.py",
    "_xla_runner_watch/recorder.py": "recorder.py",
    "_xla_runner_watch/jax_internals.py": "jax_internals.py",
}
# How long a script gets to clean up, once it is interrupted or asked to end.
_GRACE_SECONDS = 10


@dataclass(frozen=True)
class Program:
    folder: Path
    description: Description
    # One of the operations that JAX compiles for code outside any jit.
    is_part_of_jax: bool
    compiled_at: float
    python: str
    prefix: str
    # The environment variable, as the script had it.
    xla_flags: str

    @property
    def _numbered(self) -> list[Path]:
        return sorted((each for each in self.folder.iterdir() if each.is_dir()), key=lambda each: int(each.name))

    @property
    def executions(self) -> list[Path]:
        """Those that can be checked."""
        spoilt = (recorder.RAISED, recorder.NO_ROOM)
        whole = [each for each in self._numbered if (each / recorder.ARGUMENTS).exists()]
        usable = [each for each in whole if not any((each / mark).exists() for mark in spoilt)]
        return usable if self.description.text else []

    @property
    def lost_executions(self) -> int:
        """Those that were begun to be kept, and so are not counted as skipped."""
        begun = sum((each / recorder.ARGUMENTS).exists() for each in self._numbered)
        return begun - len(self.executions)

    @property
    def lacked_room(self) -> bool:
        has_no_text = bool(self._numbered) and not self.description.text
        return has_no_text or any((each / recorder.NO_ROOM).exists() for each in (self.folder, *self._numbered))


class Recording:
    def __init__(self, folder: Path, executions: int, max_bytes: float) -> None:
        self._folder, self._site = folder.resolve(), folder.resolve() / "site"
        for name, source in _INJECTED.items():
            (self._site / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(Path(__file__).with_name(source), self._site / name)
        for name in (recorder.PROGRAMS, recorder.SKIPPED):
            (folder / name).mkdir()
        (folder / recorder.SETTINGS).write_text(json.dumps({"executions": executions, "max_bytes": max_bytes}))

    def run(self, command: Sequence[str], stdout: IO[Any] | None = None) -> int:
        """The script's exit status. It keeps our terminal, so Ctrl-C ends the script and the checks go on."""
        search_path = os.pathsep.join(filter(None, (str(self._site), os.environ.get("PYTHONPATH"))))
        try:
            script = subprocess.Popen(command, env={**os.environ, "PYTHONPATH": search_path}, stdout=stdout)
        except OSError as error:
            raise InputError(f"cannot run {command[0]}: {error.strerror}") from None
        try:
            script.wait()
        except KeyboardInterrupt:
            with suppress(subprocess.TimeoutExpired):
                script.wait(_GRACE_SECONDS)
        finally:
            script.terminate()
            with suppress(subprocess.TimeoutExpired):
                script.wait(_GRACE_SECONDS)
            script.kill()
        return script.wait()

    def programs(self) -> list[Program]:
        """In the order in which they were compiled."""
        found = []
        for path in (self._folder / recorder.PROGRAMS).glob(f"*/{recorder.FACTS}"):
            facts = json.loads(path.read_text())
            found.append(Program(path.parent, Description(**facts.pop("description")), **facts))
        return sorted(found, key=lambda each: each.compiled_at)

    def problems(self) -> list[str]:
        return list(dict.fromkeys(_lines(self._folder / recorder.PROBLEMS)))

    def skipped(self) -> Counter[str]:
        """By the name of the function, which is empty where JAX does not give it."""
        total: Counter[str] = Counter()
        for path in (self._folder / recorder.SKIPPED).glob("*.counts"):
            counts = np.frombuffer(files.read(path), np.int64).tolist()
            total.update(dict(zip(_lines(path.with_suffix(".names")), counts, strict=False)))
        return total


def _lines(path: Path) -> Iterator[str]:
    # A process that was killed may have left half of the last one.
    return map(json.loads, path.read_text().split("\n")[:-1] if path.exists() else ())


def arrays_in(path: Path, leaves: Sequence[ArrayShape]) -> list[list[Array | None]]:
    """The file as any number of rows, each with a value for every leaf."""
    data = path.read_bytes()
    row_bytes = sum(leaf.nbytes for leaf in leaves if leaf.type is not TOKEN)
    if len(data) % row_bytes if row_bytes else data:
        raise RunnerError(f"the recorded {path.name} do not fit the program")
    rows: list[list[Array | None]] = []
    offset = 0
    for _ in range(len(data) // row_bytes if row_bytes else 1):
        rows.append([])
        for leaf in leaves:
            if leaf.type is TOKEN:
                rows[-1].append(None)
            else:
                rows[-1].append(np.frombuffer(data, leaf.type.dtype, leaf.size, offset).reshape(leaf.dims).copy())
                offset += leaf.nbytes
    return rows
