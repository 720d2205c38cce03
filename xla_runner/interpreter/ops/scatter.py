"""The scatter op. A window that is not wholly inside the operand is dropped."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from xla_runner.hlo.module import root
from xla_runner.interpreter import devices
from xla_runner.interpreter.builder import require
from xla_runner.interpreter.choices import Choice
from xla_runner.interpreter.graph import Kernel, Memory, Tree, Val
from xla_runner.interpreter.lowering import Lowering, Op, rule
from xla_runner.interpreter.ops.conversion import convert
from xla_runner.interpreter.ops.gather import INDEX, clamped, linear_index, row_major_strides, start_indices
from xla_runner.interpreter.ops.subcomputations import MONOIDS, monoid_of, vectorised
from xla_runner.literals import shapes, types
from xla_runner.literals.types import PRED, ElementType, bits_of
from xla_runner.rounding import noise, sums

OPEN_ORDER = "which of several scatter updates to one element wins"


def _overwrite(targets: Sequence[Any], positions: Any, updates: Sequence[Any]) -> None:
    targets[0][positions] = updates[0]


def _with_ufunc(ufunc: np.ufunc) -> Kernel:
    def accumulate(targets: Sequence[Any], positions: Any, updates: Sequence[Any]) -> None:
        ufunc.at(targets[0], positions, updates[0])

    def extremum(targets: Sequence[Any], positions: Any, updates: Sequence[Any]) -> None:
        [target], [values] = targets, updates
        before = target[positions]
        ufunc.at(target, positions, values)
        # A zero result takes the sign that one of the zeros before it must give it.
        preferred = np.array(0.0 if ufunc is np.maximum else -0.0, target.dtype)
        for each in (before, values):
            places = positions[bits_of(each) == bits_of(preferred)]
            target[places[target[places] == 0]] = preferred

    return lambda targets, *rest: (
        extremum if ufunc in (np.maximum, np.minimum) and _is_float(targets[0]) else accumulate
    )(targets, *rest)


def _is_float(array: Any) -> bool:
    return array.dtype.kind not in "biuc"


def _in_rounds(combine: Kernel) -> Kernel:
    """Applies each element's first update, then its second, and so on."""

    def apply(targets: Sequence[Any], positions: Any, updates: Sequence[Any]) -> None:
        order = np.argsort(positions, kind="stable")
        ordered = positions[order]
        counter = np.arange(len(order))
        turn = counter - np.maximum.accumulate(np.where(np.diff(ordered, prepend=-1) != 0, counter, 0))
        order = order[np.argsort(turn, kind="stable")]
        for start, stop in pairwise([0, *np.cumsum(np.bincount(turn)).tolist()]):
            devices.check_time()
            chosen = order[start:stop]
            places = positions[chosen]
            combined = combine(*(target[places] for target in targets), *(each[chosen] for each in updates))
            for target, values in zip(targets, combined, strict=True):
                target[places] = values

    return apply


def _sampled_sums(element: ElementType) -> Kernel:
    def accumulate(targets: Sequence[Any], positions: Any, updates: Sequence[Any]) -> None:
        [target], [values] = targets, updates
        touched, slots = np.unique(positions, return_inverse=True)
        terms, slots = np.concatenate([target[touched], values]), np.concatenate([np.arange(len(touched)), slots])

        def add_up(array: Any) -> Any:
            totals = np.zeros(len(touched), array.dtype)
            np.add.at(totals, slots, array)
            return totals

        counts, in_order = add_up((terms != 0).astype(np.intp)), add_up(noise.stored(terms, element))
        target[touched] = sums.accumulated(devices.sample(), add_up, terms, counts, element, in_order)

    return accumulate


def _chosen_order(choice: Choice, positions: Any, updates: Any, like: Any, overwrites: bool) -> Any:
    """The order in which to apply updates. Where the last one wins, that is the one nearest to the guide."""
    order = (
        np.arange(len(positions)) if choice.seed is None else choice.generator(choice.seed).permutation(len(positions))
    )
    if overwrites and (guide := choice.guide(0, like)):
        places, wide = positions[order], types.from_dtype(updates.dtype).compute
        wanted, offered = guide.values.ravel()[places].astype(wide), updates[order].astype(wide)
        gap = np.nan_to_num(np.abs(wanted.astype(np.complex128) - offered), nan=np.inf) + (wanted != offered)
        gap[(wanted == offered) | ((wanted != wanted) & (offered != offered)) | ~guide.known.ravel()[places]] = 0
        order = order[np.argsort(-gap, kind="stable")]
    return order


