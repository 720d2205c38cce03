import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xla_runner
from tests import jax_programs
from tests.helpers import assert_passes

CASES = [
    *((program, dtype) for program in jax_programs.ANY_FLOAT for dtype in (jnp.float32, jnp.bfloat16, jnp.float16)),
    *((program, jnp.float32) for program in jax_programs.F32_ONLY),
]


def name(value):
    return getattr(value, "__name__", str(value))


@pytest.mark.parametrize(("program", "dtype"), CASES, ids=name)
def test_a_program_agrees_with_xla(program, dtype):
    lowered, arguments = jax_programs.lowered(program, dtype)
    assert_passes(lowered.as_text(), inputs=[arguments])


@pytest.mark.parametrize("program", jax_programs.ANY_FLOAT + jax_programs.F32_ONLY, ids=name)
def test_its_optimised_dump_agrees_on_generated_inputs(program):
    lowered, _ = jax_programs.lowered(program)
    [module] = lowered.compile().runtime_executable().hlo_modules()
    assert_passes(module.as_serialized_hlo_module_proto())


@pytest.mark.parametrize("shardy", [True, False], ids=["shardy", "gspmd"])
@pytest.mark.parametrize("program", jax_programs.SHARDED, ids=name)
def test_a_sharded_program_means_what_jax_computes(program, shardy):
    before = jax.config.jax_use_shardy_partitioner
    jax.config.update("jax_use_shardy_partitioner", shardy)
    try:
        lowered, arguments = jax_programs.lowered(program)
        compiled = lowered.compile()
        expected = jax.tree.leaves(compiled(*arguments))
    finally:
        jax.config.update("jax_use_shardy_partitioner", before)
    for text in (lowered.as_text(), lowered.as_text("hlo")):
        assert_passes(text)
        results = jax.tree.leaves(xla_runner.compile(text, "interpreter").run(*arguments))
        for result, wanted in zip(results, expected, strict=True):
            np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-5)
    # After partitioning, each device runs its own program on its own arguments.
    assert_passes(compiled.as_text())
