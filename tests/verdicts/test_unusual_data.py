"""Inputs and programs at the rim of the error model: f64, repeated terms, the ends of a range, hidden choices."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, nn

from tests.helpers import hlo
from tests.verdicts.judge import Judge, rms, with_element

random = np.random.default_rng
normal = random(0).normal


def on_xla(function, *arguments):
    with jax.enable_x64(True):
        judge = Judge(jax.jit(function, keep_unused=True).lower(*arguments).as_text(), *arguments)
    return judge, judge.on_xla()


def f32(*dims, scale=1.0, seed=0):
    return random(seed).normal(0, scale, dims).astype(np.float32)


def c64(*dims):
    return (f32(*dims) + 1j * f32(*dims, seed=1)).astype(np.complex64)


def near_one(dtype):
    return (1 + random(0).integers(0, 100, 3000) / 1024).astype(dtype)


def payload(keys, values):
    return lax.sort((keys, values), num_keys=1, is_stable=False)[1]


def tied_keys(seed=0):
    return random(seed).integers(0, 10, 200).astype(np.int32)


HONEST = {
    "eig of a real matrix": (jnp.linalg.eig, f32(12, 12)),
    "an f64 reciprocal": (lambda x: x / 10, normal(size=20000)),
    "f64 constants merged": (lambda x: x + 0.1 + 0.2, normal(size=20000)),
    "an f64 lean, amplified": (lambda a: jnp.linalg.matrix_power(a / 6, 9), normal(size=(32, 32))),
    "an f64 function at its worst": (jnp.log1p, np.linspace(-0.4142, -0.4, 16)),
    "an f64 residual": (lambda a, b: a @ jnp.linalg.solve(a, b) - b, normal(size=(30, 30)), normal(size=30)),
    "a c128 modulus": (lambda a: a * a.conj(), normal(size=2000) + 1j * normal(size=2000)),
    "a term that vanishes": (lambda x: (x - 1) + 1e-8, near_one(np.float32)),
    "a guard that vanishes": (lambda x: jnp.log(1 - nn.sigmoid(300 * (x - 1)) + 1e-8), near_one(np.float32)),
    "a running product": (lambda x: jnp.cumprod(x, 1), f32(50, 120)),
    "a running sum of one f16": (lambda x: jnp.cumsum(x, 1), np.full((20, 1000), 0.1086, np.float16)),
    "a running sum of one f64": (lambda x: jnp.cumsum(x, 1), np.full((20, 1000), 0.1637)),
    "products that underflow": (jnp.dot, f32(40, 100, scale=1e-19), f32(100, 40, scale=1e-19, seed=1)),
    "partial sums that overflow": (jnp.dot, f32(40, 100, scale=4e18), f32(100, 40, scale=4e18, seed=1)),
    "a gather by an unstable sort": (lambda k, v: v[payload(k, jnp.arange(200))], tied_keys(), f32(200)),
    "counts behind near-ties": (
        lambda x: (jnp.cumsum(-jnp.sort(-nn.softmax(x)), 1) < 0.9).sum(1),
        f32(50, 400).astype(jnp.bfloat16),
    ),
}


@pytest.mark.parametrize("name", HONEST)
def test_xla_passes(name):
    judge, result = on_xla(*HONEST[name])
    assert judge.passes(result)


def test_elements_that_cancel_may_show_the_error_that_the_last_rounding_hides_in_the_others():
    x = np.random.default_rng(2).uniform(-1, 1, (16, 7, 7, 16, 16)).astype(np.float32)
    judge, result = on_xla(lambda x: x - x.sum((1, 2, 4), keepdims=True) / 25088, x)
    assert judge.outputs(result)[0].verdict in ("match", "rounding")


def test_a_running_sum_in_a_hidden_order_is_inconclusive_but_its_settled_ends_are_checked():
    judge, result = on_xla(lambda k, v: jnp.cumsum(payload(k, v)), tied_keys(), f32(200))
    assert judge.verdict(result) == "inconclusive"
    assert judge.verdict(with_element(result, -1, result[-1] + 0.01)) == "mismatch"


def test_a_hidden_order_keeps_every_value():
    judge, result = on_xla(lambda k, v: payload(k, v) * 1.3, tied_keys(), f32(200))
    assert judge.passes(result)
    assert "the same values in some order" in judge.reason(np.repeat(result[::2], 2))


@pytest.mark.parametrize("function", [jnp.linalg.inv, lambda a: jnp.linalg.qr(a)[0]])
def test_large_entries_do_not_blunt_what_is_packed_beside_them(function):
    judge, result = on_xla(function, (f32(16, 16) + 6 * np.eye(16, dtype=np.float32)) * 1e7)
    assert judge.passes(result)
    assert judge.verdict(result * np.float32(1.001)) == "mismatch"


def test_one_complex_singular_vector_negated():
    judge, (u, s, vh) = on_xla(jnp.linalg.svd, c64(3, 8, 8))
    assert judge.passes((u, s, vh))
    assert judge.verdict((with_element(u, np.s_[1, :, -1], -u[1, :, -1]), s, vh)) == "mismatch"


def test_eigenvalues_repeated_or_zero():
    judge, values = on_xla(jnp.linalg.eigvals, c64(3, 8, 8))
    assert judge.passes(values[:, ::-1].copy())
    assert judge.verdict(with_element(values, (0, 0), values[0, 3])) == "mismatch"
    assert judge.verdict(values * 0) == "mismatch"


@pytest.mark.parametrize(("dtype", "garbage"), [(jnp.int8, -128), (jnp.float8_e4m3fn, np.nan)])
def test_garbage_does_not_hide_among_many_near_ties(dtype, garbage):
    judge, result = on_xla(lambda x: jnp.round(x * 21.3).astype(dtype), f32(64, 128).astype(jnp.bfloat16))
    assert judge.passes(result)
    assert [judge.verdict(with_element(result, (1, at), garbage)) for at in range(4)] == ["mismatch"] * 4


def test_a_rounded_mask_excuses_no_score_in_a_costly_module():
    def scores(x, w):
        for _ in range(6):
            x = jnp.tanh(x @ w) + x
        return jnp.where(jnp.tri(512, dtype=bool), x, -1e9)

    judge, result = on_xla(scores, *(f32(512, 512, scale=each).astype(jnp.bfloat16) for each in (1, 1 / 22)))
    real_error = rms((result - judge.exact)[np.tri(512, dtype=bool)])
    wrong = with_element(result, (400, 100), judge.exact[400, 100] + 30 * real_error)
    assert judge.reason(wrong).startswith("off by up to")


@pytest.mark.parametrize("end", [-np.inf, np.nan])
def test_a_sum_of_squares_overflows_one_way(end):
    judge, result = on_xla(lambda x: (x * x * 9).sum(1) / 100, f32(40, 100, scale=30).astype(np.float16))
    assert judge.passes(result)
    assert judge.verdict(np.full_like(result, end)) == "mismatch"


def test_a_conversion_that_saturates_is_named():
    values = f32(1000, scale=1e5)
    judge, _ = on_xla(lambda x: x.astype(np.float16), values)
    assert judge.reason(np.clip(values, -65504, 65504).astype(np.float16)) == "saturates, where it should overflow"


def drawing(element, distribution, rest):
    return hlo(
        f"x = {element}[5000] parameter(0) a = {element}[] constant(0) b = {element}[] constant(1) "
        f"r = {element}[5000] rng(a, b), distribution=rng_{distribution} {rest}"
    )


@pytest.mark.parametrize("element", ["f32", "bf16"])
def test_added_noise_must_be_there_and_of_the_right_shape(element):
    judge = Judge(drawing(element, "normal", f"s = {element}[5000] add(x, r)"))
    [[x]] = judge.arguments
    assert judge.passes(judge.on_xla())
    assert judge.verdict(x) == "mismatch"
    assert "tail" in judge.reason((x + random(0).uniform(-1.73, 1.73, 5000)).astype(x.dtype))


def test_two_rng_ops_draw_apart():
    second = "q = f32[5000] rng(a, b), distribution=rng_uniform s = (f32[5000], f32[5000]) tuple(r, q)"
    judge = Judge(drawing("f32", "uniform", second))
    first, _ = result = judge.on_xla()
    assert judge.passes(result)
    assert judge.reason((first, first)) == "rng gives the same numbers twice"


def test_a_division_by_a_shared_value_may_round_its_reciprocal_wherever_it_stands():
    generator = np.random.default_rng(0)
    x, divisor = generator.uniform(-1, 1, 20_000).astype(np.float32), np.float32(0.37)
    # What a sample does at an op follows from its position. At 60, six independent samples all left it unrounded.
    for position in range(56, 64):
        padding = "".join(f"unused{each} = f32[] constant(0)\n" for each in range(position))
        lines = "x = f32[20000] parameter(0)\n d = f32[] parameter(1)\n b = f32[20000] broadcast(d)\n r = f32[20000] divide(x, b)"
        judge = Judge(hlo(padding + lines), x, np.asarray(divisor))
        assert judge.verdict(x * (1 / divisor)) != "mismatch", position
