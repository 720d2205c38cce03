"""A dozen JAX programs, sized for timing. They stand for modules that the interpreter was not tuned to."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tests.jax_programs import among, integers, normal

PROGRAMS = []
KEY = np.array([3, 4], np.uint32)


@among(PROGRAMS)
def kalman_filter_scan(dtype):
    def smooth(transition, observations):
        def step(state, observation):
            mean, covariance = transition @ state[0], transition @ state[1] @ transition.T + 0.1 * jnp.eye(6)
            gain = covariance[:, 0] / (covariance[0, 0] + 1)
            return (mean + gain * (observation - mean[0]), covariance - jnp.outer(gain, covariance[0])), mean

        return lax.scan(step, (jnp.zeros(6), jnp.eye(6)), observations)[1]

    return smooth, (normal(dtype, 6, 6, scale=0.3), normal(dtype, 3000))


@among(PROGRAMS)
def selective_state_space(dtype):
    def mix(gates, x):
        return lax.associative_scan(lambda a, b: (a[0] * b[0], b[0] * a[1] + b[1]), (jax.nn.sigmoid(gates), x))[1]

    return mix, (normal(dtype, 2048, 512), normal(dtype, 2048, 512, seed=1))


@among(PROGRAMS)
def langevin_sampler(dtype):
    def sample(key, x):
        def step(x, key):
            return x - 0.01 * x**3 + 0.1 * jax.random.normal(key, x.shape), None

        return lax.scan(step, x, jax.random.split(jax.random.wrap_key_data(key), 30))[0]

    return sample, (KEY, normal(dtype, 256, 64))


@among(PROGRAMS)
def gumbel_top_k(dtype):
    def sample(key, logits):
        return lax.top_k(logits + jax.random.gumbel(jax.random.wrap_key_data(key), logits.shape), 8)

    return sample, (KEY, normal(dtype, 16, 8000))


@among(PROGRAMS)
def int8_mlp(dtype):
    def infer(x, *weights):
        for weight in weights:
            x = jnp.clip(lax.dot(x, weight, preferred_element_type=jnp.int32) >> 10, 0, 127).astype(jnp.int8)
        return x

    return infer, [(integers(255, *dims) - 127).astype(np.int8) for dims in [(128, 512), (512, 768), (768, 256)]]


@among(PROGRAMS)
def fp8_matmul(dtype):
    def multiply(a, b):
        scales = [448 / jnp.abs(each).max() for each in (a, b)]
        small = [(each * scale).astype(jnp.float8_e4m3fn) for each, scale in zip((a, b), scales, strict=True)]
        return (lax.dot(*small, preferred_element_type=jnp.float32) / (scales[0] * scales[1])).astype(jnp.bfloat16)

    return multiply, (normal(dtype, 384, 512), normal(dtype, 512, 384))


@among(PROGRAMS)
def strided_convolution_gradient(dtype):
    def score(kernels, images):
        for kernel in kernels:
            images = jax.nn.silu(lax.conv(images, kernel, (2, 2), "SAME"))
        return images.var()

    kernels = [normal(dtype, 16, 3, 5, 5, scale=0.1), normal(dtype, 32, 16, 3, 3, scale=0.1)]
    return jax.grad(score, (0, 1)), (kernels, normal(dtype, 8, 3, 64, 64))


@among(PROGRAMS)
def key_value_cache(dtype):
    def decode(weights, x):
        def step(position, state):
            keys, values, x = state
            query, key, value = jnp.einsum("bd,tde->tbe", x, weights)
            keys, values = keys.at[:, position].set(key), values.at[:, position].set(value)
            scores = jnp.where(jnp.arange(512) <= position, jnp.einsum("be,bse->bs", query, keys), -1e9)
            return keys, values, jnp.tanh(x + jnp.einsum("bs,bse->be", jax.nn.softmax(scores), values))

        return lax.fori_loop(0, 100, step, (jnp.zeros((4, 512, 64)), jnp.zeros((4, 512, 64)), x))[2]

    return decode, (normal(dtype, 3, 64, 64, scale=0.1), normal(dtype, 4, 64))


@among(PROGRAMS)
def multi_key_sort(dtype):
    return (lambda *columns: lax.sort(columns, num_keys=3)), (
        integers(20, 30000),
        integers(300, 30000),
        normal(dtype, 30000),
    )


@among(PROGRAMS)
def embedding_gradient(dtype):
    def loss(table, ids):
        return jnp.tanh(table[ids].mean(1)).sum()

    return jax.grad(loss), (normal(dtype, 10000, 64), integers(10000, 512, 20))


@among(PROGRAMS)
def n_body(dtype):
    def simulate(positions):
        def step(_, state):
            offsets = state[0][None] - state[0][:, None]
            velocities = state[1] + 1e-3 * (offsets * lax.rsqrt((offsets**2).sum(-1, keepdims=True) + 0.1) ** 3).sum(1)
            return state[0] + 0.01 * velocities, velocities

        return lax.fori_loop(0, 10, step, (positions, jnp.zeros_like(positions)))

    return simulate, (normal(dtype, 400, 3),)


@among(PROGRAMS)
def viterbi(dtype):
    def best_path(transitions, emissions):
        def forward(scores, emission):
            candidates = scores[:, None] + transitions
            return candidates.max(0) + emission, candidates.argmax(0)

        scores, pointers = lax.scan(forward, emissions[0], emissions[1:])
        return lax.scan(lambda state, row: (row[state], state), scores.argmax(), pointers, reverse=True)[1]

    return best_path, (normal(dtype, 48, 48), normal(dtype, 300, 48))
