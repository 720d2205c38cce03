"""Factorisations are held to their defining properties."""

import struct
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import xla_runner
from tests.helpers import array, assert_passes, assert_same
from tests.libraries.calls import WORKSPACE, assert_close, call, like, module, normal
from tests.verdicts.judge import Judge

SQUARE, TALL = normal(5, 5), normal(5, 3)
DEFINITE = SQUARE @ SQUARE.T + np.eye(5, dtype=np.float32)


@pytest.mark.parametrize("maker", ["cu", "hip", "oneapi"])
def test_cholesky_reads_one_triangle_and_reports_failure(maker):
    batch = np.stack([np.tril(DEFINITE), -DEFINITE])
    factors, status = call(f"{maker}solver_potrf_ffi", [batch], [like(batch), "s32[2]"], "lower = true")
    assert_close(factors[0] @ factors[0].T, DEFINITE)
    assert_same(status, array([0, 1], "s32"))


def test_xlas_own_cholesky_call_and_an_update():
    factor, _, _ = call("__cusolver$cholesky", [DEFINITE], [like(DEFINITE), "f32[8]", "s32[]"], {"lower": False})
    factor, vector = np.triu(factor), normal(5)
    updated, _ = call("cu_cholesky_update_ffi", [factor, vector], [like(factor), like(vector)], "")
    assert_close(updated, np.linalg.cholesky(DEFINITE + np.outer(vector, vector)).T)


def test_lu_and_its_permutation():
    packed, pivots, _ = call("cusolver_getrf_ffi", [SQUARE], [like(SQUARE), "s32[5]", "s32[]"], "")
    order = call("hip_lu_pivots_to_permutation", [pivots - 1], "s32[5]", "")
    assert_close((np.tril(packed, -1) + np.eye(5)) @ np.triu(packed), SQUARE[order])
    assert_same(call("LuDecomposition", [SQUARE], [like(SQUARE), "s32[5]", "s32[5]"]), (packed, pivots - 1, order))
    swaps = array([[2, 2], [0, 1]], "s32")
    assert_same(call("cu_lu_pivots_to_permutation", [swaps], "s32[2,3]", ""), array([[2, 0, 1], [0, 1, 2]], "s32"))


@pytest.mark.parametrize(
    ("factor", "expand"),
    [("cusolver_geqrf_ffi", "cusolver_orgqr_ffi"), ("Qr", "ProductOfElementaryHouseholderReflectors")],
)
def test_qr(factor, expand):
    packed, scales = call(factor, [TALL], [like(TALL), "f32[3]"])
    q = call(expand, [packed, scales], like(TALL))
    assert_close(q @ np.triu(packed[:3]), TALL)
    assert_close(q.T @ q, np.eye(3))
    assert_close(
        call("cusolver_ormqr_ffi", [packed, scales, TALL], like(TALL), "left = true, transpose = true"), np.triu(packed)
    )


@pytest.mark.parametrize("name", ["Qr", "Eigh"])
def test_xlas_own_expansions_pass(name):
    text = module(
        name, [DEFINITE], [like(DEFINITE), "f32[5]"], extra='backend_config="1,1,15,1e-06"' * (name == "Eigh")
    )
    assert_passes(text, inputs=[[DEFINITE]])


def svd_case(name, matrix, transposed=False):
    rows, columns = matrix.shape
    count, by_columns = min(rows, columns), name in ("gesvdj", "gesvdp")
    vectors = [f"c64[{rows},{count}]", f"c64[{columns},{count}]" if by_columns else f"c64[{count},{columns}]"]
    results = [like(matrix, "c64"), f"f32[{count}]", *(vectors[::-1] if transposed else vectors), "s32[]"]
    config = "compute_uv = true, full_matrices = false" + ", transposed = true" * transposed
    return f"cusolver_{name}_ffi", [matrix], results, config


