"""Small JAX programs with limits, branches and guards, which plain random arguments exercise badly."""

import jax
import jax.numpy as jnp
from jax import lax

# Each program with the shapes of its arguments.
PROGRAMS = []


def taking(*shapes):
    def add(function):
        PROGRAMS.append((function, shapes))
        return function

    return add


def f32(*dims):
    return jax.ShapeDtypeStruct(dims, jnp.float32)


def bf16(*dims):
    return jax.ShapeDtypeStruct(dims, jnp.bfloat16)


def s32(*dims):
    return jax.ShapeDtypeStruct(dims, jnp.int32)


@taking(f32(16, 24), f32(24, 8), f32(16, 8))
def huber_gradient(x, w, y):
    def loss(w):
        error = jnp.abs(x @ w - y)
        return jnp.where(error < 5, error**2 / 2, 5 * (error - 2.5)).mean()

    return jax.value_and_grad(loss)(w)


@taking(f32(64), f32(8, 8))
def clip_by_global_norm(a, b):
    norm = jnp.sqrt((a**2).sum() + (b**2).sum())
    return [jnp.where(norm < 100, each, each / norm * 100) for each in (a, b)]


@taking(s32(), f32(32), f32(32))
def warm_up_and_cosine_decay(step, w, g):
    decayed = 0.5 * (1 + jnp.cos(jnp.pi * jnp.minimum(step - 1000, 9000) / 9000))
    return w - 0.1 * jnp.where(step < 1000, step / 1000, decayed) * g


@taking(s32(), f32(32), f32(32))
def periodic_target_update(step, target, online):
    return lax.cond(step % 250 == 0, lambda: 0.9 * target + 0.1 * online, lambda: target)


@taking(f32(8, 32), f32(32, 16))
def fake_quantised_layer(x, w):
    return jnp.clip(jnp.round(x @ w / 0.25), -128, 127).astype(jnp.int8)


@taking(f32(8, 16), f32(16, 16), f32(16, 4))
def hard_swish_mlp(x, first, second):
    return jax.nn.hard_tanh(jax.nn.hard_swish(x @ first) @ second)


@taking(f32(128))
def softplus_with_cut_offs(x):
    return jnp.where(x > 20, x, jnp.where(x < -20, jnp.exp(x), jnp.log1p(jnp.exp(x))))


@taking(f32(128))
def sinc_with_a_series(x):
    is_small = jnp.abs(x) < 1e-3
    return jnp.where(is_small, 1 - x * x / 6, jnp.sin(x) / jnp.where(is_small, 1, x))


@taking(s32(), f32(16))
def five_way_switch(which, x):
    return lax.switch(which, [jnp.tanh, lambda x: x * x + 2, lambda x: 3 - x, jnp.cumsum, lambda x: x / 7], x)


@taking(f32(64), f32(64))
def close_elements(x, y):
    return jnp.where(jnp.abs(x - y) <= 1e-6, x + y, x - 2 * y)


@taking(f32(8, 300))
def rows_with_an_outlier(x):
    return jnp.where((x > 50).any(1), x.max(1), x.sum(1) * 2)


@taking(f32(256))
def histogram(x):
    return jnp.zeros(20).at[jnp.clip(((x + 50) / 5).astype(jnp.int32), 0, 19)].add(1)


@taking(s32(32))
def calendar(days):
    years = days // 365
    return years, (days % 365) // 30, jnp.where((years % 4 == 0) & (years > 100), days + 1, days)


@taking(s32())
def collatz(n):
    def step(state):
        return jnp.where(state[0] % 2 == 0, state[0] // 2, 3 * state[0] + 1), state[1] + 1

    return lax.while_loop(lambda state: (state[0] > 1) & (state[1] < 40), step, (n, 0))


@taking(f32(4, 16), f32(40, 16, 16), f32(40, 16), f32(16, 16))
def deep_tanh_stack(x, weights, biases, first):
    return lax.scan(lambda h, layer: (jnp.tanh(h @ layer[0] + layer[1]), None), x @ first * 1.5, (weights, biases))[0]


@taking(f32(4, 16), f32(12, 16, 16))
def deep_sigmoid_stack(x, weights):
    x = x * 2 + 0.5
    for each in weights:
        x = jax.nn.sigmoid(x @ each)
    return x


@taking(bf16(128), bf16(128), bf16(128))
def momentum_step_in_bf16(w, velocity, g):
    return w - 1e-4 * (0.9 * velocity + g + 0.01 * w)


@taking(f32(64), f32(64), f32(64), f32(64), s32())
def adamw(w, g, m, v, step):
    m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
    update = m / (1 - 0.9 ** (step + 1)) / (jnp.sqrt(v / (1 - 0.999 ** (step + 1))) + 1e-8)
    return w - 1e-3 * (update + 0.01 * w), m, v


@taking(f32(12, 10), s32(12))
def cross_entropy_with_ignored_labels(logits, labels):
    picked = (jax.nn.log_softmax(logits) * jax.nn.one_hot(labels, 10)).sum(1)
    return -jnp.where(labels == -100, 0.5, picked).sum() / jnp.maximum((labels != -100).sum(), 1)


@taking(f32(32), f32(32), f32(32))
def clipped_policy_objective(new, old, advantage):
    ratio = jnp.exp(jnp.clip(new - old, -20, 20))
    return jnp.minimum(ratio * advantage, jnp.clip(ratio, 0.8, 1.2) * advantage)


@taking(f32(16, 4), f32(16, 4))
def box_overlaps(a, b):
    sides = jnp.maximum(jnp.minimum(a[:, None, 2:], b[:, 2:]) - jnp.maximum(a[:, None, :2], b[:, :2]), 0)
    area = sides[..., 0] * sides[..., 1]
    return jnp.where(area > 10, area, -area / 2)


@taking(f32(4, 400))
def survival_curve(hazards):
    return jnp.prod(1 - hazards * 3, 1) + 0.0 * hazards[:, 0]


@taking(f32(32, 8), f32(1, 8), s32(), f32(8))
def cache_step(cache, new, position, query):
    cache = lax.dynamic_update_slice(cache, new, (position, 0))
    scores = jnp.where(jnp.arange(32) <= position, 30 * jnp.tanh(cache @ query / 30), -1e9)
    return jax.nn.softmax(scores) @ cache


@taking(f32(64))
def srgb_and_band(x):
    linear = jnp.where(x <= 0.04045, x / 12.92, ((x + 0.055) / 1.055) ** 2.4)
    return jnp.where((x > 300) & (x < 310), linear * 0.5, linear)
