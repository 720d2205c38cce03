import jax
import numpy as np
import pytest

from tests.helpers import assert_passes, assert_same, evaluate
from xla_runner.errors import InputError
from xla_runner.hlo import loading

X = np.arange(4, dtype=np.float32)


def saved(function, dialect):
    lowered = jax.jit(function).lower(X)
    return lowered.as_text() if dialect == "stablehlo" else lowered.compiler_ir("hlo").as_hlo_text(True)


@pytest.mark.parametrize("dialect", ["hlo", "stablehlo"])
@pytest.mark.parametrize("ordered", [False, True])
def test_prints_are_ignored(dialect, ordered):
    def function(x):
        def step(_, total):
            jax.debug.print("{}", total, ordered=ordered)
            return total + x

        jax.debug.print("start", ordered=ordered)
        return jax.lax.fori_loop(0, 3, step, x)

    source = saved(function, dialect)
    assert_passes(source)
    result = evaluate(source, *[None] * ordered, X, platform="cpu")
    assert_same(result[1] if ordered else result, 4 * X)


@pytest.mark.parametrize("dialect", ["hlo", "stablehlo"])
def test_a_callback_whose_result_is_needed_stays(dialect):
    module = loading.load(saved(lambda x: jax.pure_callback(np.sin, x, x) * 2, dialect))
    with pytest.raises(InputError, match="result of a Python callback"):
        module.require_no_callbacks()
