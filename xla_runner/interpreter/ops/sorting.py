"""Sort and top-k: by integer keys where the comparator has them, and with a sorting network otherwise."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xla_runner.hlo.module import Computation, Instruction, by_id, shape_of
from xla_runner.interpreter import devices
from xla_runner.interpreter.builder import Builder, require
from xla_runner.interpreter.choices import Guide
from xla_runner.interpreter.graph import Kernel, Tree, Val, Var
from xla_runner.interpreter.lowering import Lowering, Op, rule
from xla_runner.interpreter.ops import scalar_math
from xla_runner.interpreter.ops.elementwise import common_dims, order_of, total_order
from xla_runner.interpreter.ops.gather import INDEX
from xla_runner.interpreter.ops.nearest_order import nearest_order
from xla_runner.interpreter.ops.subcomputations import is_elementwise, mapped_values, vectorised
from xla_runner.literals import shapes
from xla_runner.literals.shapes import ArrayShape
from xla_runner.literals.types import S32, bits_of

OPEN_TIES = "the order of tied keys in an unstable sort or top-k"


class Key(NamedTuple):
    """A value that the comparator computes alike from either element."""

    instruction: int
    descending: bool
    order: str


class _Comparator:
    """Reads a comparator as keys compared one after another."""

    def __init__(self, computation: Computation) -> None:
        self._instructions = by_id(computation)
        # Each instruction's formula, blind to the side of its parameters, and the sides that it reads.
        self._formula: dict[int, int] = {}
        self._sides: dict[int, frozenset[int]] = {}
        formulas: dict[Any, int] = {}
        for each in computation.instructions:
            bare = Instruction()
            bare.CopyFrom(each)
            for field in ("name", "id", "operand_ids", "metadata", "frontend_attributes", "original_value"):
                bare.ClearField(field)
            bare.parameter_number //= 2
            formula = (
                bare.SerializeToString(deterministic=True),
                *(self._formula[at] for at in each.operand_ids),
            )
            self._formula[each.id] = formulas.setdefault(formula, len(formulas))
            own = [each.parameter_number % 2] if each.opcode == "parameter" else []
            self._sides[each.id] = frozenset(own).union(*(self._sides[at] for at in each.operand_ids))

    def _key(self, number: int, directions: Sequence[str]) -> Key | None:
        compare = self._instructions[number]
        if compare.opcode != "compare" or compare.comparison_direction not in directions:
            return None
        first, second = compare.operand_ids
        if self._formula[first] != self._formula[second] or {self._sides[first], self._sides[second]} != _BOTH_SIDES:
            return None
        if shapes.leaves(shape_of(self._instructions[first]))[0].type.kind == "complex":
            return None
        descending = (compare.comparison_direction[0] == "G") != (1 in self._sides[first])
        return Key(first, descending, order_of(compare))

    def _ties(self, number: int, key: Key, direction: str) -> bool:
        tie = self._key(number, [direction])
        return tie is not None and (self._formula[tie.instruction], tie.order) == (
            self._formula[key.instruction],
            key.order,
        )

    def _strict_part(self, select: Instruction) -> list[Key] | None:
        """XLA makes a sort stable by `less(a, b) == less(b, a) ? earlier : less(a, b)`."""
        tie, _, less = select.operand_ids
        test = self._instructions[tie]
        if test.opcode != "compare" or test.comparison_direction != "EQ" or test.operand_ids[0] != less:
            return None
        forwards, backwards = self.keys(less), self.keys(test.operand_ids[1])
        if not forwards or not backwards:
            return None
        asked = [(self._formula[key.instruction], key.descending, key.order) for key in forwards]
        mirrored = [(self._formula[key.instruction], not key.descending, key.order) for key in backwards]
        return forwards if asked == mirrored else None

    def keys(self, number: int) -> list[Key] | None:
        if key := self._key(number, ("LT", "GT")):
            return [key]
        instruction = self._instructions[number]
        operands = instruction.operand_ids[:]
        # Each form is (strict comparison, test for a tie, its direction, the rest).
        forms: list[tuple[int, int, str, int]] = []
        if instruction.opcode == "select":
            if (first := self._strict_part(instruction)) and (later := self.keys(operands[1])):
                return [*first, *later]
            forms = [
                (operands[2], operands[0], "EQ", operands[1]),
                (operands[1], operands[0], "NE", operands[2]),
            ]
        elif instruction.opcode == "or":
            for strict, other in (operands, operands[::-1]):
                if self._instructions[other].opcode == "and":
                    both = self._instructions[other].operand_ids[:]
                    forms += [(strict, tie, "EQ", rest) for tie, rest in (both, both[::-1])]
        for strict, tie, direction, rest in forms:
            if (
                (key := self._key(strict, ("LT", "GT")))
                and self._ties(tie, key, direction)
                and (later := self.keys(rest))
            ):
                return [key, *later]
        return None


_BOTH_SIDES = {frozenset([0]), frozenset([1])}


def _digits(b: Builder, key: Val, descending: bool, total: bool) -> list[Var]:
    """Unsigned integers of at most 32 bits, most significant first, that ascend in the wanted order."""
    var = key.var if total and key.type.kind == "float" else b.wide(key)
    if key.type.kind == "float":
        var = total_order(b, var if total else b.elementwise(scalar_math.canonical, [var], var.dtype))
    width = 8 * var.dtype.itemsize
    flip = (1 << width - 1 if var.dtype.kind == "i" else 0) ^ ((1 << width) - 1 if descending else 0)
    unsigned = b.elementwise(lambda values: bits_of(values) ^ flip, [var], np.dtype(f"u{width // 8}"))
    halves = [unsigned]
    if width == 64:
        high = b.elementwise(np.right_shift, [unsigned, b.constant(np.uint64(32))], unsigned.dtype)
        halves = [b.cast(half, np.dtype(np.uint32)) for half in (high, unsigned)]
    return [b.expand(half, key.dims) for half in halves]


def take_along(array: Any, order: Any, axis: int) -> Any:
    if axis != array.ndim - 1 or not array.flags.c_contiguous or not order.size:
        return np.take_along_axis(array, order, axis)
    row_starts = np.arange(0, array.size, array.shape[-1]).reshape(*array.shape[:-1], 1)
    return array.ravel().take(order + row_starts)


def _orderer(axis: int, length: int, count: int) -> Kernel:
    """The first `count` positions of the stable order of some digits.

    Digits are packed above each element's position, so numpy's vectorised sort of plain integers
    does the work, a word at a time from the least significant.
    """
    position_bits = max(length - 1, 1).bit_length()

    def stable_order(*digits: Any) -> Any:
        remaining = [np.moveaxis(digit, axis, -1) for digit in digits]
        last = remaining[0].ndim - 1
        order: Any = None
        while remaining:
            word, used = [], position_bits
            while remaining and used + 8 * remaining[-1].itemsize <= 64:
                word.append((remaining.pop(), used))
                used += 8 * word[-1][0].itemsize
            dtype: Any = np.uint32 if used <= 32 else np.uint64
            packed = np.arange(length, dtype=dtype)
            for digit, shift in word:
                shifted = (digit if order is None else take_along(digit, order, last)).astype(dtype, order="C")
                shifted <<= dtype(shift)
                packed = np.bitwise_or(shifted, packed, out=shifted)
            if not remaining and 0 < count < length:
                packed.partition(count - 1)
            packed = packed if remaining else packed[..., :count]
            packed.sort()
            step = (packed & dtype((1 << position_bits) - 1)).astype(INDEX)
            order = step if order is None else take_along(order, step, last)
        return np.moveaxis(order, -1, axis)

    return stable_order


def _network_orderer(less: Kernel, axis: int) -> Kernel:
    """Batcher's merge exchange. Ties are settled by position, which makes it stable."""

    def network_order(*arrays: Any) -> list[Any]:
        columns = [np.moveaxis(array, axis, 0).copy() for array in arrays]
        length = len(columns[0])
        positions = np.arange(length)
        order = np.broadcast_to(positions.reshape(-1, *[1] * (columns[0].ndim - 1)), columns[0].shape).copy()
        carried = [*columns, order]
        top = 1 << max(length - 1, 1).bit_length() - 1
        stage = top
        while stage:
            merge, offset, distance = top, 0, stage
            while True:
                devices.check_time()
                low = positions[: max(length - distance, 0)]
                low = low[low & stage == offset]
                high = low + distance
                pairs = [(column[low], column[high]) for column in columns]
                [ahead] = less(*(each for pair in pairs for each in pair))
                [behind] = less(*(each for pair in pairs for each in pair[::-1]))
                swap = np.where(ahead == behind, order[low] > order[high], behind)
                for column in carried:
                    first, second = column[low], column[high]
                    column[low], column[high] = (
                        scalar_math.select(swap, second, first),
                        scalar_math.select(swap, first, second),
                    )
                if merge == stage:
                    break
                merge, offset, distance = merge // 2, stage, merge - stage
            stage //= 2
        return [np.moveaxis(order, 0, axis)]

    return network_order


