"""A program's Python callbacks: each call is made once, by the reference, and both sides are given its result.

The arguments of those calls become outputs, or a fault that only feeds a callback would go unseen.
"""

import itertools
import re
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from xla_runner.api import tapes
from xla_runner.api.tapes import Site
from xla_runner.errors import RunnerError
from xla_runner.hlo import editing
from xla_runner.hlo.module import Module, source_line
from xla_runner.interpreter import devices
from xla_runner.interpreter.ops.custom_calls import CustomCall, attributes, register_custom_call
from xla_runner.interpreter.program import Program
from xla_runner.literals import shapes
from xla_runner.literals.shapes import ArrayShape, Value
from xla_runner.literals.types import Array

TARGET = "xla_runner.host_call"
_JAX_TARGET = re.compile(r"(?<=stablehlo\.custom_call @)xla_ffi_(?:partitioned_)?python_[cg]pu_callback\b")
_GIVES_AN_ARRAY = re.compile(_JAX_TARGET.pattern + r".* -> .*tensor<")
_MANUAL_REGION = re.compile(r"manual_computation|shmap_body")


class Call(NamedTuple):
    """Tokens are left out."""

    arguments: Sequence[Array]
    results: Sequence[Array]


# Makes a call, given the callback's index, how many tokens precede its arguments, and those arguments.
Host: TypeAlias = Callable[[int, int, Sequence[Array]], Call]

# What each instruction of a running recording stands for, by its backend config.
_running: dict[bytes, Callable[..., Any]] = {}
_keys = itertools.count()


@register_custom_call(TARGET)
def _host_call(call: CustomCall, *operands: Any) -> Any:
    return _running[call.backend_config](call, operands)


def claimed(text: str) -> str:
    """StableHLO whose callbacks are ours to run. In a file they cannot run, so loading would drop or refuse them."""
    return _JAX_TARGET.sub(TARGET, text)


def are_needed(text: str) -> bool:
    """Whether any callback in this StableHLO gives an array."""
    return bool(_GIVES_AN_ARRAY.search(text))


def calling(functions: Sequence[Callable[..., Any]]) -> Host:
    """A host that runs JAX's callbacks, which hand a token back in front of their results."""

    def host(index: int, tokens: int, arguments: Sequence[Array]) -> Call:
        results = functions[index](*[None] * tokens, *(each.copy() for each in arguments))
        return Call(arguments, [np.array(each) for each in results[tokens:]])

    return host


@dataclass
class Taped:
    module: Module
    # For each iteration, the values of the new parameters, and the new results as the host saw them.
    tapes: list[list[Array]]
    logs: list[list[Array]]


class Callbacks:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._sites = tapes.sites(module, TARGET)
        self._per_device = _inside_manual_regions(module)
        self._recordings: list[dict[str, list[Call]]] = []

    def record(self, arguments: Sequence[Sequence[Value]], host: Host, timeout: float) -> None:
        """Evaluate one iteration, and keep what each site was given and gave."""
        recording = _Recording(host, self._per_device)
        proto = editing.copy_of(self._module)
        keys = {site.instruction.name: str(next(_keys)).encode() for site in self._sites}
        for computation in proto.computations:
            for each in computation.instructions:
                if each.name in keys:
                    each.backend_config, each.custom_call_has_side_effect = keys[each.name], True
        _running.update({keys[site.instruction.name]: partial(recording.answer, site) for site in self._sites})
        try:
            Program(self._module.replace(proto=proto)).run(arguments, timeout)
        except RunnerError:
            if recording.failure is None:
                raise
            site, problem = recording.failure
            raise RunnerError(f"{self._name(site)} {problem}") from None
        finally:
            for key in keys.values():
                del _running[key]
        self._recordings.append(recording.calls)

    def taped(self) -> Taped:
        """The module without its callbacks. A site that gave no result, or was never reached, needs no tape."""
        module, recordings = self._module, self._recordings
        lengths = [
            max((len(calls.get(site.instruction.name, ())) for calls in recordings), default=0) for site in self._sites
        ]
        used = [(site, rows) for site, rows in zip(self._sites, lengths, strict=True) if rows]
        rewritten = tapes.with_tapes(module, self._sites, {site.instruction.name: rows for site, rows in used})
        logged = [f"argument {at} of {self._name(site)}" for site, _ in used for at in range(len(site.arguments))]
        named = rewritten.replace(result_names=(*module.result_names, *logged))
        taped = Taped(named, [[] for _ in recordings], [[] for _ in recordings])
        for (site, rows), (number, recording) in itertools.product(used, enumerate(recordings)):
            calls = recording.get(site.instruction.name, [])
            taped.tapes[number] += _stacked([call.results for call in calls], site.results, rows)
            taped.logs[number] += _stacked([call.arguments for call in calls], site.arguments, rows)
        return taped

    def _name(self, site: Site) -> str:
        kind = site.instruction.metadata.op_name.rpartition("/")[2].partition(" ")[0] or "the callback"
        line = source_line(self._module, site.instruction)
        return f"{kind} at {line.rpartition('/')[2]}" if line else kind


def _stacked(calls: Sequence[Sequence[Array]], leaves: Sequence[ArrayShape], rows: int) -> list[Array]:
    stacks = [np.zeros((rows, *leaf.dims), leaf.type.dtype) for leaf in leaves]
    for row, arrays in enumerate(calls):
        for stack, array in zip(stacks, arrays, strict=True):
            stack[row] = array
    return stacks


def _inside_manual_regions(module: Module) -> set[str]:
    """The names of the calls that each device makes for itself."""
    inside, names = set[int](), set[str]()
    for computation in reversed(module.proto.computations if module.devices > 1 else ()):
        if computation.id in inside or _MANUAL_REGION.search(computation.name):
            inside.update(number for each in computation.instructions for number in each.called_computation_ids)
            names.update(each.name for each in computation.instructions if each.custom_call_target == TARGET)
    return names


class _Recording:
    def __init__(self, host: Host, per_device: set[str]) -> None:
        self._host, self._per_device = host, per_device
        # Of the sites that have results.
        self.calls: dict[str, list[Call]] = {}
        self._made: Counter[str] = Counter()
        self._reached: Counter[tuple[str, int]] = Counter()
        self._lock = threading.Lock()
        # The site that ended the evaluation, and the rest of a sentence about it.
        self.failure: tuple[Site, str] | None = None

    def answer(self, site: Site, call: CustomCall, operands: Sequence[Value]) -> Value:
        """Outside a manual region every device reaches the same call, and the first to get there makes it."""
        name, device = site.instruction.name, devices.current().number
        if site.results and name in self._per_device:
            self.failure = site, "gives each device of a shard_map or pmap its own result, which cannot be replayed"
            raise RunnerError
        arrays = [each for each in operands if isinstance(each, np.ndarray)]
        tokens = len(operands) - len(arrays)
        with self._lock:
            number = self._reached[name, device]
            self._reached[name, device] += 1
            if number == self._made[name] or name in self._per_device:
                try:
                    made = self._host(attributes(site.instruction)["index"], tokens, arrays)
                except Exception as error:
                    self.failure = site, f"raised {type(error).__name__}: {error}"
                    raise
                self._made[name] += 1
                if site.results:
                    self.calls.setdefault(name, []).append(made)
        results = self.calls[name][number].results if site.results else ()
        result: Value = shapes.unflatten(call.result_shape, [*[None] * tokens, *results])
        return result
