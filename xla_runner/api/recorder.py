"""Inside a script under `watch`: writes down each program that JAX compiles, and its first executions.

XLA's own snapshots lack the result of a donating program and all of a sharded one, and cannot be bounded. So this
hooks JAX, which works on every back end. A program stays on JAX's Python dispatch path while executions of it are
wanted. Then it goes to the fast path, where they are only counted.

`watch` copies this file into the script's Python, so it imports nothing of ours but its neighbour.
"""

import fcntl
import hashlib
import json
import mmap
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from . import jax_internals
from .jax_internals import private

# The folder that all of the script's processes share. Arrays are stored as bare bytes, since the module has shapes.
SETTINGS = "settings.json"
PROBLEMS = "problems"
PROGRAMS = "programs"
# For each process, the names of the functions whose executions it skipped, and a count for each.
SKIPPED = "skipped"
_BYTES_USED = "bytes-used"
# In a program's folder, beside a numbered folder for each execution.
FACTS = "facts.json"
NO_ROOM = "no-room"
# In an execution's folder. One without results was cut short.
ARGUMENTS, RESULTS, RAISED, CALLS = "arguments", "results", "raised", "calls-{}"
# Any further names share the last count.
MOST_COUNTS = 1 << 16
# Initialising a model must not take the disk space that the first training step needs. So only the first execution
# of each of the user's own programs may go beyond this part of it.
_SHARE_FOR_THE_REST = 0.5


def start(folder: str) -> None:
    recorder = _Recorder(Path(folder))
    with recorder.noting_problems():
        recorder.install()


def _append(path: Path, arrays: Sequence[Any]) -> None:
    with path.open("ab") as file:
        for array in arrays:
            file.write(np.ravel(array).view(np.uint8).data)


class _Counts:
    """In a mapped file, which costs no call and outlives any ending of the process."""

    def __init__(self, folder: Path) -> None:
        self._names = folder / f"{os.getpid()}-{time.monotonic_ns()}.names"
        self._names.touch()
        self._slots: dict[str, int] = {}
        self._lock = threading.Lock()
        with self._names.with_suffix(".counts").open("w+b") as file:
            file.truncate(MOST_COUNTS * np.dtype(np.int64).itemsize)
            self._counts = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")

    def add(self, name: str) -> None:
        with self._lock:
            if name not in self._slots:
                self._slots[name] = min(len(self._slots), MOST_COUNTS - 1)
                with self._names.open("a") as file:
                    print(json.dumps(name), file=file)
            self._counts[self._slots[name]] += 1


