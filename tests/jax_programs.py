"""JAX programs as users write them. Each takes a float type and gives a function with example arguments."""

import functools

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
from jax import lax
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

jax.config.update("jax_num_cpu_devices", 4)

ANY_FLOAT, F32_ONLY, SHARDED = [], [], []


def among(group):
    return lambda program: group.append(program) or program


def normal(dtype, *dims, scale=1.0, seed=0):
    return (np.random.default_rng([seed, *dims]).normal(size=dims) * scale).astype(dtype)


def integers(limit, *dims):
    return np.random.default_rng(dims).integers(0, limit, dims).astype(np.int32)


def lowered(program, dtype=jnp.float32):
    """The lowered program, and its arguments as the module takes them."""
    function, arguments = program(dtype)
    function = function if hasattr(function, "lower") else jax.jit(function, keep_unused=True)
    return function.lower(*arguments), [np.asarray(leaf) for leaf in jax.tree.leaves(arguments)]


@among(ANY_FLOAT)
def mlp_adam_step(dtype):
    def loss(weights, x, labels):
        for weight in weights[:-1]:
            x = jax.nn.gelu(x @ weight)
        return -(jax.nn.log_softmax(x @ weights[-1]) * jax.nn.one_hot(labels, 10, dtype=dtype)).mean()

    def step(weights, moments, x, labels):
        value, gradients = jax.value_and_grad(loss)(weights, x, labels)
        moments = [0.9 * m + 0.1 * g * g for m, g in zip(moments, gradients, strict=True)]
        return value, [w - 0.01 * g / jnp.sqrt(m + 1e-3) for w, g, m in zip(weights, gradients, moments, strict=True)]

    weights = [normal(dtype, *dims, scale=0.2) for dims in [(24, 48), (48, 32), (32, 10)]]
    return step, (weights, [abs(each) for each in weights], normal(dtype, 16, 24), integers(10, 16))


@among(ANY_FLOAT)
def causal_attention_gradient(dtype):
    def attend(q, k, v):
        return jax.nn.dot_product_attention(q, k, v, is_causal=True).astype(jnp.float32).var()

    if dtype == jnp.float16:
        # XLA:CPU lacks the f16 algorithm that the library function asks for.
        def attend(q, k, v):
            scores = jnp.where(jnp.tri(12, dtype=bool), jnp.einsum("bqhd,bkhd->bhqk", q, k) / 3, -jnp.inf)
            return jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v).astype(jnp.float32).var()

    return jax.grad(attend, (0, 1, 2)), [normal(dtype, 2, 12, 3, 8, seed=seed) for seed in range(3)]


@among(ANY_FLOAT)
def convnet_gradient(dtype):
    def score(kernels, images):
        x = jax.nn.relu(lax.conv(images, kernels[0], (2, 2), "SAME"))
        x = lax.conv_general_dilated(x, kernels[1], (1, 1), "SAME", rhs_dilation=(2, 2), feature_group_count=8)
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")
        return jnp.tanh(x).mean()

    kernels = [normal(dtype, 8, 3, 3, 3, scale=0.2), normal(dtype, 8, 1, 3, 3, scale=0.3)]
    return jax.grad(score, (0, 1)), (kernels, normal(dtype, 4, 3, 16, 16))


@among(ANY_FLOAT)
def gru_scan_gradient(dtype):
    def run(weights, xs):
        def cell(h, x):
            update, reset = jnp.split(jax.nn.sigmoid(jnp.concatenate([h, x]) @ weights[0]), 2)
            h = (1 - update) * h + update * jnp.tanh(jnp.concatenate([reset * h, x]) @ weights[1])
            return h, h.sum()

        return lax.scan(jax.checkpoint(cell), jnp.zeros(8, dtype), xs)[1].sum()

    return jax.grad(run), ([normal(dtype, 12, 16, scale=0.3), normal(dtype, 12, 8, scale=0.3)], normal(dtype, 20, 4))


@among(ANY_FLOAT)
def greedy_decoding(dtype):
    def decode(table, projection, first):
        def step(position, state):
            cache, tokens = state
            cache = cache.at[position].set(table[tokens[position]])
            mixed = jax.nn.softmax(jnp.where(jnp.arange(16) <= position, cache @ cache[position], -1e4)) @ cache
            return cache, tokens.at[position + 1].set(jnp.argmax(mixed @ projection))

        return lax.fori_loop(0, 15, step, (jnp.zeros((16, 8), dtype), jnp.zeros(16, jnp.int32).at[0].set(first)))

    return decode, (normal(dtype, 50, 8), normal(dtype, 8, 50), np.int32(3))


@among(ANY_FLOAT)
def top_k_sampler(dtype):
    def sample(key, logits):
        values, candidates = lax.top_k(logits, 5)
        drawn = jax.random.categorical(jax.random.wrap_key_data(key), values)
        return jnp.take_along_axis(candidates, drawn[:, None], 1), jnp.cumsum(jax.nn.softmax(values), 1)

    return sample, (np.array([1, 2], np.uint32), normal(dtype, 32, 100))


