"""JAX programs for any float type, on which verdicts are measured. Each gives a function with example arguments."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, nn

from tests.jax_programs import ANY_FLOAT, among, integers, normal

f32 = jnp.float32
WORKLOADS = list(ANY_FLOAT)
workload = among(WORKLOADS)
NHWC = ("NHWC", "HWIO", "NHWC")


def weight(dtype, *dims, gain=1.0, seed=0):
    return normal(dtype, *dims, scale=gain * dims[-2] ** -0.5, seed=seed)


def rms_norm(x):
    return (x * lax.rsqrt(jnp.mean(jnp.square(x.astype(f32)), -1, keepdims=True) + 1e-6)).astype(x.dtype)


def rotate(x):
    angles = jnp.arange(len(x))[:, None, None] * 1000.0 ** -jnp.linspace(0, 1, x.shape[-1] // 2)
    first, second = jnp.split(x, 2, -1)
    cos, sin = jnp.cos(angles).astype(x.dtype), jnp.sin(angles).astype(x.dtype)
    return jnp.concatenate([first * cos - second * sin, first * sin + second * cos], -1)


def decoder(x, qkv, mix, up, down):
    def block(x, weights):
        qkv, mix, up, down = weights
        q, k, v = jnp.moveaxis((rms_norm(x) @ qkv).reshape(len(x), 3, 4, -1), 1, 0)
        scores = jnp.einsum("qhd,khd->hqk", rotate(q), rotate(k)) / np.sqrt(q.shape[-1]).item()
        attention = nn.softmax(jnp.where(jnp.tri(len(x), dtype=bool), scores, -1e4))
        x = x + jnp.einsum("hqk,khd->qhd", attention, v).reshape(x.shape) @ mix
        gate, value = jnp.split(rms_norm(x) @ up, 2, -1)
        return x + (nn.silu(gate) * value) @ down, None

    return rms_norm(lax.scan(block, x, (qkv, mix, up, down))[0])


def decoder_weights(dtype, layers, width):
    return (
        weight(dtype, layers, width, 3 * width),
        weight(dtype, layers, width, width, gain=0.5),
        weight(dtype, layers, width, 4 * width),
        weight(dtype, layers, 2 * width, width, gain=0.5),
    )


@workload
def deep_decoder(dtype):
    return decoder, (normal(dtype, 112, 96), *decoder_weights(dtype, 32, 96))


@workload
def decoder_gradient(dtype):
    def loss(weights, x, head, labels):
        logits = (decoder(x, *weights) @ head).astype(f32)
        return -jnp.take_along_axis(nn.log_softmax(logits), labels[:, None], 1).mean()

    arguments = decoder_weights(dtype, 3, 64), normal(dtype, 48, 64), weight(dtype, 64, 200), integers(200, 48)
    return jax.value_and_grad(loss), arguments


@workload
def biased_attention_gradient(dtype):
    """The keys' bias has no effect, so its gradient is rounding noise."""

    def loss(weights, biases, x):
        q, k, v = (x @ w + b for w, b in zip(weights, biases, strict=True))
        return jnp.square((nn.softmax(q @ k.T / 8) @ v).astype(f32)).sum()

    weights, biases = (
        [make(seed) for seed in range(3)]
        for make in (
            lambda seed: weight(dtype, 64, 64, seed=seed),
            lambda seed: normal(dtype, 64, scale=0.1, seed=seed),
        )
    )
    return jax.grad(loss, (0, 1)), (weights, biases, normal(dtype, 40, 64))


@workload
def residual_network(dtype):
    def features(x, kernels):
        for kernel in kernels:
            change = lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=NHWC)
            x = nn.relu(x + change)
        return x

    return features, (normal(dtype, 2, 18, 18, 24), normal(dtype, 8, 3, 3, 24, 24, scale=0.04))


@workload
def batch_norm_training_step(dtype):
    def loss(kernels, gains, biases, x):
        for kernel, gain, bias in zip(kernels, gains, biases, strict=True):
            y = lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=NHWC) + bias
            x = nn.relu((y - y.mean((0, 1, 2))) * lax.rsqrt(y.var((0, 1, 2)) + 1e-3) * (1 + gain))
        return jnp.square(x.astype(f32) - 0.3).sum()

    small = [normal(dtype, 3, 24, scale=0.1, seed=seed) for seed in range(2)]
    arguments = normal(dtype, 3, 3, 3, 24, 24, scale=0.07), *small, normal(dtype, 4, 12, 12, 24)
    return jax.value_and_grad(loss, (0, 1, 2)), arguments


@workload
def relu_mlp_gradient(dtype):
    def loss(weights, biases, x):
        for w, b in zip(weights, biases, strict=True):
            x = nn.relu(x @ w + b)
        return jnp.square(x.astype(f32) - 1).mean(0).sum()

    arguments = weight(dtype, 4, 128, 128, gain=1.4), normal(dtype, 4, 128, scale=0.1), normal(dtype, 384, 128)
    return jax.grad(loss, (0, 1, 2)), arguments


