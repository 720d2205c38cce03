"""Emitting nodes. Constants are folded, invariants leave loops, and results are rounded here."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np

from xla_runner import limits
from xla_runner.errors import InputError
from xla_runner.hlo.module import Instruction
from xla_runner.interpreter import blocking, buffers, codegen, devices
from xla_runner.interpreter.graph import UNIT_AXES, Function, Kernel, Memory, Node, Scope, Val, Var
from xla_runner.interpreter.numerics import Numerics, cast, flush_subnormals
from xla_runner.literals.shapes import ArrayShape, Dims
from xla_runner.literals.types import DType, ElementType
from xla_runner.rounding import noise
from xla_runner.rounding.behaviour import Accuracy
from xla_runner.rounding.precision import Hardware

_FOLD_UP_TO = 1 << 16
_HOIST_UP_TO_BYTES = 1 << 28
# A repeated node is shared only with a recent one, because sharing keeps its result alive.
_SHARE_WITHIN = 32
_NARROW_FROM = 1 << 16
# The rounding error of so few values does not average out over the elements that use them.
_SHARED_UP_TO = 64
# numpy runs its inner loop once for each row of a broadcast, which is slow for so few columns and so many elements.
_BY_COLUMN_UP_TO, _BY_COLUMN_FROM = 4, 1 << 12
_PLAIN_TYPES = set(map(np.dtype, ("?", "i4", "i8", "u4", "u8", "f4", "f8")))


class Builder:
    def __init__(self, numerics: Numerics, instrument: Callable[[Node], Kernel] | None = None) -> None:
        self.numerics = numerics
        self.scope = Scope()
        # The instruction that new nodes belong to.
        self.instruction: Instruction | None = None
        self.instrument = instrument
        # For a parameter in f64, and for rearrangements of one, the same values in their declared type.
        self.narrow: dict[Var, Var] = {}
        # The nodes that make those wide values. All of a large model's weights in f64 at once would not fit.
        self.widenings: set[Node] = set()

    @property
    def site(self) -> int:
        """What samples and choices know the current instruction by."""
        return self.instruction.id if self.instruction else 0

    def emit(
        self,
        kernel: Kernel,
        inputs: Sequence[Var],
        shape: Dims,
        dtype: DType,
        memory: Memory = Memory.FRESH,
        *,
        rows: int = 0,
        overwrites: Sequence[int] = (),
        picks: bool = False,
    ) -> Var:
        """The result of a kernel that depends on nothing but its inputs. One that `picks` only copies elements."""
        rearranges = picks or memory is Memory.WHOLE or memory is Memory.VIEW
        if rearranges and inputs[0] in self.narrow and dtype == inputs[0].dtype and math.prod(shape) <= inputs[0].size:
            source = self.narrow[inputs[0]]
            return self.widened(self.emit(kernel, [source, *inputs[1:]], shape, source.dtype, memory, rows=rows), dtype)
        scope = self.scope
        output = Var(shape, dtype, scope)
        homes = {var.scope for var in inputs}
        if homes <= {None} and (output.size <= _FOLD_UP_TO or memory is not Memory.FRESH):
            values = [var.constant for var in inputs]
            for position in overwrites:
                values[position] = buffers.copy(values[position])
            return self.constant(kernel(*values))
        if output.size > _FOLD_UP_TO and memory is Memory.FRESH:
            limits.require_memory(output.nbytes, "its result")
        while scope.hoists and scope not in homes and output.nbytes <= _HOIST_UP_TO_BYTES:
            assert scope.parent
            scope = output.scope = scope.parent
        key = kernel, *inputs
        if len(scope.nodes) - scope.known.get(key, -_SHARE_WITHIN) < _SHARE_WITHIN:
            return scope.nodes[scope.known[key]].outputs[0]
        scope.known[key] = len(scope.nodes)
        scope.nodes.append(Node(kernel, inputs, [output], self.instruction, [memory], False, overwrites, False, rows))
        return output

    def emit_many(
        self,
        kernel: Kernel,
        inputs: Sequence[Var],
        outputs: Sequence[tuple[Dims, DType]],
        memory: Sequence[Memory | int] | None = None,
        **traits: Any,
    ) -> list[Var]:
        """The results of a kernel that returns a sequence. It is never folded, moved or shared."""
        made = [Var(shape, dtype, self.scope) for shape, dtype in outputs]
        memory = memory or [Memory.SHARED] * len(made)
        self.scope.nodes.append(Node(kernel, inputs, made, self.instruction, memory, unpacks=True, **traits))
        return made

    def emit_vals(
        self, kernel: Kernel, inputs: Sequence[Var], leaves: Sequence[ArrayShape | Val], **traits: Any
    ) -> list[Val]:
        """`emit_many` for results that are dense and in their storage type."""
        outputs = [(leaf.dims, self.numerics.storage(leaf.type)) for leaf in leaves]
        made = self.emit_many(kernel, inputs, outputs, **traits)
        return [Val(leaf.type, leaf.dims, var, bool(leaf.dynamic)) for leaf, var in zip(leaves, made, strict=True)]

    @staticmethod
    def constant(array: Any) -> Var:
        return Var(array.shape, array.dtype, None, array if array.shape else array[()])

    def scalar(self, element: ElementType, value: Any) -> Val:
        return Val(element, (), self.constant(np.array(value, self.numerics.storage(element))))

    def filled(self, element: ElementType, dims: Dims, value: Any) -> Val:
        return self.scalar(element, value)._replace(dims=dims)

    def parameter_var(self, shape: Dims, dtype: DType) -> Var:
        self.scope.parameters.append(Var(shape, dtype, self.scope))
        return self.scope.parameters[-1]

    def parameter(self, leaf: ArrayShape | Val) -> Val:
        var = self.parameter_var(leaf.dims, self.numerics.storage(leaf.type))
        return Val(leaf.type, leaf.dims, var, bool(leaf.dynamic))

    def elementwise(self, kernel: Kernel, inputs: Sequence[Var], dtype: DType, memory: Memory = Memory.FRESH) -> Var:
        shape: Dims = ()
        for var in inputs:
            if var.shape and var.shape != shape:
                shape = tuple(b if a == 1 else a for a, b in zip(shape, var.shape, strict=True)) if shape else var.shape
        if shape and 1 < shape[-1] <= _BY_COLUMN_UP_TO and _broadcasts_in_short_runs(kernel, inputs, shape):
            kernel = _by_column(kernel, dtype)
        return self.emit(kernel, inputs, shape, dtype, memory, rows=len(shape))

    def cast(self, var: Var, dtype: DType) -> Var:
        if var.dtype == dtype:
            return var
        # On one of numpy's own scalars, the type is several times quicker than `astype`.
        is_plain_scalar = not var.shape and not self.scope.vectorised and {var.dtype, dtype} <= _PLAIN_TYPES
        return self.elementwise(dtype.type if is_plain_scalar else cast(var.dtype, dtype), [var], dtype)

    def widened(self, var: Var, dtype: DType) -> Var:
        """Like `cast`, for a value that is to stay narrow for as long as it only moves."""
        wide = self.cast(var, dtype)
        if (
            wide is not var
            and wide.scope
            and wide.size >= _NARROW_FROM
            and wide.dtype.kind == "f"
            and wide not in self.narrow
        ):
            self.narrow[wide] = var
            self.widenings.add(wide.scope.nodes[-1])
        return wide

    def reshape(self, var: Var, shape: Dims) -> Var:
        if var.shape == shape:
            return var
        kernel, rows = _reshaper(var.shape, shape)
        # A scalar has no memory that could be overwritten.
        memory = Memory.WHOLE if shape and var.shape else Memory.FRESH if not shape else Memory.VIEW
        return self.emit(kernel, [var], shape, var.dtype, memory, rows=rows)

    def transpose(self, var: Var, permutation: Sequence[int]) -> Var:
        shape = tuple(var.shape[axis] for axis in permutation)
        moved = [axis for axis in permutation if var.shape[axis] != 1]
        if moved == sorted(moved):
            return self.reshape(var, shape)
        return self.emit(methodcaller("transpose", tuple(permutation)), [var], shape, var.dtype, Memory.WHOLE)

    def expand(self, var: Var, dims: Dims) -> Var:
        if var.shape == dims:
            return var
        if var.size == math.prod(dims):
            return self.reshape(var, dims)
        return self.emit(_broadcaster(dims), [var], dims, var.dtype, Memory.VIEW)

    def dense(self, val: Val) -> Var:
        """The value in its full shape and its storage type."""
        return self.expand(val.var, val.dims)

    def wide(self, val: Val, dtype: DType | None = None) -> Var:
        """The value as arithmetic reads it, with broadcasts still left out."""
        var = self.cast(val.var, dtype or self.numerics.compute(val.type))
        if self.numerics.flush_subnormals and var.dtype.kind in "fc":
            return self.elementwise(flush_subnormals, [var], var.dtype)
        return var

    def dense_wide(self, val: Val, dtype: DType | None = None) -> Var:
        return self.expand(self.wide(val, dtype), val.dims)

    def rounded(
        self,
        element: ElementType,
        dims: Dims,
        var: Var,
        accuracy: Accuracy = Accuracy.ROUNDED,
        converted: bool = False,
    ) -> Val:
        """The one place where a computed result becomes a value of its declared type."""
        numerics = self.numerics
        if element.is_inexact and numerics.flush_subnormals:
            var = self.cast(var, numerics.compute(element))
            var = self.elementwise(flush_subnormals, [var], var.dtype)
        elif element.is_inexact and numerics.sampled and (accuracy >= Accuracy.ROUNDED or element.bits < 16):
            shared = converted and var.size <= _SHARED_UP_TO and element.bits >= 16 and not self.scope.vectorised
            # Only XLA:GPU keeps excess precision in floats of 8 bits or fewer.
            quantises = element.bits < 16 and Hardware.GPU not in numerics.hardware
            result = noise.Result(element, max(accuracy, Accuracy.ROUNDED), self.site, shared, quantises)
            var = self.varying(self.cast(var, numerics.compute(element)))
            var = self.elementwise(noise.rounder(result, devices.sample), [var], var.dtype)
        return Val(element, dims, self.cast(var, numerics.storage(element)))

    def varying(self, var: Var) -> Var:
        """The same variable, hidden from constant folding, for kernels that differ between samples."""
        if var.scope is not None:
            return var
        scope = self.scope
        # A sample lasts for a whole run, so what follows from the variable may still leave its loops.
        while scope.hoists and scope.parent:
            scope = scope.parent
        with self.nested(scope):
            return self.emit_many(lambda: [var.constant], [], [(var.shape, var.dtype)])[0]

    @contextmanager
    def nested(self, scope: Scope) -> Iterator[Scope]:
        outer, instruction = self.scope, self.instruction
        self.scope = scope
        try:
            yield scope
        finally:
            self.scope, self.instruction = outer, instruction

    def compile(
        self,
        scope: Scope,
        results: Sequence[Var],
        donated: Collection[int] = (),
        unshared: Collection[int] = (),
        loop: str | None = None,
    ) -> Function:
        nodes = buffers.drop_dead(scope.nodes, results)
        if loop is not None:
            nodes = buffers.postpone_updates(nodes)
        nodes = blocking.block_chains(nodes, results)
        return codegen.generate(
            scope, nodes, results, donated=donated, unshared=unshared, loop=loop, instrument=self.instrument
        )


def require(condition: object, problem: str) -> None:
    if not condition:
        raise InputError(problem)


def _broadcasts_in_short_runs(kernel: Kernel, inputs: Sequence[Var], shape: Dims) -> bool:
    return (
        isinstance(kernel, np.ufunc)
        and math.prod(shape) >= _BY_COLUMN_FROM
        and all(var.shape for var in inputs)
        and any(var.shape[-2:] != shape[-2:] for var in inputs)
    )


@cache
def _by_column(ufunc: Kernel, dtype: DType) -> Kernel:
    def by_column(*arrays: Any) -> Any:
        operands = np.broadcast_arrays(*arrays)
        result: Any = np.empty(operands[0].shape, dtype)
        for column in range(result.shape[-1]):
            ufunc(*(each[..., column] for each in operands), out=result[..., column])
        return result

    return by_column


@lru_cache(maxsize=4096)
def _reshaper(source: Dims, target: Dims) -> tuple[Kernel, int]:
    require(math.prod(source) == math.prod(target), "a reshape must keep the number of elements")
    if [size for size in source if size != 1] != [size for size in target if size != 1]:
        return methodcaller("reshape", target), 0
    # Indexing names no extent, so it also serves for a block of the array.
    index: list[Any] = []
    remaining = list(reversed(source))
    for size in target:
        while size != 1 and remaining.pop() == 1:
            index.append(0)
        index.append(None if size == 1 else slice(None))
    index += [0] * len(remaining)
    while index and index[-1] == slice(None):
        index.pop()
    return itemgetter(index[0] if len(index) == 1 else tuple(index)), UNIT_AXES if target else 0


@lru_cache(maxsize=4096)
def _broadcaster(dims: Dims) -> Kernel:
    def broadcast(array: Any) -> Any:
        return np.broadcast_to(array, dims)

    def fill(array: Any) -> Any:
        filled = np.empty(dims, array.dtype)
        filled[...] = array
        return filled

    # Making a view costs more than filling a small array.
    return fill if math.prod(dims) <= 1024 else broadcast