def sort_order(b: Lowering, comparator: Computation, operands: Sequence[Val], axis: int, count: int) -> Var:
    """The positions along `axis` of the first `count` elements in the comparator's order."""
    dims = common_dims(operands)
    twice = [operand for operand in operands for _ in range(2)]
    keys = _Comparator(comparator).keys(comparator.root_id) if is_elementwise(b.module, comparator) else None
    if keys is None:
        kernel = _network_orderer(vectorised(b, comparator, twice), axis)
        [order] = b.emit_many(kernel, [b.dense(operand) for operand in operands], [(dims, INDEX)])
        first = (*[slice(None)] * axis, slice(count))
        return b.emit(lambda array: array[first].copy(), [order], (*dims[:axis], count, *dims[axis + 1 :]), INDEX)
    values = mapped_values(b, comparator, twice)
    digits = [
        digit for key in keys for digit in _digits(b, values[key.instruction], key.descending, key.order == "TOTAL")
    ]
    return _order_by(b, digits, axis, count)


def _order_by(b: Builder, digits: Sequence[Var], axis: int, count: int) -> Var:
    dims = digits[0].shape
    return b.emit(_orderer(axis, dims[axis], count), digits, (*dims[:axis], count, *dims[axis + 1 :]), INDEX, rows=axis)


