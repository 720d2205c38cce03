"""What the custom calls of LAPACK, cuBLAS, cuDNN and their kin ask of their operands."""

import math
from collections.abc import Iterator

from xla_runner.hlo.dataflow import Flow
from xla_runner.inputs.needs import INF, Need

_DEFINITE = ("potrf", "$cholesky")
_REGULAR = ("trsm_ffi", "getrf_ffi", "$triangularSolve", "LuDecomposition", "cholesky_update")
_TRIDIAGONAL = ("gtsv", "tridiagonal_solve")
_MATRIX_PRODUCTS = ("__cublas$gemm", "__cublas$lt$matmul")
_CONVOLUTIONS = ("__cudnn$convForward", "__cudnn$convBiasActivationForward")
_ATTENTION = ("__cudnn$fmha", "te_fused_attn_")
# With neighbours in (-1, 1), a diagonal above this dominates.
_DOMINANT = 2


def terms_of_call(call: Flow) -> int:
    """About how many terms each sum of a library's product has; 0 for any other call, and for a workspace."""
    target, operands = call.instruction.custom_call_target, call.operands
    if call.position or len(operands) < 2:
        return 0
    if target.startswith(_CONVOLUTIONS):
        kernel, numbers = operands[1].shape, call.instruction.convolution_dimension_numbers
        return kernel.size // max(kernel.dims[numbers.kernel_output_feature_dimension], 1)
    if not target.startswith(_MATRIX_PRODUCTS):
        return 0
    left, right, result = (math.prod(each.shape.dims[-2:]) for each in (*operands[:2], call))
    return math.isqrt(left * right // max(result, 1))


def demands(call: Flow) -> Iterator[tuple[Flow, Need]]:
    target, operands = call.instruction.custom_call_target, call.operands
    if call.position or not operands:
        return
    if target.startswith("AssumeGather"):
        yield operands[0], Need(strict=True)
    elif any(name in target for name in _DEFINITE):
        yield operands[0], Need(matrix="definite")
    elif any(name in target for name in _REGULAR):
        yield operands[0], Need(matrix="regular")
    elif any(name in target for name in _TRIDIAGONAL):
        yield operands[1], Need(_DOMINANT, INF)
    elif target.endswith("$f8"):
        yield from ((each, Need(0, INF)) for each in operands[2:] if each.shape.size == 1)
    elif target.startswith(_ATTENTION):
        yield from _lengths(operands)
    elif "sparse_csr_mat" in target or "sparse_coo_mat" in target or target == "cpu_csr_sparse_dense_ffi":
        # Which extent an index has depends on whether the matrix is transposed.
        extent = min(call.shape.dims[0], operands[3].shape.dims[0])
        is_plain = target.startswith("cpu_")
        yield from _structure(call, (call.shape.dims[0], operands[3].shape.dims[0]) if is_plain else (extent, extent))
    elif "sparse_" in target and "_todense" in target:
        yield from _structure(call, call.shape.dims)


def _lengths(operands: list[Flow]) -> Iterator[tuple[Flow, Need]]:
    """A GPU reads out of bounds for a length beyond the array. Heads and tokens come in either order."""
    tokens = min(operands[0].shape.dims[1:3], default=1)
    yield from ((each, Need(1, tokens, strict=True)) for each in operands if each.shape.type.kind == "signed")


def _structure(call: Flow, dims: tuple[int, ...]) -> Iterator[tuple[Flow, Need]]:
    target, (data, first, second, *_) = call.instruction.custom_call_target, call.operands
    rows, columns = (second, first) if "sparse_csr_" in target else (first, second)
    yield columns, Need(0, dims[1] - 1, strict=True)
    if "csr" in target:
        yield rows, Need(0, data.shape.size, strict=True, is_sorted=True, spans_its_range=True)
    else:
        yield rows, Need(0, dims[0] - 1, strict=True, is_sorted=True)