class _Tap:
    """A callback, whose calls are written down while an execution is."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self.keep: Callable[[Sequence[Any]], None] | None = None

    def __call__(self, *arguments: Any) -> Any:
        results = self._function(*arguments)
        # An ordered callback gets a token first, and hands it back.
        tokens = int(bool(arguments) and arguments[0] is None)
        if (keep := self.keep) and results[tokens:]:
            keep([*arguments[tokens:], *results[tokens:]])
        return results


class _Program:
    def __init__(self, name: str, folder: Path, computation: Any) -> None:
        self.name, self.folder, self.is_wanted = name, folder, True
        facts = computation.compile_args
        self.taps: Sequence[Any] = jax_internals.callbacks(computation)
        self.dtypes = [each.dtype for each in facts["global_in_avals"]]
        arrays = (*facts["global_in_avals"], *facts["global_out_avals"])
        self.bytes = sum(each.size * each.dtype.itemsize for each in arrays)
        self.next_number = 1
        defined_in = facts["all_args_info"].debug_info.func_filename
        self.is_part_of_jax = not defined_in or Path(defined_in).is_relative_to(sys.modules["jax"].__path__[0])


class _Recorder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._by_call: weakref.WeakKeyDictionary[Any, _Program] = weakref.WeakKeyDictionary()
        self._by_module: weakref.WeakKeyDictionary[Any, dict[str, _Program]] = weakref.WeakKeyDictionary()
        self._problems: set[str] = set()
        # `wants_more` says whether the program that this thread ran last is to stay on the Python path.
        self._thread = threading.local()

    @contextmanager
    def noting_problems(self) -> Iterator[None]:
        """The script runs on whatever goes wrong here, and `watch` reports it."""
        try:
            yield
        except Exception as error:
            self._note(f"recording failed with jax {sys.modules['jax'].__version__}: {type(error).__name__}: {error}")

    def _note(self, problem: str) -> None:
        if problem not in self._problems:
            self._problems.add(problem)
            try:
                with (self._folder / PROBLEMS).open("a") as file:
                    print(json.dumps(problem), file=file)
            except OSError:
                print(f"xla-runner: {problem}", file=sys.stderr)

    def install(self) -> None:
        self._settings = json.loads((self._folder / SETTINGS).read_text())
        self._skipped = _Counts(self._folder / SKIPPED)
        pxla, pjit = private("interpreters.pxla"), private("pjit")
        compile, execute = pxla.MeshComputation.compile, pxla.ExecuteReplicated.__call__
        create_fast_call, needs_rebuilding = pxla.MeshExecutable.create_cpp_call, pjit._need_to_rebuild_with_fdo
        private("source_info_util").register_exclusion(__file__)

        pxla.MeshComputation.compile = lambda *arguments, **options: self._compile(compile, *arguments, **options)
        pxla.ExecuteReplicated.__call__ = lambda call, *arguments: self._execute(execute, call, arguments)
        pxla.MeshExecutable.create_cpp_call = lambda compiled, settings: self._ahead_of_time(
            compiled, settings, create_fast_call(compiled, settings)
        )
        # JAX asks this after each call on the Python path, and keeps the next one off the fast path if it is true.
        pjit._need_to_rebuild_with_fdo = lambda profiler: (
            needs_rebuilding(profiler) or getattr(self._thread, "wants_more", False)
        )
        self._count_fast_calls()

    def _count_fast_calls(self) -> None:
        """The fast path calls one hook, which JAX sets and clears as its checks for NaN are switched."""
        api, skipped = private("api"), self._skipped
        state = api._post_hook_state

        def counting(hook: Any) -> Any:
            def after_call(function: Any, *rest: Any) -> None:
                # The functions that JAX makes for itself, as under grad, have their name only inside.
                skipped.add(getattr(function, "__name__", None) or function.__getstate__()["function_name"])
                if hook is not None:
                    hook(function, *rest)

            return after_call

        class CountingState:
            @staticmethod
            def set_global(hook: Any) -> None:
                state.set_global(counting(hook))

            @staticmethod
            def set_local(hook: Any) -> None:
                state.set_local(counting(hook))

        CountingState.set_global(state.get_global())
        api._post_hook_state = CountingState

    def _ahead_of_time(self, compiled: Any, settings: Any, fast: Any) -> Any:
        program = self._by_call.get(compiled.unsafe_call)
        if fast is None or program is None:
            return fast
        fast.__name__ = program.name

        def call(*arguments: Any, **keywords: Any) -> Any:
            if program.is_wanted:
                return private("stages").Compiled.call(settings, *arguments, **keywords)[0]
            return fast(*arguments, **keywords)

        return call

    def _compile(self, compile: Any, computation: Any, compiler_options: Any = None, **options: Any) -> Any:
        program = None
        with self.noting_problems():
            known, key = self._by_module.setdefault(computation.stablehlo(), {}), repr(compiler_options)
            key += repr(computation._compiler_options_kvs)
            program = known[key] = known.get(key) or self._describe(computation, compiler_options or {})
        compiled = compile(computation, compiler_options, **options)
        if program:
            with self.noting_problems():
                self._by_call[compiled.unsafe_call] = program
        return compiled

    def _describe(self, computation: Any, compiler_options: dict[str, Any]) -> _Program:
        description = jax_internals.describe(computation)
        description.compiler_options.update({name: str(value) for name, value in compiler_options.items()})
        identity = json.dumps(description).encode()
        folder = self._folder / PROGRAMS / hashlib.sha256(identity).hexdigest()[:16]
        callbacks = jax_internals.callbacks(computation)
        callbacks[:] = [each if isinstance(each, _Tap) else _Tap(each) for each in callbacks]
        program = _Program(description.name, folder, computation)
        try:
            folder.mkdir()
        except FileExistsError:
            return program
        facts = {
            "description": description._asdict(),
            "is_part_of_jax": program.is_part_of_jax,
            "compiled_at": time.time(),
            "python": sys.executable,
            "prefix": sys.prefix,
            "xla_flags": os.environ.get("XLA_FLAGS", ""),
        }
        if not self._reserve(len(identity)):
            facts["description"] = description._replace(text="")._asdict()
        (folder / "partial").write_text(json.dumps(facts))
        (folder / "partial").replace(folder / FACTS)
        return program

    def _reserve(self, size: int, share: float = 1.0) -> bool:
        with (self._folder / _BYTES_USED).open("a+") as ledger:
            fcntl.flock(ledger, fcntl.LOCK_EX)
            ledger.seek(0)
            used = int(ledger.read() or 0) + size
            if used > share * self._settings["max_bytes"]:
                return False
            ledger.truncate(0)
            ledger.write(str(used))
        return True

    def _claim(self, program: _Program) -> Path | None:
        """The folder for one more execution, if one is wanted. Other threads and processes may run the same program."""
        while program.next_number <= self._settings["executions"]:
            folder = program.folder / str(program.next_number)
            program.next_number += 1
            try:
                folder.mkdir()
            except FileExistsError:
                continue
            is_essential = folder.name == "1" and not program.is_part_of_jax
            if self._reserve(program.bytes, 1.0 if is_essential else _SHARE_FOR_THE_REST):
                program.is_wanted = program.next_number <= self._settings["executions"]
                return folder
            folder.rmdir()
            (program.folder / NO_ROOM).touch()
            break
        return None

    def _execute(self, execute: Any, call: Any, arguments: Sequence[Any]) -> Any:
        program, folder = self._by_call.get(call), None
        if program is None:
            self._note(f"{call.name} was not compiled in this process, so its StableHLO is not known")
        elif program.is_wanted:
            program.is_wanted = False
            with self.noting_problems():
                folder = self._begin(program, call, arguments)
        if program is None or folder is None:
            self._skipped.add(program.name if program else "")
            self._thread.wants_more = False
            return execute(call, *arguments)
        try:
            results = execute(call, *arguments)
            with self.noting_problems():
                self._finish(folder, call, arguments, results)
        except BaseException:
            (folder / RAISED).touch()
            raise
        finally:
            for tap in program.taps:
                tap.keep = None
        self._thread.wants_more = program.is_wanted
        return results

    def _begin(self, program: _Program, call: Any, arguments: Sequence[Any]) -> Path | None:
        """The arguments are written first, since the execution may overwrite them, or end the process."""
        if not (folder := self._claim(program)):
            return None
        values = jax_internals.parameter_values(arguments, call.kept_var_idx, call.mut)
        try:
            arrays = [jax_internals.to_host(*pair) for pair in zip(values, program.dtypes, strict=True)]
        except RuntimeError:
            if not all(getattr(each, "is_fully_addressable", True) for each in values):
                raise
            # An argument is deleted, or comes from an execution that failed. The script is about to hear of it.
            (folder / RAISED).touch()
            return None
        _append(folder / "partial", arrays)
        (folder / "partial").replace(folder / ARGUMENTS)
        for index, tap in enumerate(program.taps):
            tap.keep = lambda arrays, index=index: self._keep_call(folder, index, arrays)
        return folder

    def _keep_call(self, folder: Path, index: int, values: Sequence[Any]) -> None:
        with self.noting_problems():
            arrays = list(map(np.asarray, values))
            if self._reserve(sum(each.nbytes for each in arrays)):
                _append(folder / CALLS.format(index), arrays)
            else:
                (folder / NO_ROOM).touch()

    @staticmethod
    def _finish(folder: Path, call: Any, arguments: Sequence[Any], results: Sequence[Any]) -> None:
        if call.mut:
            # JAX has put these results back into the references that they update.
            values, returned = jax_internals.parameter_values(arguments, call.kept_var_idx, call.mut), iter(results)
            results = [next(returned) if at is None else values[at] for at in call.mut.out_mut]
        try:
            arrays = list(map(jax_internals.to_host, results))
        except RuntimeError:
            # The script gets the same error when it looks at the result.
            (folder / RAISED).touch()
            return
        _append(folder / "partial", arrays)
        (folder / "partial").replace(folder / RESULTS)
