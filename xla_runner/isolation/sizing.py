"""Fitting each piece into its share of the time and the memory, by estimates that are the same on every machine."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xla_runner.hlo.dimensions import Dimensions, Extent
from xla_runner.hlo.module import Computation, Instruction, Module, by_id, parameters, root
from xla_runner.isolation.sampling import Sampling
from xla_runner.literals.shapes import count_elements

# What any piece takes to be cut out, compiled and run, however small it is.
SECONDS_FOR_ANY_PIECE = 0.12
_LEAST_SHARE = 0.03
# Sizes keep their remainder by the largest of these that leaves room, since kernels go wrong in their last tile.
_TILES = (128, 64, 32, 16, 8, 4, 2, 1)
# A sample has room for both edges, some borders of tiles, and random rows.
_LEAST_SAMPLE = 16
_LEAST_SIZE = 2
# They make no array of their own.
_FREE = ("bitcast", "broadcast", "call", "constant", "fusion", "get-tuple-element", "parameter", "reshape", "tuple")


class Work(NamedTuple):
    """In elements, over all devices."""

    given: float
    computed: float
    returned: float
    multiplications: float


# Seconds for each on two cores, and bytes. A whole check also draws, evaluates twice and judges.
_TARGET_SECONDS = Work(given=3e-9, computed=0.5e-9, returned=2e-9, multiplications=0.02e-9)
_CHECK_SECONDS = Work(given=20e-9, computed=6e-9, returned=50e-9, multiplications=0.1e-9)
_TARGET_BYTES = Work(given=12, computed=4, returned=12, multiplications=0)
_CHECK_BYTES = Work(given=24, computed=8, returned=48, multiplications=0)


def _multiplications(op: Instruction, operands: Sequence[Instruction]) -> float:
    if op.opcode == "dot":
        summed = (operands[0].shape.dimensions[axis] for axis in op.dot_dimension_numbers.lhs_contracting_dimensions)
        return count_elements(op.shape) * math.prod(summed)
    kernel = operands[1].shape
    outputs = kernel.dimensions[op.convolution_dimension_numbers.kernel_output_feature_dimension]
    return count_elements(op.shape) * count_elements(kernel) / max(outputs, 1)


def _steps_for_each_element(op: Instruction) -> float:
    if op.opcode in ("sort", "topk") or op.custom_call_target == "TopK":
        return 30
    if op.opcode in ("reduce-window", "select-and-scatter"):
        return min(math.prod(each.size for each in op.window.dimensions), 30)
    return 4 if op.opcode in ("gather", "scatter", "custom-call", "rng-bit-generator") else 1


def _inside(module: Module, computation: Computation) -> tuple[float, float]:
    computed = multiplications = 0.0
    instructions = by_id(computation)
    for op in computation.instructions:
        operands = [instructions[number] for number in op.operand_ids]
        if op.opcode not in _FREE:
            computed += max(count_elements(each.shape) for each in (op, *operands)) * _steps_for_each_element(op)
        if op.opcode in ("dot", "convolution"):
            multiplications += _multiplications(op, operands)
        for callee in module.called(op) if op.opcode in ("call", "conditional", "fusion", "while") else ():
            of_callee = _inside(module, callee)
            computed, multiplications = computed + of_callee[0], multiplications + of_callee[1]
    return computed, multiplications


def work_of(module: Module) -> Work:
    computed, multiplications = _inside(module, module.entry)
    given = sum(count_elements(each.shape) for each in parameters(module.entry))
    on_one_device = (given, computed, count_elements(root(module.entry).shape), multiplications)
    return Work(*(module.devices * each for each in on_one_device))


def _priced(work: Work, prices: Work) -> float:
    return sum(amount * price for amount, price in zip(work, prices, strict=True))


def seconds_for(module: Module) -> float:
    """Of a whole check, beyond what any piece takes."""
    return _priced(work_of(module), _CHECK_SECONDS)


def share_of(budget: float, needs: Sequence[float]) -> float:
    """The most seconds for one piece. What small pieces do not need goes to the large ones."""
    left = budget - len(needs) * SECONDS_FOR_ANY_PIECE
    for done, need in enumerate(sorted(needs)):
        if need > left / (len(needs) - done):
            return max(left / (len(needs) - done), _LEAST_SHARE)
        left -= need
    return math.inf


class Allowance(NamedTuple):
    seconds: float
    memory: int

    def load_of_target(self, module: Module) -> float:
        """1 where it is used up. The target alone may take half, and leave the rest to the reference."""
        work = work_of(module)
        return 2 * max(_priced(work, _TARGET_SECONDS) / self.seconds, _priced(work, _TARGET_BYTES) / self.memory)

    def load_of_check(self, module: Module) -> float:
        work = work_of(module)
        return max(_priced(work, _CHECK_SECONDS) / self.seconds, _priced(work, _CHECK_BYTES) / self.memory)


def _smaller(size: int, least: int) -> int:
    """About half of `size`, or `size` itself if it cannot be smaller."""
    for tile in _TILES:
        smaller = size // 2 // tile * tile + size % tile
        if max(least, tile) <= smaller < size:
            return smaller
    return size


class _Shrinking:
    def __init__(self, module: Module) -> None:
        self.dimensions = Dimensions(module)
        self.units = {extent: extent.unit for extent in self.dimensions.extents}

    def until(self, load: Callable[[Module], float], extents: Sequence[Extent], least: int) -> bool:
        """Halve the largest extent that helps, until the load is 1 at most. False if that is out of reach."""
        working, left = self.dimensions.working, list(extents)
        while (before := load(working)) > 1:
            left = [each for each in left if _smaller(self.units[each], least) < self.units[each]]
            savings = {extent: before - self._load_with(load, extent, least) for extent in left}
            # An extent that costs next to nothing keeps its size.
            helpful = [extent for extent in left if savings[extent] > max(savings.values()) / 4]
            if not helpful:
                return False
            # Fewer layers in a stack leave each layer its real shape.
            largest = max(helpful, key=lambda extent: (extent.is_indexed, self.units[extent]))
            self.units[largest] = _smaller(self.units[largest], least)
            largest.resize(self.units[largest])
        return True

    def _load_with(self, load: Callable[[Module], float], extent: Extent, least: int) -> float:
        extent.resize(_smaller(self.units[extent], least))
        found = load(self.dimensions.working)
        extent.resize(self.units[extent])
        return found

    @property
    def changes(self) -> list[str]:
        changed = {(extent.sizes[0].original, extent.unit, unit) for extent, unit in self.units.items()}
        return [f"{size} to {size // old * new}" for size, old, new in sorted(changed, reverse=True) if new != old]


@dataclass
class Sized:
    # What the reference runs. So does the target, unless there is a sampling.
    module: Module
    # Such as "8192 to 256".
    changes: Sequence[str] = ()
    sampling: Sampling | None = None


def fitted(piece: Module, allowance: Allowance, seed: int) -> Sized:
    """The piece as it is, or else sampled, or else shrunk. It may still be too large."""
    if allowance.load_of_check(piece) <= 1:
        return Sized(piece)
    for_target = _Shrinking(piece)
    if for_target.until(allowance.load_of_target, list(for_target.units), _LEAST_SIZE):
        whole = for_target.dimensions.resized() if for_target.changes else piece
        for_reference = _Shrinking(whole)
        separate = [extent for extent in for_reference.units if not extent.is_mixed]
        if for_reference.until(lambda part: 2 * allowance.load_of_check(part), separate, _LEAST_SAMPLE):
            sampling = Sampling(whole, for_reference.dimensions, for_reference.units, seed)
            return Sized(sampling.before, for_target.changes, sampling)
    for_target.until(allowance.load_of_check, list(for_target.units), _LEAST_SIZE)
    return Sized(for_target.dimensions.resized(), for_target.changes)