@pytest.mark.parametrize(("name", "wide"), [("gesvd", False), ("gesvd", True), ("gesvdj", True), ("gesvdp", False)])
def test_each_svd_has_its_own_order_of_vectors(name, wide):
    matrix, transposed = normal(*((3, 5) if wide else (5, 3)), element="c64"), wide and name == "gesvd"
    _, values, left, right, _ = call(*svd_case(name, matrix, transposed))
    left, right = (right, left) if transposed else (left, right)
    assert_close(left * values @ (right if name == "gesvd" else right.conj().T), matrix)


def test_other_phases_and_an_overwritten_matrix_pass_but_vectors_that_do_not_fit_fail():
    matrix = normal(5, 3, element="c64")
    judge = Judge(module(*svd_case("gesvdj", matrix)), matrix)
    _, values, u, v, status = judge.reference
    phases = array([1j, -1, (3 + 4j) / 5], "c64")
    assert judge.passes((matrix * np.nan, values, u * phases, v * phases, status))
    assert not judge.passes((matrix, values, u * phases, v, status))


def test_eigenvectors_may_have_other_signs():
    results = [like(DEFINITE), "f32[5]", "s32[]"]
    judge = Judge(module("hipsolver_syevd_ffi", [DEFINITE], results, "algorithm = 2 : ui8, lower = false"), DEFINITE)
    vectors, values, status = judge.reference
    assert_close(vectors * values @ vectors.T, DEFINITE)
    assert judge.passes((vectors * array([1, -1, -1, 1, -1], "f32"), values, status))
    assert not judge.passes((vectors[:, ::-1], values, status))


def test_general_eigenvectors_come_in_real_pairs():
    results = [like(SQUARE), "c64[5]", like(SQUARE), like(SQUARE), "s32[]"]
    _, values, _, packed, _ = call("cusolver_geev_ffi", [SQUARE], results, "left = false, right = true")
    first = np.flatnonzero(values.imag > 0)[0]
    vector = packed[:, first] + 1j * packed[:, first + 1]
    assert_close(SQUARE @ vector, values[first] * vector)
    assert_close(np.linalg.norm(vector), 1)


def test_real_pairs_may_have_any_order_and_phase(monkeypatch):
    monkeypatch.setattr("jax._src.lax.linalg.cuda_versions", SimpleNamespace(cusolver_get_version=lambda: 11800))
    text = jax.jit(jax.numpy.linalg.eig).trace(SQUARE).lower(lowering_platforms=("cuda",)).as_text()
    assert "cusolver_geev_ffi" in text
    judge = Judge(text, SQUARE)
    values, vectors = np.linalg.eig(SQUARE)
    order = np.argsort(np.abs(values), kind="stable")
    turned = vectors * np.where(values.imag == 0, -1, 0.6 + 0.8j * np.sign(values.imag)).astype(np.complex64)
    assert (order != np.arange(5)).any()
    assert judge.passes((values[order], turned[:, order]))
    assert judge.verdict((values[order], turned)) == "mismatch"
    assert judge.verdict((values, vectors * np.float32(1.001))) == "mismatch"


def test_a_config_that_cannot_be_read_is_not_taken_for_an_empty_one():
    with pytest.raises(xla_runner.RunnerError, match="no dictionary of attributes"):
        call("cusolver_potrf_ffi", [DEFINITE], [like(DEFINITE), "s32[]"], "lower = yes")


def test_a_symmetric_product_fills_the_lower_triangle():
    found = call("cusolver_syrk_ffi", [TALL, SQUARE, *array([2, 3], "f32")], like(SQUARE), "transpose = false")
    assert_close(found, np.where(np.tri(5), 2 * TALL @ TALL.T + 3 * SQUARE, SQUARE))


@pytest.mark.parametrize("name", ["cusparse_gtsv2_ffi", "tridiagonal_solve_perturbed_ffi"])
@pytest.mark.parametrize("size", [1, 2, 5])
def test_tridiagonal_systems(name, size):
    (below, diagonal, above), sides = normal(3, 2, size), normal(2, size, 3)
    found = call(name, [below, diagonal, above, sides], like(sides), "")
    matrix = np.diag(below[1, 1:], -1) + np.diag(diagonal[1]) + np.diag(above[1, :-1], 1)
    assert_close(found[1], np.linalg.solve(matrix, sides[1]))