@among(ANY_FLOAT)
def mixture_of_experts(dtype):
    def route(x, gate, experts):
        choice = jnp.argmax(x @ gate, 1)
        order = jnp.argsort(choice)
        routed = lax.ragged_dot(x[order], experts, jnp.bincount(choice, length=4))
        return jnp.zeros_like(routed).at[order].set(routed, unique_indices=True)

    return route, (normal(dtype, 24, 8), normal(dtype, 8, 4), normal(dtype, 4, 8, 6))


@among(ANY_FLOAT)
def k_means(dtype):
    def fit(points):
        def step(centres, _):
            nearest = jnp.argmin(((points[:, None] - centres) ** 2).sum(-1), 1)
            counts = jax.ops.segment_sum(jnp.ones_like(points[:, :1]), nearest, 4)
            return jax.ops.segment_sum(points, nearest, 4) / jnp.maximum(counts, 1), None

        return lax.scan(step, points[:4], length=3)[0]

    return fit, (normal(dtype, 60, 3),)


@among(ANY_FLOAT)
def heat_equation(dtype):
    def diffuse(u):
        def step(_, u):
            padded = jnp.pad(u, 1, mode="reflect")
            return u + 0.1 * (padded[2:, 1:-1] + padded[:-2, 1:-1] + jnp.roll(u, 1, 1) + jnp.roll(u, -1, 1) - 4 * u)

        return lax.fori_loop(0, 10, step, u)

    return diffuse, (normal(dtype, 20, 20),)


@among(ANY_FLOAT)
def quantised_layer(dtype):
    def layer(x, weight):
        scale = jnp.abs(weight).max(0) / 127
        whole = jnp.round(weight / scale).astype(jnp.int8)
        exact = lax.dot(jnp.clip(x * 30, -127, 127).astype(jnp.int8), whole, preferred_element_type=jnp.int32)
        small = [each.astype(jnp.float8_e4m3fn) for each in (x, weight)]
        return exact * scale, lax.dot(*small, preferred_element_type=jnp.float32)

    return layer, (normal(dtype, 16, 32), normal(dtype, 32, 12))


@among(ANY_FLOAT)
def running_statistics(dtype):
    def statistics(x, gates):
        recurrence = lax.associative_scan(lambda a, b: (a[0] * b[0], b[0] * a[1] + b[1]), (jax.nn.sigmoid(gates), x))
        resized = jax.image.resize(x, (20, 9), "cubic")
        return recurrence[1], lax.cumlogsumexp(x), lax.cummax(x, 1, reverse=True), jnp.median(x, 0), resized

    return statistics, (normal(dtype, 40, 6), normal(dtype, 40, 6, seed=1))


@among(F32_ONLY)
def metropolis(dtype):
    def chain(key, start):
        def step(x, key):
            jump, accept = jax.random.split(key)
            proposal = x + 0.5 * jax.random.normal(jump, x.shape)
            x = jnp.where(jnp.log(jax.random.uniform(accept)) < (x @ x - proposal @ proposal) / 2, proposal, x)
            return x, x

        return lax.scan(step, start, jax.random.split(jax.random.wrap_key_data(key), 20))[1]

    return chain, (np.array([7, 9], np.uint32), normal(dtype, 3))


@among(F32_ONLY)
def distributions(dtype):
    def draw(seed, shapes):
        key, other = jax.random.key(seed), jax.random.key(seed, impl="rbg")
        return jax.random.gamma(key, abs(shapes) + 1), jax.random.permutation(key, 30), jax.random.normal(other, (5, 3))

    return draw, (np.int32(5), normal(dtype, 6))


@among(F32_ONLY)
def conjugate_gradient(dtype):
    def solve(a, b):
        return jax.scipy.sparse.linalg.cg(lambda x: a.T @ (a @ x) + x, b, maxiter=40)[0]

    return solve, (normal(dtype, 20, 20, scale=0.2), normal(dtype, 20))


@among(F32_ONLY)
def adaptive_ode(dtype):
    from jax.experimental.ode import odeint

    def pendulum(start):
        return odeint(
            lambda y, _: jnp.stack([y[1], -jnp.sin(y[0])]), start, jnp.linspace(0, 2, 5), rtol=1e-4, atol=1e-4
        )

    return pendulum, (np.array([1.0, 0.0], dtype),)


@among(F32_ONLY)
def solvers(dtype):
    def solve(a, b):
        definite = a @ a.mT + jnp.eye(6)
        factor = jnp.linalg.cholesky(definite)
        diagonals = (b[0, :, 0].at[0].set(0), b[0, :, 1] + 5, b[1, :, 0].at[-1].set(0))
        return (
            jnp.linalg.solve(a + 4 * jnp.eye(6), b),
            jax.scipy.linalg.cho_solve((factor, True), b),
            jnp.linalg.slogdet(definite)[1],
            jax.scipy.linalg.expm(a[0]),
            lax.linalg.tridiagonal_solve(*diagonals, b[1]),
        )

    return solve, (normal(dtype, 2, 6, 6), normal(dtype, 2, 6, 2))