@workload
def clipped_momentum_step(dtype):
    def step(w, momentum, x, y):
        gradient = jax.grad(lambda w: jnp.abs(jnp.tanh(x @ w) - y).mean())(w)
        norm = jnp.sqrt(jnp.sum(jnp.square(gradient.astype(f32)))).astype(dtype)
        clipped = gradient / jnp.maximum(norm, 1e-3)
        momentum = 0.9 * momentum + clipped
        return w - 0.1 * momentum, momentum, clipped, norm

    return step, (
        weight(dtype, 100, 110),
        normal(dtype, 100, 110, scale=0.01),
        normal(dtype, 96, 100),
        normal(dtype, 96, 110),
    )


@workload
def plain_product(dtype):
    return jnp.matmul, (normal(dtype, 120, 1500), weight(dtype, 1500, 100))


@workload
def gram_of_positives(dtype):
    return lambda x: jnp.abs(x) @ jnp.abs(x).T / 700, (normal(dtype, 110, 700),)


@workload
def softmax_rows(dtype):
    return lambda x: (nn.softmax(3 * x), nn.log_softmax(x), nn.logsumexp(x, 1)), (normal(dtype, 100, 300),)


@workload
def layer_norm_in_own_type(dtype):
    def normalise(x, gain):
        centred = x - lax.reduce_sum(x, [1])[:, None] / x.shape[1]
        return centred / jnp.sqrt(lax.reduce_sum(centred * centred, [1])[:, None] / x.shape[1] + 1e-3) * gain

    return normalise, (normal(dtype, 130, 96), normal(dtype, 96))


@workload
def variance_by_moments(dtype):
    return lambda x: jnp.mean((x + 3) ** 2, 1) - jnp.mean(x + 3, 1) ** 2, (normal(dtype, 400, 50),)


@workload
def activations(dtype):
    functions = nn.gelu, nn.silu, nn.softplus, nn.elu, nn.sigmoid, nn.mish, nn.hard_swish, nn.log_sigmoid, jnp.tanh
    return lambda x: [function(3 * x) for function in functions], (normal(dtype, 100, 120),)


@workload
def elementary_functions(dtype):
    def evaluate(x, y):
        size = jnp.abs(x) + 0.01
        return jnp.sin(4 * x), jnp.log(size), size**y, jnp.arctan2(x, y), lax.erf(x), jnp.expm1(x), jnp.log1p(size)

    return evaluate, (normal(dtype, 12000), normal(dtype, 12000, seed=1))


@workload
def constant_chains(dtype):
    return lambda x: (x / 3 * 0.7 * 1.3, (x + 0.1) + 7.3 - 2.9, x / 7 / 11, (x * 0.3).T * 1.7), (
        normal(dtype, 100, 101),
    )


@workload
def cross_products(dtype):
    def products(a, b):
        outer = a[:, :1] * b[:, 0]
        return jnp.cross(a, a), jnp.cross(a, b), outer - (b[:, :1] * a[:, 0]).T, outer - outer.T

    return products, (normal(dtype, 110, 3), normal(dtype, 110, 3, seed=1))


@workload
def pooling(dtype):
    def pool(x):
        sums = [lax.reduce_window(x * x, 0.0, lax.add, (1, size, size, 1), (1, 2, 2, 1), "SAME") for size in (3, 12)]
        return *sums, lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME"), x.mean((1, 2))

    return pool, (normal(dtype, 2, 32, 32, 20),)


@workload
def cumulative_sums(dtype):
    return lambda x: (jnp.cumsum(x, 1), jnp.cumsum(jnp.abs(x), 0), jnp.cumprod(1 + x / 50, 1)), (
        normal(dtype, 40, 300),
    )


@workload
def segment_statistics(dtype):
    def statistics(x, segments):
        total = jax.ops.segment_sum(x, segments, 100)
        return total, jax.ops.segment_sum(x * x, segments, 100), jax.ops.segment_max(x + total[segments], segments, 100)

    return statistics, (normal(dtype, 2000, 100), integers(100, 2000))


@workload
def keyed_dropout(dtype):
    def layer(key, x, w):
        hidden = nn.gelu(x @ w)
        keep = jax.random.bernoulli(jax.random.wrap_key_data(key), 0.9, hidden.shape)
        return jnp.where(keep, hidden / 0.9, 0)

    return layer, (np.array([3, 4], np.uint32), normal(dtype, 100, 64), weight(dtype, 64, 128))


@workload
def routed_experts(dtype):
    def route(x, gate, experts):
        scores, chosen = lax.top_k(nn.softmax(x @ gate), 2)
        outputs = jnp.einsum("td,edh->teh", x, experts)
        return jnp.einsum("tk,tkh->th", scores, jnp.take_along_axis(outputs, chosen[..., None], 1)), chosen

    return route, (normal(dtype, 200, 48), weight(dtype, 48, 8), weight(dtype, 8, 48, 64))