def reordered(b: Builder, x: Val, order: Var, axis: int) -> Val:
    def reorder(array: Any, positions: Any) -> Any:
        return take_along(array, positions, axis)

    return Val(x.type, order.shape, b.emit(reorder, [b.dense(x), order], order.shape, x.var.dtype, rows=axis))


def rows_of(array: Any, axis: int) -> Any:
    """Flat, with `axis` running fastest."""
    return np.moveaxis(array, axis, -1).ravel()


def from_rows(flat: Any, like: Any, axis: int) -> Any:
    return np.moveaxis(flat.reshape(np.moveaxis(like, axis, -1).shape), -1, axis)


def _with_open_ties(b: Lowering, differ: Kernel, results: Sequence[Val], axis: int, count: int) -> list[Val]:
    """The first `count` of sorted `results`. `differ` is a comparator that holds where neighbours are not tied."""
    site, dims = b.site, results[0].dims
    first = (*[slice(None)] * axis, slice(count))

    def reorder_ties(*arrays: Any) -> list[Any]:
        choice, rows = devices.choice(site), [np.moveaxis(array, axis, -1) for array in arrays]
        starts_group = np.ones(rows[0].shape, bool)
        [starts_group[..., 1:]] = differ(*(part for each in rows for part in (each[..., :-1], each[..., 1:])))
        if starts_group[..., : count + 1].all():
            return [array[first] for array in arrays]
        groups, flat = np.cumsum(starts_group), [each.ravel() for each in rows]
        if choice.seed is not None:
            order = np.lexsort([choice.generator(choice.seed).random(len(groups)), groups])
            flat = [each[order] for each in flat]
        guides = [choice.guide(position, array[first]) for position, array in enumerate(arrays)]
        if any(guides):
            whole = [each and Guide(*(rows_of(shapes.pad_to(part, dims), axis) for part in each)) for each in guides]
            order = nearest_order(groups, flat, whole)
            flat = [each[order] for each in flat]
        chosen = [from_rows(each, array, axis)[first] for each, array in zip(flat, arrays, strict=True)]
        return choice.made(OPEN_TIES, chosen)

    kept = [ArrayShape(result.type, (*dims[:axis], count, *dims[axis + 1 :])) for result in results]
    return b.emit_vals(reorder_ties, [b.dense(result) for result in results], kept)


@rule("sort")
def _sort(b: Lowering, op: Op, *operands: Val) -> Tree:
    [axis] = op.proto.dimensions
    if math.prod(common_dims(operands)) == 0:
        return shapes.unflatten(op.shape, operands)
    order = sort_order(b, b.called(op), operands, axis, operands[0].dims[axis])
    results = [reordered(b, operand, order, axis) for operand in operands]
    if b.numerics.choosing and not op.proto.is_stable and operands[0].dims[axis] > 1:
        less = vectorised(b, b.called(op), [result for result in results for _ in range(2)])
        results = _with_open_ties(b, less, results, axis, operands[0].dims[axis])
    return shapes.unflatten(op.shape, results)


def top_k(b: Builder, x: Val, count: int, largest: bool) -> tuple[Val, Val]:
    axis = len(x.dims) - 1
    require(0 <= count <= x.dims[axis], "k is larger than the last dimension")
    order = _order_by(b, _digits(b, x, largest, total=True), axis, count)
    return reordered(b, x, order, axis), Val(S32, order.shape, b.cast(order, S32.dtype))


def _values_differ(value: Any, next_value: Any, *_: Any) -> list[Any]:
    return [bits_of(value) != bits_of(next_value)]


@rule("topk")
def _topk(b: Lowering, op: Op, x: Val) -> Tree:
    if not b.numerics.choosing or op.proto.is_stable or 0 in op.leaves[0].dims:
        return top_k(b, x, op.proto.k, op.proto.largest)
    ranked = top_k(b, x, x.dims[-1], op.proto.largest)
    return tuple(_with_open_ties(b, _values_differ, ranked, len(x.dims) - 1, op.proto.k))
