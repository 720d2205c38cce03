"""Every use of JAX's private API that describes a lowered program. It uses the jax that its caller has loaded.

`watch` copies this file into the script's Python, so it imports nothing of ours.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

_LEAST_OPTIMISATION = {"xla_backend_optimization_level": 0, "xla_llvm_disable_expensive_passes": True}


class Description(NamedTuple):
    """A lowered program, in terms that JSON can hold."""

    name: str
    # StableHLO, with source lines.
    text: str
    # As we name platforms.
    platform: str
    compiler_options: dict[str, str]
    # Ordered effects put this many tokens in front of the parameters, and of the results.
    tokens: int
    # Of the parameters and results after the tokens.
    parameter_names: list[str]
    result_names: list[str]


def private(name: str) -> Any:
    return sys.modules[f"jax._src.{name}"]


def stablehlo_text(computation: Any, source_lines: bool) -> str:
    """`computation` is what a `Lowered` wraps."""
    mlir, module = private("interpreters.mlir"), computation.stablehlo()
    symbolic = computation.compile_args.get("shape_poly_state")
    if symbolic is not None and symbolic.uses_dim_vars:
        module = mlir.refine_polymorphic_shapes(module)
    return str(mlir.module_to_string(module, enable_debug_info=source_lines))


def describe(computation: Any) -> Description:
    facts = computation.compile_args
    debug = facts["all_args_info"].debug_info
    options = dict(_LEAST_OPTIMISATION) if sys.modules["jax"].config.read("jax_disable_most_optimizations") else {}
    options |= dict(computation._compiler_options_kvs)
    constants = [""] * len(computation.const_args)
    arguments = debug.arg_names or [""] * (len(facts["all_args_info"].in_avals) - len(constants))
    closed_over = facts["mut"].in_mut if facts["mut"] else ()
    parameters = [name for at, name in enumerate([*constants, *arguments]) if at in facts["kept_var_idx"]]
    parameters += ["a reference"] * len(closed_over)
    results = list(debug.result_paths or [""] * len(facts["global_out_avals"]))
    if facts["mut"]:
        returned = iter(results)
        results = [next(returned) if at is None else f"result in {parameters[at]}" for at in facts["mut"].out_mut]
    return Description(
        name=computation._name.removeprefix("jit(").removesuffix(")"),
        text=stablehlo_text(computation, source_lines=True),
        platform=facts["backend"].platform,
        compiler_options={name: str(value) for name, value in options.items()},
        tokens=len(facts["ordered_effects"]),
        parameter_names=parameters,
        result_names=results,
    )


def callbacks(computation: Any) -> list[Callable[..., Any]]:
    """The Python functions that the program calls, by their index. JAX compiles with this very list."""
    found: list[Callable[..., Any]] = computation.compile_args["host_callbacks"]
    return found


def parameter_values(arguments: Sequence[Any], kept: Any, mutations: Any) -> list[Any]:
    """Without the arguments that JAX dropped as unused, and with the references that the function closes over."""
    return [each for at, each in enumerate(arguments) if at in kept] + list(mutations.in_mut if mutations else ())


def to_host(value: Any, dtype: Any = None) -> Any:
    """The array that the compiled program sees for `value`. `dtype` is its type in JAX, which numpy's may exceed."""
    jax = sys.modules["jax"]
    if isinstance(value, jax.Ref):
        value = value._refs._buf
    if jax.dtypes.issubdtype(getattr(value, "dtype", float), jax.dtypes.prng_key):
        return np.asarray(value._base_array)
    with jax.transfer_guard("allow"):
        array = np.asarray(value)
    if array.dtype == jax.dtypes.float0:
        return np.zeros(array.shape, bool)
    return array if dtype is None else array.astype(dtype, copy=False)
