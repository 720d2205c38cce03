"""The sparse matrices of jax.experimental.sparse, in cuSPARSE and on CPU, through scipy."""

import math
import struct
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from xla_runner.errors import RunnerError
from xla_runner.interpreter.builder import require
from xla_runner.interpreter.graph import Tree, Val
from xla_runner.interpreter.libraries import configs
from xla_runner.interpreter.libraries.composing import FULL_PRECISION, results, workspace
from xla_runner.interpreter.lowering import Lowering, Op
from xla_runner.interpreter.ops import linalg
from xla_runner.interpreter.ops.custom_calls import target
from xla_runner.interpreter.ops.products import Product
from xla_runner.literals.shapes import Dims
from xla_runner.rounding import routines

# An older product's descriptor is a C struct of ints. The sixth counts a batch, and the last is 1 to transpose.
_BATCH_COUNT = 5


@dataclass
class Config:
    transpose: bool = False
    opaque: str = ""


class _Structure(NamedTuple):
    """Where a matrix has elements. `rows` holds each element's, or if `compressed` where each row starts."""

    rows: Val
    columns: Val
    compressed: bool

    def builder(self, dims: Dims) -> Any:
        """From the elements, `rows` and `columns` to a matrix of scipy's."""
        compressed = self.compressed
        require(not compressed or self.rows.dims == (dims[0] + 1,), "it needs a start for each row, and an end")

        def build(data: Any, rows: Any, columns: Any) -> Any:
            from scipy.sparse import coo_array

            try:
                if compressed:
                    if rows[0] < 0 or rows[-1] > len(data) or (rows[1:] < rows[:-1]).any():
                        raise ValueError("the starts of its rows do not ascend within its elements")
                    used = slice(rows[0], rows[-1])
                    data, rows, columns = data[used], np.repeat(np.arange(dims[0]), np.diff(rows)), columns[used]
                return coo_array((data, (rows, columns)), shape=dims)
            except ValueError as error:
                raise RunnerError(f"the indices of a sparse matrix are not valid: {error}") from None

        return build


def _targets(*names: str) -> list[str]:
    """Calls of the second version have attributes in place of a descriptor, and no workspace."""
    return [f"cusparse_{name}_ffi{version}" for name in names for version in ("", "_v2")]


def _is_compressed(op: Op) -> bool:
    return "_csr_" in op.proto.custom_call_target


def _structure(op: Op, first: Val, second: Val) -> _Structure:
    return _Structure(second, first, True) if _is_compressed(op) else _Structure(first, second, False)


def _transposes(op: Op) -> bool:
    config = configs.from_attributes(Config, op)
    if not config.opaque:
        return config.transpose
    raw = config.opaque.encode(errors="surrogateescape")
    configs.refuse(op, len(raw) % 4, "this descriptor")
    numbers = [number for (number,) in struct.iter_unpack("<i", raw)]
    configs.refuse(op, numbers[_BATCH_COUNT] != 1, "a batch of matrices")
    configs.refuse(op, numbers[-1] not in (0, 1), f"the operation {numbers[-1]}")
    return bool(numbers[-1])


def _product(b: Lowering, op: Op, data: Val, structure: _Structure, dense: Val, transposes: bool) -> Tree:
    element, dims = op.leaves[0].type, (op.leaves[0].dims[0], *dense.dims[1:])
    require(len(dims) <= 2, "its dense operand must be a vector or a matrix")
    build = structure.builder((dense.dims[0], dims[0]) if transposes else (dims[0], dense.dims[0]))
    product = Product(b, element, FULL_PRECISION, [data, dense], min(math.prod(data.dims), dense.dims[0]))
    adapted = product.adapter()

    def sparse_product(values: Any, others: Any, rows: Any, columns: Any) -> Any:
        def bilinear(values: Any, others: Any) -> Any:
            matrix = build(values, rows, columns)
            # A product with one row comes back as a scalar.
            return np.reshape((matrix.T if transposes else matrix) @ others, dims)

        return adapted(bilinear)(values, others)

    inputs = [b.dense_wide(each, product.dtype) for each in product.operands]
    made = b.emit(sparse_product, [*inputs, b.dense(structure.rows), b.dense(structure.columns)], dims, product.dtype)
    return results(b, op, [b.rounded(element, dims, made)])


@target("cpu_csr_sparse_dense_ffi")
def _product_on_cpu(b: Lowering, op: Op, data: Val, starts: Val, columns: Val, dense: Val) -> Tree:
    configs.no_attributes(op)
    return _product(b, op, data, _Structure(starts, columns, compressed=True), dense, transposes=False)


@target(*_targets("csr_matvec", "csr_matmat", "coo_matvec", "coo_matmat"), scratch=workspace)
def _product_on_gpu(b: Lowering, op: Op, data: Val, first: Val, second: Val, dense: Val) -> Tree:
    return _product(b, op, data, _structure(op, first, second), dense, _transposes(op))


@target(*_targets("csr_todense", "coo_todense"), scratch=workspace)
def _to_dense(b: Lowering, op: Op, data: Val, first: Val, second: Val) -> Tree:
    configs.no_attributes(op, ignoring=["opaque"])
    structure, dims = _structure(op, first, second), op.leaves[0].dims
    build = structure.builder(dims)

    def to_dense(*arrays: Any) -> Any:
        return build(*arrays).toarray()

    inputs = [b.dense_wide(data), b.dense(structure.rows), b.dense(structure.columns)]
    return results(b, op, [b.rounded(data.type, dims, b.emit(to_dense, inputs, dims, inputs[0].dtype))])


@target(*_targets("csr_fromdense", "coo_fromdense"), scratch=workspace)
def _from_dense(b: Lowering, op: Op, matrix: Val) -> Tree:
    """Room that the matrix's elements do not need holds zeros."""
    configs.no_attributes(op, ignoring=["opaque"])
    leaves, compressed = op.leaves[:3], _is_compressed(op)
    [room], index = leaves[0].dims, leaves[1].type.dtype

    def padded(vector: Any, dtype: Any) -> Any:
        return np.concatenate([vector.astype(dtype), np.zeros(room - len(vector), dtype)])

    def from_dense(array: Any) -> list[Any]:
        rows, columns = (each[:room] for each in np.nonzero(array))
        data = padded(array[rows, columns], array.dtype)
        if compressed:
            return [data, padded(columns, index), np.searchsorted(rows, np.arange(len(array) + 1)).astype(index)]
        return [data, padded(rows, index), padded(columns, index)]

    return results(b, op, b.emit_vals(from_dense, [b.dense(matrix)], leaves))


@target("cusolver_csrlsvqr_ffi")
def _solve(b: Lowering, op: Op, data: Val, columns: Val, starts: Val, rhs: Val) -> Tree:
    # They say how to order the work, and when to call a matrix singular.
    configs.no_attributes(op, ignoring=["reorder", "tol"])
    [size] = rhs.dims
    build = _Structure(starts, columns, compressed=True).builder((size, size))

    def sparse_solve(values: Any, row_starts: Any, places: Any, side: Any) -> list[Any]:
        from scipy.sparse.linalg import splu

        matrix = build(values, row_starts, places).tocsc()
        try:
            return [splu(matrix).solve(side)]
        except RuntimeError as error:
            raise RunnerError(f"{op.proto.name}: its sparse matrix cannot be factored ({error})") from None

    operands = [data, starts, columns, rhs]
    return results(b, op, linalg.routine(b, sparse_solve, operands, op.leaves, routines.of_factoring(size)))