@among(F32_ONLY)
def decompositions(dtype):
    def decompose(a, square):
        hermitian = square + square.T + 1j * (square - square.T)
        return (
            *(jnp.linalg.svd(a), jnp.linalg.svd(a.mT + 1j, full_matrices=False), jnp.linalg.pinv(a)),
            *(jnp.linalg.qr(a), jnp.linalg.qr(a + 1j, "complete"), jax.scipy.linalg.qr(square, pivoting=True)),
            *(jnp.linalg.eigh(square + square.T), jnp.linalg.eigh(hermitian), jnp.linalg.eigvalsh(hermitian)),
            lax.linalg.svd(a, algorithm=lax.linalg.SvdAlgorithm.QR),
        )

    return decompose, (normal(dtype, 2, 7, 4), normal(dtype, 5, 5))


@among(F32_ONLY)
def general_eigenproblems(dtype):
    def decompose(a):
        reflectors, scales = jnp.linalg.qr(a, "raw")
        return (
            *(lax.linalg.eig(a), jnp.linalg.eig(a + 1j * a.T), jax.scipy.linalg.schur(a), lax.linalg.schur(a + 1j)),
            *(lax.linalg.hessenberg(a), lax.linalg.tridiagonal(a + a.T), lax.linalg.ormqr(reflectors.T, scales, a)),
        )

    return decompose, (normal(dtype, 5, 5),)


@among(F32_ONLY)
def signal_processing(dtype):
    def analyse(x, taps):
        spectrum = jnp.fft.rfft(x * jnp.hanning(48))
        filtered = jnp.convolve(x[0], taps, "same")
        return jnp.log1p(abs(spectrum)), jnp.fft.irfft(spectrum * jnp.exp(0.3j)), jnp.fft.ifft2(x), filtered

    return analyse, (normal(dtype, 6, 48), normal(dtype, 7))


@among(F32_ONLY)
def special_functions(dtype):
    from jax.scipy import special

    def evaluate(x):
        positive = abs(x) + 0.5
        hyperbolic = jnp.arcsinh(x), jnp.arccosh(positive + 1), jnp.sinh(x), jnp.arcsin(jnp.tanh(x))
        return special.gammaln(positive), special.erfinv(jnp.tanh(x)), special.gammainc(positive, 2.0), *hyperbolic

    return evaluate, (normal(dtype, 50),)


@among(F32_ONLY)
def table_queries(dtype):
    def query(keys, values):
        order = jnp.lexsort((values, keys))
        distinct = jnp.unique(keys, size=12, fill_value=-1)
        chosen = lax.switch(keys[0] % 3, [jnp.sum, jnp.max, jnp.min], values)
        nearest = lax.approx_max_k(values, 4)
        return order, distinct, jnp.searchsorted(keys[order], distinct), jnp.histogram(values, 5)[0], chosen, nearest

    return query, (integers(12, 80), normal(dtype, 80))


def mesh():
    return jax.make_mesh((2, 2), ("data", "model"), axis_types=(AxisType.Auto,) * 2)


def on_mesh(*axes):
    return NamedSharding(mesh(), P(*axes))


@among(SHARDED)
def tensor_parallel_gradient(dtype):
    def loss(up, down, x):
        hidden = lax.with_sharding_constraint(jnp.tanh(x @ up), on_mesh("data", "model"))
        return ((hidden @ down) ** 2).mean()

    shardings = on_mesh(None, "model"), on_mesh("model"), on_mesh("data")
    function = jax.jit(jax.value_and_grad(loss, (0, 1)), in_shardings=shardings)
    return function, (normal(dtype, 6, 8), normal(dtype, 8, 4), normal(dtype, 12, 6))


@among(SHARDED)
def manual_collectives(dtype):
    @functools.partial(jax.shard_map, mesh=mesh(), in_specs=(P("data", "model"), P()), out_specs=P(("model", "data")))
    def exchange(x, scale):
        total = lax.psum(x, "model") * scale + lax.axis_index("data")
        shifted = lax.ppermute(x, "data", [(0, 1), (1, 0)])
        traded = lax.all_to_all(x, "model", 0, 1, tiled=True).reshape(x.shape)
        gathered = lax.psum_scatter(lax.all_gather(x, "data", tiled=True), "model", tiled=True)
        return jnp.concatenate([total, shifted, traded, gathered])

    return jax.jit(exchange), (normal(dtype, 8, 8), normal(dtype, 4))


@among(SHARDED)
def partly_manual(dtype):
    @functools.partial(jax.shard_map, mesh=mesh(), axis_names={"data"}, in_specs=P("data"), out_specs=P("data"))
    def centre(x):
        return x - lax.pmean(x.mean(0), "data") + x.max()

    return jax.jit(centre, in_shardings=on_mesh("data", "model")), (normal(dtype, 8, 6),)