def test_a_zero_pivot_is_perturbed_by_a_rounding_error():
    ones, side = np.ones(2, np.float32), array([[0], [1]], "f32")
    found = call("tridiagonal_solve_perturbed_ffi", [ones, ones, ones, side], like(side), "")
    assert_close(found, [[-(2.0**23)], [2.0**23]])


MATRIX = array([[1, 0, 2], [0, 3, 0], [5, 0, 4]], "f32")
DATA, ROWS = array([1, 2, 3, 5, 4], "f32"), array([0, 0, 1, 2, 2], "s32")
COLUMNS, STARTS = array([0, 2, 1, 0, 2], "s32"), array([0, 2, 3, 5], "s32")
FORMATS = {"csr": (DATA, COLUMNS, STARTS), "coo": (DATA, ROWS, COLUMNS)}


@pytest.mark.parametrize("dense", [TALL.T, TALL[0]], ids=["matrix", "vector"])
def test_a_sparse_product_on_cpu(dense):
    operands = [DATA, STARTS, COLUMNS, dense]
    text = module("cpu_csr_sparse_dense_ffi", operands, like(dense), "", "api_version=API_VERSION_TYPED_FFI")
    judge = Judge(text, *operands)
    assert_close(judge.reference, MATRIX @ dense)
    assert judge.passes(judge.on_xla())
    assert not judge.passes(judge.reference * np.float32(1.0001))


@pytest.mark.parametrize("name", FORMATS)
def test_sparse_matrices_on_gpu(name):
    sparse, dense = FORMATS[name], TALL.T
    assert_same(call(f"cusparse_{name}_todense_ffi_v2", sparse, like(MATRIX), ""), MATRIX)
    results = [like(DATA), *(like(each, "s32") for each in sparse[1:])]
    assert_same(call(f"cusparse_{name}_fromdense_ffi_v2", [MATRIX], results, ""), sparse)
    found = call(f"hipsparse_{name}_matmat_ffi_v2", [*sparse, dense], like(dense), "transpose = true")
    assert_close(found, MATRIX.T @ dense)
    for transposes, matrix in enumerate([MATRIX, MATRIX.T]):
        descriptor = struct.pack("<12i", 0, 2, 3, 3, 5, 1, 0, 0, 3, 0, 3, transposes)
        config = 'opaque = "' + "".join(f"\\{byte:02X}" for byte in descriptor) + '"'
        found, _ = call(f"cusparse_{name}_matvec_ffi", [*sparse, TALL[0]], ["f32[3]", WORKSPACE], config)
        assert_close(found, matrix @ TALL[0])


def test_a_sparse_system():
    found = call("cusolver_csrlsvqr_ffi", [*FORMATS["csr"], TALL[0]], "f32[3]", "reorder = 1 : i32, tol = 1.0e-06")
    assert_close(MATRIX @ found, TALL[0])


@pytest.mark.parametrize(("starts", "columns"), [(STARTS, COLUMNS + 1), (STARTS[::-1], COLUMNS), (STARTS + 1, COLUMNS)])
def test_sparse_indices_out_of_range_are_an_error(starts, columns):
    with pytest.raises(xla_runner.RunnerError, match="indices of a sparse matrix"):
        call("cpu_csr_sparse_dense_ffi", [DATA, starts, columns, TALL[0]], "f32[3]", "")


@pytest.mark.parametrize("name", ["cusolver_getrf_ffi", "lapack_sgetrf_ffi"])
def test_an_unknown_attribute_is_refused_by_name(name):
    with pytest.raises(xla_runner.RunnerError, match=f"{name} with the config field pivot"):
        call(name, [SQUARE], [like(SQUARE), "s32[5]", "s32[]"], "pivot = false")
