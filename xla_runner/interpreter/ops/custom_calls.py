"""Custom calls: the table of targets, users' own, and those that only annotate or select."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from xla_runner.errors import InputError, RunnerError
from xla_runner.hlo.module import Instruction, shape_of
from xla_runner.interpreter import devices, libraries
from xla_runner.interpreter.choices import Guide
from xla_runner.interpreter.graph import Kernel, Tree, Val
from xla_runner.interpreter.lowering import Lowering, Op, Rule, SomeRule, rule
from xla_runner.interpreter.ops import sorting
from xla_runner.interpreter.ops.nearest_order import nearest_order
from xla_runner.literals import shapes
from xla_runner.literals.shapes import Shape, Value
from xla_runner.literals.types import TOKEN
from xla_runner.rounding.behaviour import Accuracy
from xla_runner.stablehlo import configs

OPEN_RECALL = "which elements an approximate top-k finds"
# By Hoeffding's inequality, chance takes the recall of n elements this far, over sqrt(n), once in 10**9.
_RECALL_SLACK = 3.3
TARGETS: dict[str, Rule] = {}
# For targets that have them, the positions of the results whose contents mean nothing.
_SCRATCH: dict[str, Callable[[Op], Sequence[int]]] = {}
# JAX names the calls of ROCm and oneAPI as it does CUDA's, but for a prefix.
_OTHER_MAKER = re.compile(r"^(hip|oneapi)(?=solver_|sparse_|hybrid_|_)")


def target(*names: str, scratch: Callable[[Op], Sequence[int]] | None = None) -> Callable[[SomeRule], SomeRule]:
    def register(function: SomeRule) -> SomeRule:
        for name in names:
            # Libraries load late, and must not displace a user's own function.
            TARGETS.setdefault(name, function)
            if scratch:
                _SCRATCH[name] = scratch
        return function

    return register


def _registered_name(instruction: Instruction) -> str:
    name = instruction.custom_call_target
    if name in TARGETS:
        return name
    libraries.load()
    return name if name in TARGETS else _OTHER_MAKER.sub("cu", name)


def knows(instruction: Instruction) -> bool:
    """Whether a custom call's target has a rule. That may still refuse the call's config."""
    return _registered_name(instruction) in TARGETS


def scratch_leaves(instruction: Instruction) -> Sequence[int]:
    """The positions among a custom call's results of those that a library leaves in any state."""
    positions = _SCRATCH.get(_registered_name(instruction))
    return positions(Op(instruction, shape_of(instruction))) if positions else ()


@rule("custom-call")
def _custom_call(b: Lowering, op: Op, *operands: Tree) -> Tree:
    name = op.proto.custom_call_target
    if not knows(op.proto):
        raise InputError(
            f"the interpreter does not know custom call {name!r}; define it with "
            f"@xla_runner.register_custom_call({name!r}) in a Python module, and pass that as --plugin MODULE"
        )
    return TARGETS[_registered_name(op.proto)](b, op, *operands)


def attributes(instruction: Instruction) -> dict[str, Any]:
    """The entries of a backend config in MLIR's syntax, such as `{uplo = 76 : ui8}`."""
    return configs.attributes(instruction.backend_config)


@dataclass(frozen=True)
class CustomCall:
    """What a registered function is told about the instruction that it stands for."""

    instruction: Instruction
    result_shape: Shape

    @property
    def backend_config(self) -> bytes:
        return self.instruction.backend_config

    @property
    def attributes(self) -> dict[str, Any]:
        return attributes(self.instruction)


