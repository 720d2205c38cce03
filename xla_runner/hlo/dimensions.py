"""Which sizes in a module must change together, so that it can be resized and stay valid."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, MutableSequence, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import TypeAlias

from xla_runner.hlo import editing
from xla_runner.hlo.module import Instruction, Module, parameters, root, shape_of
from xla_runner.literals import codec, shapes
from xla_runner.proto.xla_data_pb2 import ShapeProto


@dataclass(eq=False)
class Size:
    """One number in the proto: a dimension, or an attribute that scales with one."""

    original: int
    write: Callable[[int], None]
    extent: "Extent" = field(init=False)

    def __post_init__(self) -> None:
        self.extent = Extent([self])


@dataclass(eq=False)
class Extent:
    """Sizes that keep their proportions. Each is a whole multiple of their unit."""

    sizes: list[Size]
    is_fixed: bool = False
    # Positions along it meet, as in a sum, or matter, as in an iota. Otherwise each can be computed alone.
    is_mixed: bool = False
    # An op takes single positions along it, as a loop takes one layer of a stack.
    is_indexed: bool = False

    @property
    def unit(self) -> int:
        return math.gcd(*(each.original for each in self.sizes))

    def resize(self, unit: int) -> None:
        original = self.unit
        for each in self.sizes:
            each.write(each.original // original * unit)


# The sizes of one array, and those of the arrays of one value.
Axes: TypeAlias = list[Size]
Arrays: TypeAlias = list[Axes]


def _listed(numbers: MutableSequence[int]) -> Axes:
    return [Size(number, partial(numbers.__setitem__, position)) for position, number in enumerate(numbers)]


def _field(message: object, name: str) -> Size:
    return Size(getattr(message, name), partial(setattr, message, name))


def _array_shapes(shape: ShapeProto) -> Iterator[ShapeProto]:
    if isinstance(shapes.from_proto(shape), shapes.ArrayShape):
        yield shape
    for element in shape.tuple_shapes:
        yield from _array_shapes(element)


def _tie(*sizes: Size, mixed: bool = False) -> None:
    extent = max((each.extent for each in sizes), key=lambda each: len(each.sizes))
    for other in {each.extent for each in sizes} - {extent}:
        extent.sizes += other.sizes
        extent.is_fixed |= other.is_fixed
        extent.is_mixed |= other.is_mixed
        extent.is_indexed |= other.is_indexed
        for each in other.sizes:
            each.extent = extent
    extent.is_mixed |= mixed or len({each.original for each in sizes}) > 1


def _fix(*sizes: Size) -> None:
    for each in sizes:
        each.extent.is_fixed = each.extent.is_mixed = True


def _mix(sizes: Iterable[Size]) -> None:
    for each in sizes:
        each.extent.is_mixed = True


def _alike(*arrays: Axes) -> None:
    """Scalars aside, as in a clamp or a select."""
    for sizes in zip(*filter(None, arrays), strict=True):
        _tie(*sizes)


def _same_values(*values: Arrays) -> None:
    for arrays in zip(*values, strict=True):
        _alike(*arrays)


def _at(axes: Axes, positions: Iterable[int]) -> Axes:
    return [axes[position] for position in positions]


def _without(axes: Axes, positions: Iterable[int]) -> Axes:
    left_out = set(positions)
    return [each for position, each in enumerate(axes) if position not in left_out]


def _window_of(whole: Size, *window: Size) -> None:
    """A window of one element fits a dimension of any size."""
    _mix([whole])
    if window[0].original == 1:
        _fix(*window)
        whole.extent.is_indexed = True
    else:
        _tie(whole, *window, mixed=True)


def _reshape(before: Axes, after: Axes) -> None:
    """In each run of dimensions with the same product on both sides, the largest of each side change together."""
    sides = [[each for each in axes if each.original != 1] for axes in (before, after)]
    while all(sides):
        runs = [[side.pop(0)] for side in sides]
        while len(set(products := [math.prod(each.original for each in run) for run in runs])) > 1:
            smaller = products.index(min(products))
            runs[smaller].append(sides[smaller].pop(0))
        largest = [max(run, key=lambda each: each.original) for run in runs]
        _tie(*largest, mixed=len(runs[0]) + len(runs[1]) > 2)
        _fix(*(each for each in chain(*runs) if each not in largest))


def _dot(op: Instruction, result: Axes, lhs: Axes, rhs: Axes) -> None:
    numbers = op.dot_dimension_numbers
    sides = (
        (lhs, numbers.lhs_batch_dimensions, numbers.lhs_contracting_dimensions),
        (rhs, numbers.rhs_batch_dimensions, numbers.rhs_contracting_dimensions),
    )
    batches = [_at(axes, batch) for axes, batch, _ in sides]
    summed = [_at(axes, contracting) for axes, _, contracting in sides]
    free = [_without(axes, [*batch, *contracting]) for axes, batch, contracting in sides]
    _alike(*batches)
    _alike(*summed)
    _mix(summed[0])
    _alike(result, batches[0] + free[0] + free[1])


def _convolution(op: Instruction, result: Axes, lhs: Axes, rhs: Axes) -> None:
    numbers = op.convolution_dimension_numbers
    batch = [lhs[numbers.input_batch_dimension], result[numbers.output_batch_dimension]]
    inputs = [lhs[numbers.input_feature_dimension], rhs[numbers.kernel_input_feature_dimension]]
    outputs = [rhs[numbers.kernel_output_feature_dimension], result[numbers.output_feature_dimension]]
    _fix(*(each for each in (*result, *lhs, *rhs) if each not in (*batch, *inputs, *outputs)))
    if op.feature_group_count > 1:
        _tie(inputs[0], *outputs, _field(op, "feature_group_count"), mixed=True)
        _fix(inputs[1])
    else:
        _tie(*inputs, mixed=True)
    if op.batch_group_count > 1:
        _tie(batch[0], *outputs, _field(op, "batch_group_count"), mixed=True)
        _fix(batch[1])
    else:
        _tie(*batch)
    _tie(*outputs)


def _windowed(op: Instruction, *arrays: Axes) -> None:
    for window, *sizes in zip(op.window.dimensions, *filter(None, arrays), strict=True):
        steps = (window.size, window.stride, window.base_dilation)
        if steps == (1, 1, 1) and not (window.padding_low or window.padding_high):
            _tie(*sizes)
        else:
            _fix(*sizes)


def _slice(op: Instruction, result: Axes, operand: Axes) -> None:
    for part, taken, whole in zip(op.slice_dimensions, result, operand, strict=True):
        _tie(taken, whole, _field(part, "limit"), *[_field(part, "start")] * bool(part.start))
        if part.stride != 1:
            _fix(whole)


def _pad(op: Instruction, result: Axes, operand: Axes, _: Axes) -> None:
    for padding, padded, whole in zip(op.padding_config.dimensions, result, operand, strict=True):
        edges = [_field(padding, name) for name in ("edge_padding_low", "edge_padding_high") if getattr(padding, name)]
        _tie(padded, whole, *edges, mixed=bool(edges))
        if padding.interior_padding:
            _fix(whole)


def _dynamic_slice(op: Instruction, result: Axes, operand: Axes, *starts: Axes) -> None:
    _fix(*chain(*starts))
    for whole, *window in zip(operand, result, _listed(op.dynamic_slice_sizes), strict=True):
        _part_of(whole, *window)


def _part_of(whole: Size, *window: Size) -> None:
    """A window that is the whole dimension can start only at 0."""
    if window[0].original == whole.original:
        _tie(whole, *window)
    else:
        _window_of(whole, *window)


def _dynamic_update(op: Instruction, result: Axes, operand: Axes, update: Axes, *starts: Axes) -> None:
    _fix(*chain(*starts))
    _alike(result, operand)
    for whole, window in zip(operand, update, strict=True):
        _part_of(whole, window)


def _gather(op: Instruction, result: Axes, operand: Axes, indices: Axes) -> None:
    numbers, window = op.gather_dimension_numbers, _listed(op.gather_slice_sizes)
    _fix(*indices[numbers.index_vector_dim :][:1])
    _alike(_without(result, numbers.offset_dims), _without(indices, [numbers.index_vector_dim]))
    _alike(_at(operand, numbers.operand_batching_dims), _at(indices, numbers.start_indices_batching_dims))
    dropped = [*numbers.collapsed_slice_dims, *numbers.operand_batching_dims]
    _alike(_at(result, numbers.offset_dims), _without(window, dropped))
    for whole, part in zip(operand, window, strict=True):
        _part_of(whole, part)


def _scatter(op: Instruction, results: Arrays, operands: Arrays) -> None:
    numbers, count = op.scatter_dimension_numbers, len(results)
    operand, indices, update = operands[0], operands[count], operands[-1]
    _alike(*results, *operands[:count])
    _alike(*operands[count + 1 :])
    _fix(*indices[numbers.index_vector_dim :][:1])
    scattered = _without(indices, [numbers.index_vector_dim])
    _alike(_without(update, numbers.update_window_dims), scattered)
    _alike(_at(operand, numbers.input_batching_dims), _at(indices, numbers.scatter_indices_batching_dims))
    dropped = [*numbers.inserted_window_dims, *numbers.input_batching_dims]
    _mix([*scattered, *_at(operand, dropped)])
    for whole, part in zip(_without(operand, dropped), _at(update, numbers.update_window_dims), strict=True):
        _part_of(whole, part)
    if op.unique_indices:
        # Fewer places could not take as many distinct indices.
        _fix(*_at(operand, numbers.scatter_dims_to_operand_dims))


def _reduce(op: Instruction, results: Arrays, operands: Arrays) -> None:
    _alike(*operands)
    _alike(*results, _without(operands[0], op.dimensions))
    _mix(_at(operands[0], op.dimensions))


def _along_dimensions(op: Instruction, results: Arrays, operands: Arrays) -> None:
    """All arrays are alike but along `dimensions`, where they keep their proportions."""
    _alike(*results, *operands)
    _mix(_at(results[0], op.dimensions))


def _collective(op: Instruction, results: Arrays, operands: Arrays) -> None:
    _same_values(results, operands)
    for axes in results:
        _mix(_at(axes, op.dimensions))
        if op.opcode == "all-to-all" and op.dimensions:
            [size] = _at(axes, op.dimensions)
            _tie(size, Size(size.original // len(op.replica_groups[0].replica_ids), lambda _: None))


def _along_the_last(op: Instruction, results: Arrays, operands: Arrays) -> None:
    _alike(*(axes[:-1] for axes in (*results, *operands)))
    _fix(*(axes[-1] for axes in (*results, *operands)))


def _iota(op: Instruction, result: Axes) -> None:
    _mix(_at(result, op.dimensions))


# Rules for ops with one result, which get it and each operand.
_OF_ONE_ARRAY: dict[str, Callable[..., None]] = {
    "broadcast": lambda op, result, operand: _alike(_at(result, op.dimensions), operand),
    "convolution": _convolution,
    "dot": _dot,
    "dynamic-slice": _dynamic_slice,
    "dynamic-update-slice": _dynamic_update,
    "gather": _gather,
    "iota": _iota,
    "pad": _pad,
    "reshape": lambda op, result, operand: _reshape(operand, result),
    "slice": _slice,
    "transpose": lambda op, result, operand: _alike(result, _at(operand, op.dimensions)),
}
# Rules that get all the results and all the operands.
_OF_ALL_ARRAYS: dict[str, Callable[[Instruction, Arrays, Arrays], None]] = {
    **dict.fromkeys(("concatenate", "reverse", "sort"), _along_dimensions),
    **dict.fromkeys(("all-gather", "all-reduce", "all-to-all", "collective-permute", "reduce-scatter"), _collective),
    **dict.fromkeys(("copy", "opt-barrier", "tuple"), lambda op, results, operands: _same_values(results, operands)),
    **dict.fromkeys(("reduce-window", "select-and-scatter"), lambda op, *sides: _windowed(op, *chain(*sides))),
    **dict.fromkeys(("topk", "TopK"), _along_the_last),
    "constant": lambda op, results, _: _mix(chain(*results)),
    "parameter": lambda *_: None,
    "reduce": _reduce,
    "scatter": _scatter,
}
# Their operands may happen to have the shape of their result.
_NOT_ELEMENTWISE = ("cholesky", "custom-call", "fft", "ragged-dot", "rng", "rng-bit-generator", "triangular-solve")


class Dimensions:
    """Resizing an extent changes `working`, a copy of the module."""

    def __init__(self, module: Module) -> None:
        self._original, self.working = module, module.replace(proto=editing.copy_of(module))
        self._arrays: dict[tuple[int, int], Arrays] = {}
        for computation in self.working.proto.computations:
            for each in computation.instructions:
                self._arrays[computation.id, each.id] = [_listed(one.dimensions) for one in _array_shapes(each.shape)]
            instructions = {each.id: each for each in computation.instructions}
            for each in computation.instructions:
                operands = [instructions[number] for number in each.operand_ids]
                self._relate(computation.id, each, operands)

    def of(self, computation_id: int, instruction: Instruction) -> Arrays:
        return self._arrays[computation_id, instruction.id]

    @property
    def extents(self) -> list[Extent]:
        """Those that can change."""
        sizes = (each for arrays in self._arrays.values() for axes in arrays for each in axes)
        return [each for each in dict.fromkeys(size.extent for size in sizes) if not each.is_fixed and each.unit > 1]

    def _relate(self, home: int, op: Instruction, operands: Sequence[Instruction]) -> None:
        results, values = self.of(home, op), [self.of(home, each) for each in operands]
        arrays, kind = list(chain(*values)), op.custom_call_target or op.opcode
        everything = list(chain(*results, *arrays))
        if any(leaf.dynamic for leaf in shapes.leaves(shape_of(op))) or not all(each.original for each in everything):
            _fix(*everything)
        elif kind in _OF_ONE_ARRAY and op.opcode != "custom-call" and len(arrays) <= self._most_operands(op):
            _OF_ONE_ARRAY[kind](op, results[0], *arrays)
        elif kind in _OF_ALL_ARRAYS:
            _OF_ALL_ARRAYS[kind](op, results, arrays)
        elif kind == "get-tuple-element":
            start = len(shapes.leaves(tuple(shape_of(operands[0])[: op.tuple_index])))
            _same_values(results, arrays[start : start + len(results)])
        elif kind == "bitcast":
            _reshape(*(_in_memory(self.of(home, each)[0], each) for each in (operands[0], op)))
        elif kind in ("call", "conditional", "fusion", "while"):
            self._relate_callees(op, results, values)
        elif op.opcode not in _NOT_ELEMENTWISE and _have_one_shape([*results, *arrays]):
            _alike(*results, *arrays)
        else:
            _relate_by_size(op, everything)

    @staticmethod
    def _most_operands(op: Instruction) -> float:
        """A sparse or scaled product has more."""
        return 2 if op.opcode in ("dot", "convolution") else math.inf

    def _relate_callees(self, op: Instruction, results: Arrays, operands: list[Arrays]) -> None:
        for position, callee in enumerate(self.working.called(op)):
            given = operands[position + 1 : position + 2] if op.opcode == "conditional" else operands
            for parameter, operand in zip(parameters(callee), given, strict=True):
                _same_values(self.of(callee.id, parameter), operand)
            is_condition = op.opcode == "while" and position == 1
            _same_values(results, operands[0] if is_condition else self.of(callee.id, root(callee)))

    def resized(self) -> Module:
        """A module of the present sizes, whose constants are cropped to them."""
        proto = editing.copy_of(self.working)
        for computation in proto.computations:
            for each in computation.instructions:
                if each.opcode == "constant" and each.literal.shape != each.shape:
                    value, shape = codec.from_proto(each.literal), shape_of(each)
                    cropped = shapes.map_tree(lambda leaf, array: array[shapes.corner(leaf.dims)], shape, value)
                    each.literal.CopyFrom(codec.to_proto(cropped, shape))
                if each.operand_shapes_with_layout:
                    operands = {operand.id: operand for operand in computation.instructions}
                    for constrained, number in zip(each.operand_shapes_with_layout, each.operand_ids, strict=True):
                        constrained.dimensions[:] = operands[number].shape.dimensions
            editing.declare_signature(proto, computation)
        return self._original.replace(proto=proto)


def _in_memory(axes: Axes, instruction: Instruction) -> Axes:
    return _at(axes, shapes.leaves(shape_of(instruction))[0].order or range(len(axes)))


def _have_one_shape(arrays: Arrays) -> bool:
    return len({tuple(each.original for each in axes) for axes in arrays if axes}) <= 1


def _relate_by_size(op: Instruction, sizes: Axes) -> None:
    """With no rule, equal sizes are taken to be one. A size that is alone, or in the op's config, stays."""
    equal: defaultdict[int, Axes] = defaultdict(list)
    for each in sizes:
        equal[each.original].append(each)
    for number, alike in equal.items():
        _tie(*alike, mixed=True)
        if len(alike) == 1 or op.opcode in ("bitcast-convert", "fft") or b"%d" % number in op.backend_config:
            _fix(*alike)
