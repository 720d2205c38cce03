import pytest

import xla_runner
from tests.helpers import ADD
from xla_runner.errors import InputError
from xla_runner.platforms import flags


@pytest.mark.parametrize(("value", "dumped"), [("1", True), ("True", True), ("0", False), ("false", False)])
def test_a_value_has_the_type_of_its_flag(here, value, dumped):
    xla_runner.compile(ADD, xla_flags={"xla_dump_to": str(here / "dump"), "xla_dump_hlo_as_proto": value})
    assert bool(list(here.glob("dump/*.hlo.pb"))) == dumped


@pytest.mark.parametrize("text", ["2024", "true"])
def test_a_string_may_look_like_something_else(text):
    xla_runner.compile(ADD, xla_flags={"xla_disable_hlo_passes": text})


def test_maps_and_relative_lists_are_read_as_xla_flags_are(here):
    given = {
        "xla_backend_extra_options": "xla_cpu_disable_loop_unrolling=1",
        "xla_gpu_enable_command_buffer": "-FUSION",
    }
    xla_runner.compile(ADD, xla_flags={"xla_dump_to": str(here), **given})
    [written] = here.glob("*.debug_options")
    assert "xla_cpu_disable_loop_unrolling" in written.read_text()


@pytest.mark.parametrize(
    ("name", "value", "problem"),
    [
        ("xla_cpu_enable_fastmath", "true", "no flag xla_cpu_enable_fastmath; did you mean xla_cpu_enable_fast_math"),
        ("xla_cpu_enable_fast_math", "perhaps", "takes true or false"),
        ("xla_backend_optimization_level", "high", "takes a whole number"),
        ("xla_gpu_enable_command_buffer", "NO_SUCH", "does not take --xla_gpu_enable_command_buffer=NO_SUCH"),
    ],
)
def test_a_wrong_flag_is_named(name, value, problem):
    with pytest.raises(InputError, match=problem):
        xla_runner.compile(ADD, xla_flags={name: value})


def test_binary_compile_options_are_read():
    from jaxlib import _jax

    options = _jax.CompileOptions()
    options.executable_build_options.debug_options.xla_cpu_enable_fast_math = True
    options.env_option_overrides = [("a", True), ("b", -3), ("c", "text"), ("d", 0.5)]
    debug, overrides = flags.of_compile_options(options.SerializeAsString())
    assert overrides == {"a": "true", "b": "-3", "c": "text", "d": "0.5"}
    assert dict(debug.items() - flags.defaults().items()) == {"xla_cpu_enable_fast_math": "true"}
