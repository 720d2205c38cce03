"""The calls that XLA and JAX hand to libraries, written in terms of the reference's own ops."""

from functools import cache
from importlib import import_module

_MODULES = (
    *("block_scaling", "cub", "cublas", "cudnn_attention", "cudnn_convolution", "cudnn_norm"),
    *("cusolver", "expanded", "lapack", "sparse", "tridiagonal", "transformer_engine"),
)


@cache
def load() -> None:
    """Register them all. Most modules call none, and so need not wait for this."""
    for name in _MODULES:
        import_module(f"{__name__}.{name}")