def register_custom_call(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator for `function(call, *operands)`, which returns the result as numpy arrays."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        TARGETS[name] = lambda b, op, *operands: _user_call(b, op, function, operands)
        return function

    return register


def _user_call(b: Lowering, op: Op, function: Callable[..., Any], operands: tuple[Tree, ...]) -> Tree:
    call, vals, name = CustomCall(op.proto, op.shape), shapes.leaves(operands), op.proto.custom_call_target
    storage = [b.numerics.storage(leaf.type) for leaf in op.leaves]

    def as_arrays(result: Any) -> Value:
        if isinstance(result, tuple | list):
            return tuple(map(as_arrays, result))
        return None if result is None else np.array(result)

    def custom_call(*arrays: Any) -> list[Any]:
        # Copies, because the function may keep or change what it is given.
        given = (
            None if val.type is TOKEN else np.array(each, val.type.dtype)
            for val, each in zip(vals, arrays, strict=True)
        )
        try:
            result = as_arrays(function(call, *shapes.unflatten(operands, given)))
            found = shapes.describe(shapes.shape_of(result))
        except Exception as error:
            raise RunnerError(f"custom call {name!r} raised {type(error).__name__}: {error}") from error
        if not shapes.fits(result, op.shape):
            raise RunnerError(f"custom call {name!r} returned {found}, not {shapes.describe(op.shape)}")
        return [
            np.asarray(False if each is None else each, dtype)
            for each, dtype in zip(shapes.leaves(result), storage, strict=True)
        ]

    inputs = [b.dense(val) for val in vals]
    results = b.emit_vals(custom_call, inputs, op.leaves, effect=op.proto.custom_call_has_side_effect)
    if b.numerics.sampled:
        results = [
            b.rounded(val.type, val.dims, val.var, Accuracy.APPROXIMATE)._replace(dynamic=val.dynamic)
            for val in results
        ]
    return shapes.unflatten(op.shape, results)


@target(
    *("Sharding", "LayoutConstraint", "annotate_device_placement", "MoveToHost", "MoveToDevice"),
    *("AssumeGatherIndicesInBound", "PinToDevice", "PinToDeviceSram", "__xla_internal_call_marker_after"),
    *(f"xla.sdy.{marker}" for marker in ("FuncResultSharding", "PropagationBarrier", "ShardingGroup")),
)
def _annotation(b: Lowering, op: Op, *operands: Tree) -> Tree:
    return () if op.shape == () else operands[0] if len(operands) == 1 else operands


@target("__xla_internal_call_marker_before")
def _as_tuple(b: Lowering, op: Op, *operands: Tree) -> Tree:
    return operands


@target("__cudnn$fusion")
def _fusion(b: Lowering, op: Op, *operands: Tree) -> Tree:
    return b.call(b.called(op), operands)


@target("NopReturnToken")
def _token(b: Lowering, op: Op, *operands: Tree) -> Tree:
    return b.token()


@target("AllocateBuffer")
def _allocate(b: Lowering, op: Op) -> Tree:
    return b.zeros(op.shape)


@target("TopK", "__gpu$TopK", scratch=lambda op: range(2, len(op.leaves)))
def _top_k(b: Lowering, op: Op, x: Val) -> Tree:
    is_stable = attributes(op.proto).get("is_stable", True)
    top_k = Instruction(opcode="topk", k=op.leaves[0].dims[-1], largest=True, is_stable=is_stable)
    values, positions, *workspace = op.leaves
    return (*b.apply("topk", Op(top_k, (values, positions)), [x]), *map(b.zeros, workspace))


@target("ApproxTopK", "PartialReduce")
def _approximate_top_k(b: Lowering, op: Op, *operands: Val) -> Tree:
    """The exact answer, which is one of those allowed."""
    arrays, wanted = operands[: len(operands) // 2], op.leaves[0].dims
    differing = [axis for axis, size in enumerate(wanted) if size != arrays[0].dims[axis]]
    axis = differing[0] if differing else attributes(op.proto).get("reduction_dim", len(wanted) - 1)
    count, length, recall = wanted[axis], arrays[0].dims[axis], attributes(op.proto).get("recall_target", 0)
    order = sorting.sort_order(b, b.called(op), arrays, axis, length if b.numerics.choosing else count)
    results = [sorting.reordered(b, array, order, axis) for array in arrays]
    if b.numerics.choosing:
        kernel = _approximate_finder(b.site, axis, count, recall)
        results = b.emit_vals(kernel, [b.dense(each) for each in results], op.leaves)
    return tuple(results)


def _approximate_finder(site: int, axis: int, count: int, recall: float) -> Kernel:
    """From sorted arrays to `count` of their elements, in order. A back end may miss some of the first ones."""

    def find(*arrays: Any) -> list[Any]:
        choice, rows = devices.choice(site), [np.moveaxis(array, axis, -1) for array in arrays]
        length = rows[0].shape[-1]
        ranks = np.broadcast_to(np.arange(length), rows[0].shape)
        if choice.seed is not None:
            missed = choice.generator(choice.seed).random(ranks.shape) > max(recall, 0.5)
            ranks = np.argsort(missed, kind="stable")
        found = ranks[..., :count]
        guides = [choice.guide(at, np.moveaxis(each[..., :count], -1, axis)) for at, each in enumerate(rows)]
        if any(guides):
            padded = [
                each and Guide(*(shapes.pad_to(np.moveaxis(part, axis, -1), ranks.shape).ravel() for part in each))
                for each in guides
            ]
            groups = np.arange(ranks.size) // length
            found = (
                nearest_order(groups, [each.ravel() for each in rows], padded).reshape(ranks.shape)[..., :count]
                % length
            )
            # Tied elements make room for each other, so only values count as found.
            last = rows[0][..., count - 1 : count]
            hits = (found < count) | (np.take_along_axis(rows[0], found, -1) == last)
            if hits.mean() < recall - (_RECALL_SLACK / math.sqrt(hits.size) if recall < 1 else 0):
                choice.object(f"the approximate top-k finds {hits.mean():.0%} of the elements, not {recall:.0%}")
        # Tied elements keep the order that they were given.
        values = np.take_along_axis(rows[0], found, -1)
        in_order = ((np.diff(found) > 0) | (values[..., 1:] == values[..., :-1])).all(-1, keepdims=True)
        found = np.where(in_order, found, np.sort(found))
        return choice.made(OPEN_RECALL, [np.moveaxis(np.take_along_axis(each, found, -1), -1, axis) for each in rows])

    return find