def _combiner(b: Lowering, op: Op, arrays: Sequence[Val]) -> tuple[Kernel, bool]:
    """A kernel that applies updates at flat positions, and whether their order can matter."""
    computation, element = b.called(op), arrays[0].type
    if len(arrays) == 1:
        result = root(computation)
        if result.opcode == "parameter" and result.parameter_number == 1:
            return _overwrite, True
        opcode = monoid_of(computation, element)
        plain = element.bits >= 16 or element.dtype.kind in "biu"
        perturbed = element.is_inexact and (b.numerics.sampled or b.numerics.flush_subnormals)
        if opcode == "add" and perturbed and b.numerics.sampled:
            return _sampled_sums(element), False
        if opcode and plain and not perturbed:
            return _with_ufunc(MONOIDS[opcode]), False
        if opcode:
            return _in_rounds(vectorised(b, computation, [*arrays, *arrays])), False
    return _in_rounds(vectorised(b, computation, [*arrays, *arrays])), True


@rule("scatter")
def _scatter(b: Lowering, op: Op, *operands: Val) -> Tree:
    numbers, count = op.proto.scatter_dimension_numbers, len(operands) // 2
    arrays = [convert(b, each, leaf.type) for each, leaf in zip(operands[:count], op.leaves, strict=True)]
    updates = [convert(b, each, leaf.type) for each, leaf in zip(operands[count + 1 :], op.leaves, strict=True)]
    dims, update_dims = arrays[0].dims, updates[0].dims
    batch, starts = start_indices(
        b,
        operands[count],
        numbers.index_vector_dim,
        numbers.scatter_dims_to_operand_dims,
        numbers.input_batching_dims,
        numbers.scatter_indices_batching_dims,
    )
    window_axes = numbers.update_window_dims[:]
    batch_axes = [axis for axis in range(len(update_dims)) if axis not in window_axes]
    spread = [
        axis for axis in range(len(dims)) if axis not in (*numbers.inserted_window_dims, *numbers.input_batching_dims)
    ]
    sizes = [1] * len(dims)
    for axis, source in zip(spread, window_axes, strict=True):
        sizes[axis] = update_dims[source]
        require(sizes[axis] <= dims[axis], "its window is larger than the operand")
    require(tuple(update_dims[axis] for axis in batch_axes) == batch, "its updates do not match its indices")
    if 0 in dims or 0 in update_dims:
        return shapes.unflatten(op.shape, arrays)

    strides, windows = row_major_strides(dims), math.prod(batch)
    inside = b.constant(np.array(True))
    for axis in numbers.scatter_dims_to_operand_dims:
        unmoved = b.elementwise(
            np.equal, [starts[axis], clamped(b, starts[axis], dims[axis] - sizes[axis])], PRED.dtype
        )
        inside = b.elementwise(np.bitwise_and, [inside, unmoved], PRED.dtype)
    corners = linear_index(b, list(starts.values()), [strides[axis] for axis in starts])
    offsets: Any = np.zeros((), INDEX)
    for size, stride in zip(sizes, strides, strict=True):
        offsets = offsets[..., None] + np.arange(size) * stride
    offsets = offsets.ravel()
    apply, order_matters = _combiner(b, op, arrays)
    chooses, site = order_matters and windows > 1 and b.numerics.choosing, b.site

    def scatter(corner: Any, valid: Any, *given: Any) -> list[Any]:
        targets, values = [np.ravel(each) for each in given[:count]], given[count:]
        if not valid.all():
            corner, values = corner[valid], tuple(each[valid] for each in values)
        positions = corner if len(offsets) == 1 else (corner[:, None] + offsets).ravel()
        flat, results = [each.ravel() for each in values], [target.reshape(dims) for target in targets]
        choice = devices.choice(site) if chooses else None
        if choice is None or len(np.unique(positions)) == len(positions):
            apply(targets, positions, flat)
            return results
        order = _chosen_order(choice, positions, flat[0], results[0], apply is _overwrite)
        apply(targets, positions[order], [each[order] for each in flat])
        return choice.made(OPEN_ORDER, results)

    inputs = [
        *(b.reshape(b.expand(each, batch), (windows,)) for each in (corners, inside)),
        *map(b.dense, arrays),
        *(b.reshape(b.transpose(b.dense(each), batch_axes + window_axes), (windows, len(offsets))) for each in updates),
    ]
    results = b.emit_vals(scatter, inputs, arrays, memory=[Memory.FRESH] * count, overwrites=range(2, 2 + count))
    return shapes.unflatten(op.shape, results)
