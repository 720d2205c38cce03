"""A module lowered once, to be run many times."""

import gc
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from xla_runner.errors import RunnerError
from xla_runner.hlo import groups
from xla_runner.hlo.module import Module, by_id, root, shape_of
from xla_runner.interpreter import buffers, devices, ops, watching
from xla_runner.interpreter.devices import Host, Variation
from xla_runner.interpreter.graph import Kernel, Node, Tree, Val
from xla_runner.interpreter.lowering import Lowering, Observer
from xla_runner.interpreter.numerics import Numerics
from xla_runner.interpreter.watching import Sightings, Watch
from xla_runner.limits import DEFAULT_TIMEOUT
from xla_runner.literals import shapes
from xla_runner.literals.shapes import ArrayShape, Value
from xla_runner.literals.types import TOKEN

_AS_DECLARED = Numerics()


@contextmanager
def without_collection() -> Iterator[None]:
    """For work that, like lowering, makes many objects and frees few. Looking for cycles among them only costs time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class Program:
    @without_collection()
    def __init__(
        self,
        module: Module,
        numerics: Numerics = _AS_DECLARED,
        observer: Observer | None = None,
        instrument: Callable[[Node], Kernel] | None = None,
        wanted: Collection[int] | None = None,
        watch: Watch | None = None,
    ) -> None:
        """With `wanted`, only those leaves of the result are computed, and the others come out as None.

        A `watch` learns where each instruction's values can be seen, and `run` can then fill in sightings.
        """
        self.module, self._watch = module, watch
        # Processor time, which a busy machine does not stretch.
        self.latest_seconds = 0.0
        lowering = Lowering(module, numerics, ops.dynamic.lower_dynamic, observer, instrument, watch)

        def argument(leaf: ArrayShape) -> Val:
            if leaf.dynamic:
                var = lowering.parameter_var(leaf.dims, leaf.type.dtype)
                storage = numerics.storage(leaf.type)
                return lowering.emit_vals(lambda array: [array.astype(storage)], [var], [leaf])[0]
            var = lowering.widened(lowering.parameter_var(leaf.dims, leaf.type.dtype), numerics.storage(leaf.type))
            return Val(leaf.type, leaf.dims, var)

        with np.errstate(all="ignore"):
            arguments = shapes.map_tree(argument, module.parameter_shapes)
            result = ops.control.conform(lowering, _entry(lowering, arguments, wanted), module.result_shape)
            self._wanted = [at for at in range(len(shapes.leaves(result))) if wanted is None or at in wanted]
            vals = shapes.leaves(result)
            outputs = [lowering.dense(vals[at]) for at in self._wanted]
        if lowering.widenings:
            lowering.scope.nodes = buffers.just_in_time(lowering.scope.nodes, lowering.widenings)
        self.function = lowering.compile(lowering.scope, outputs)
        fresh = set(self.function.fresh)
        self._shared = [position not in fresh for position in range(len(outputs))]
        self._declared: list[ArrayShape] = shapes.leaves(module.result_shape)
        # Partitions of a sharded program differ only inside manual regions.
        self._alike = module.is_sharded and not _tells_partitions_apart(module)

    def run(
        self,
        arguments: Sequence[Sequence[Value]],
        timeout: float = DEFAULT_TIMEOUT,
        hosts: Sequence[Host] | None = None,
        variation: Variation | None = None,
        sightings: Sequence[Sightings] = (),
    ) -> list[Value]:
        """One result for each device's arguments. Arrays that may be an argument's or a constant are read-only."""
        count, started = len(arguments), time.process_time()
        if self._alike:
            arguments = arguments[:1]
        try:
            results = devices.run_on_devices(
                lambda device: self._run_one(arguments[device], sightings[device] if sightings else None),
                hosts or [Host() for _ in arguments],
                timeout,
                variation or Variation(),
            )
        except MemoryError as error:
            raise RunnerError(f"the interpreter ran out of memory: {error}") from None
        self.latest_seconds = time.process_time() - started
        return results * (count // len(results))

    def _run_one(self, arguments: Sequence[Value], seen: Sightings | None) -> Value:
        if self._watch:
            watching.current.set(seen or Sightings(self._watch, blind=True))
        inputs = [np.False_ if array is None else array[()] for array in shapes.leaves(tuple(arguments))]
        outputs: list[Value] = [None] * len(self._declared)
        for at, output, shared in zip(self._wanted, self.function.call(*inputs), self._shared, strict=True):
            outputs[at] = _finished(output, self._declared[at], shared)
        result: Value = shapes.unflatten(self.module.result_shape, outputs)
        return result


def _entry(lowering: Lowering, arguments: Sequence[Tree], wanted: Collection[int] | None) -> Tree:
    """The entry's result. What no wanted leaf needs is not even lowered, so it may be beyond the interpreter."""
    module = lowering.module
    result, instructions = root(module.entry), by_id(module.entry)
    if wanted is None or result.opcode != "tuple" or module.find("send", "infeed"):
        return lowering.call(module.entry, arguments)
    paths = [path for path, _ in shapes.leaf_paths(module.result_shape)]
    needed = {result.operand_ids[paths[at][0]] for at in wanted}
    for each in reversed(module.entry.instructions):
        if each.id in needed:
            needed.update(each.operand_ids)
    values = lowering.values_of(module.entry, arguments, needed)
    return tuple(
        values[number] if number in needed else lowering.zeros(shape_of(instructions[number]))
        for number in result.operand_ids
    )


def _finished(output: Any, declared: ArrayShape, shared: bool) -> Value:
    if declared.type is TOKEN:
        return None
    array = np.asarray(output, order="C")
    if shared:
        array = array.view()
        array.flags.writeable = False
    if array.shape == declared.dims:
        return array
    sizes = zip(array.shape, declared.dims, strict=True)
    return shapes.pad_to(
        array, tuple(live if at in declared.dynamic else bound for at, (live, bound) in enumerate(sizes))
    )


def _tells_partitions_apart(module: Module) -> bool:
    return (
        module.replicas > 1
        or bool(module.find("partition-id", "send", "recv", "infeed", "outfeed", *groups.COLLECTIVES))
        or any(call.custom_call_target in ops.manual.TARGETS for call in module.find("custom-call"))
    )
