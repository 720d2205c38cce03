"""JAX's special functions, distributions and random numbers, each with its gradient, at everyday arguments."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import random
from jax.scipy import special, stats

# Each letter is a kind of argument.
_KINDS = {
    "r": lambda generator, count: generator.normal(0, 2, count),
    "p": lambda generator, count: 10 ** generator.uniform(-1, 1.3, count),
    "u": lambda generator, count: generator.uniform(0.002, 0.998, count),
    "k": lambda generator, count: generator.integers(0, 12, count),
    "n": lambda generator, count: generator.integers(12, 40, count),
}


def _drawing(draw):
    return lambda key, *parameters: draw(random.wrap_key_data(key), *parameters)


def _each(module, kinds, names, method=None):
    found = {name: getattr(module, name) for name in names.split()}
    return {
        f"{name}.{method}" if method else name: (getattr(each, method) if method else each, kinds)
        for name, each in found.items()
    }


FUNCTIONS = {
    **_each(special, "r", "erf erfc ndtr log_ndtr expit i0 i0e i1 i1e gamma"),
    **_each(special, "p", "gammaln digamma entr exp1 spence"),
    **_each(special, "u", "erfinv ndtri logit"),
    **_each(special, "k", "factorial"),
    **_each(special, "pp", "betaln beta gammainc gammaincc poch rel_entr"),
    **_each(special, "ppu", "betainc"),
    "multigammaln": (lambda a: special.multigammaln(a + 2, 3), "p"),
    "trigamma": (lambda x: special.polygamma(1, x), "p"),
    "zeta": (lambda s, q: special.zeta(s + 1, q), "pp"),
    **_each(stats, "r", "norm cauchy", "logcdf"),
    **_each(stats, "u", "norm", "ppf"),
    **_each(stats, "r", "norm", "sf"),
    **_each(stats, "pp", "gamma chi2", "logpdf"),
    **_each(stats, "pp", "gamma chi2", "cdf"),
    **_each(stats, "rp", "t vonmises gennorm", "logpdf"),
    **_each(stats, "upp", "beta", "pdf"),
    **_each(stats, "kp", "poisson", "pmf"),
    **_each(stats, "knu", "binom nbinom", "logpmf"),
    **_each(stats, "knpp", "betabinom", "logpmf"),
    "truncnorm.logpdf": (lambda x, a: stats.truncnorm.logpdf(x, -a, a + 1), "up"),
    "gelu": (lambda x: jax.nn.gelu(x, approximate=False), "r"),
    "hyperbolic": (lambda x: jnp.arcsinh(x) + jnp.sinh(x) / jnp.cosh(x) + jnp.arctan(x), "r"),
}
DRAWS = {
    "random.normal": (lambda key, scale: scale * random.normal(key, scale.shape, scale.dtype), "p"),
    "random.truncated_normal": (lambda key, a: random.truncated_normal(key, -a, 2, dtype=a.dtype), "p"),
    "random.lognormal": (lambda key, s: random.lognormal(key, s, dtype=s.dtype), "u"),
    "random.gamma": (lambda key, a: random.gamma(key, a, dtype=a.dtype), "p"),
    "random.beta": (lambda key, a, b: random.beta(key, a, b, dtype=a.dtype), "pp"),
    "random.dirichlet": (lambda key, a: random.dirichlet(key, a, dtype=a.dtype), "p"),
    "random.t": (lambda key, df: random.t(key, df + 1, df.shape, df.dtype), "p"),
    "random.poisson": (lambda key, rate: rate * random.poisson(key, jax.lax.stop_gradient(rate)), "p"),
    "random.binomial": (
        lambda key, n, p: p * random.binomial(key, *jax.lax.stop_gradient((n, p)), dtype=p.dtype),
        "nu",
    ),
}


def lowered(name, dtype, count=200, seed=0):
    """StableHLO that gives the value and its gradients, and arguments for it."""
    function, kinds = FUNCTIONS[name] if name in FUNCTIONS else (_drawing(DRAWS[name][0]), DRAWS[name][1])
    generator = np.random.default_rng(seed)
    arguments = [_KINDS[kind](generator, count).astype(dtype) for kind in kinds]
    key = [np.array([seed, 7], np.uint32)] * (name in DRAWS)
    # JAX has no gradient for the first two operands of betainc.
    varied = [len(key) + at for at, kind in enumerate(kinds) if kind in "rpu"][-1 if name == "betainc" else 0 :]

    def with_gradients(*given):
        gradients = (
            jax.grad(lambda *each: (function(*each) * jnp.arange(1, 2, 1 / count, dtype)).sum(), varied)
            if varied
            else None
        )
        return function(*given), *(gradients(*given) if gradients else ())

    with jax.enable_x64(np.dtype(dtype) == np.float64):
        return jax.jit(with_gradients, keep_unused=True).lower(*key, *arguments).as_text(), [*key, *arguments]