@workload
def nearest_neighbours(dtype):
    def search(points):
        squares = (points * points).sum(1)
        distances = squares[:, None] + squares - 2 * points @ points.T
        return distances, jnp.argsort(distances), jnp.argmax(distances, 1)

    return search, (normal(dtype, 110, 16),)


@workload
def fake_quantised_layers(dtype):
    def run(x, weights):
        for w in weights:
            step = jnp.abs(x).max(1, keepdims=True) / 127
            x = jnp.tanh(jnp.round(x / step) * step @ w)
        return x

    return run, (normal(dtype, 160, 64), weight(dtype, 3, 64, 64))


@workload
def lstm(dtype):
    def run(w, xs):
        def cell(state, x):
            h, c = state
            keep, write, show, new = jnp.split(jnp.concatenate([h, x], 1) @ w, 4, 1)
            c = nn.sigmoid(keep + 1) * c + nn.sigmoid(write) * jnp.tanh(new)
            h = nn.sigmoid(show) * jnp.tanh(c)
            return (h, c), h

        return lax.scan(cell, (jnp.zeros((8, 32), dtype),) * 2, xs)[1]

    return run, (weight(dtype, 48, 128), normal(dtype, 50, 8, 16))


@workload
def leapfrog_orbits(dtype):
    def orbit(position, velocity):
        def step(_, state):
            position, velocity = state
            gaps = position[:, None] - position
            velocity = velocity - 0.002 * (gaps * ((gaps**2).sum(-1, keepdims=True) + 0.3) ** -1.5).sum(1)
            return position + 0.05 * velocity, velocity

        return lax.fori_loop(0, 20, step, (position, velocity))

    return orbit, (normal(dtype, 50, 3), normal(dtype, 50, 3, seed=1))


@workload
def newton_until_converged(dtype):
    def roots(x):
        square = jnp.abs(x) + 0.5

        def far(state):
            return (jnp.abs(state[0] ** 2 - square).max() > 0.02) & (state[1] < 30)

        return lax.while_loop(far, lambda state: ((state[0] + square / state[0]) / 2, state[1] + 1), (square, 0))

    return roots, (normal(dtype, 500),)


@workload
def sinkhorn(dtype):
    def transport(cost):
        def step(plan, _):
            plan = plan / plan.sum(1, keepdims=True)
            return plan / plan.sum(0), None

        return lax.scan(step, jnp.exp(-jnp.abs(cost)), length=10)[0]

    return transport, (normal(dtype, 100, 100),)


@workload
def contrastive_metrics(dtype):
    def metrics(a, b):
        a, b = (each / jnp.linalg.norm(each, axis=1, keepdims=True) for each in (a, a + b))
        logits = 10 * a @ b.T
        hits = logits.argmax(1) == jnp.arange(len(a))
        return -jnp.diagonal(nn.log_softmax(logits)).mean(), hits.mean(), logits.sum(), logits.max()

    return metrics, (normal(dtype, 90, 12), normal(dtype, 90, 12, seed=1))


@workload
def key_value_cache_update(dtype):
    def append(cache, x, w, position):
        cache = lax.dynamic_update_slice(cache, x @ w, (position, 0))
        visible = jnp.arange(len(cache)) < position + len(x)
        return cache, x @ cache.T + jnp.where(visible, 0, -3e4).astype(dtype)

    return append, (normal(dtype, 200, 64), normal(dtype, 60, 64), weight(dtype, 64, 64), np.int32(70))


@workload
def image_filters(dtype):
    def filters(image):
        blur = jnp.full((5, 5, 1, 3), 1 / 25, dtype)
        blurred = lax.conv_general_dilated(image, blur, (1, 1), "SAME", dimension_numbers=NHWC, feature_group_count=3)
        resized = jax.image.resize(image, (1, 90, 90, 3), "bilinear")
        return jnp.clip(2 * image - blurred, -1, 1), resized, jnp.floor(blurred * 8)

    return filters, (normal(dtype, 1, 64, 64, 3),)


@workload
def max_pool_gradient(dtype):
    def score(x, w):
        y = (x @ w).reshape(50, 16, 8)
        return jnp.tanh(y.max(1)).astype(f32).sum() + nn.leaky_relu(y).astype(f32).sum() / 16

    return jax.grad(score, (0, 1)), (normal(dtype, 50, 100), weight(dtype, 100, 128))


@workload
def rows_of_many_scales(dtype):
    def project(x, w, exponents):
        return (x * jnp.exp(2 * jnp.clip(exponents, -2, 2))) @ w

    return project, (normal(dtype, 120, 80), weight(dtype, 80, 100), normal(dtype, 120, 1))
