"""From anything of JAX's that can be called, and its arguments, to a lowered program and its parameters' values."""

import inspect
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from functools import cache, partial
from pathlib import Path
from types import MethodType
from typing import Any

import numpy as np

from xla_runner.api import jax_internals
from xla_runner.errors import InputError

_SCALARS = (bool, int, float, complex)
# With symbolic dimensions, `main` only wraps the user's function.
_EXPORTED_SIGNATURE = re.compile(r"func\.func \w+ @(?:_wrapped_jax_export_)?main\(.*")
_NAMED_ARGUMENT = re.compile(r'%arg\d+: .*?loc\((?:"(.*?)"|unknown|#loc\d*)\)(?=, %arg|\))')


@dataclass
class Traced:
    # What a `Lowered` wraps.
    computation: Any
    description: jax_internals.Description
    # One for each parameter after the tokens. None stands for one to generate.
    values: list[Any]
    # Every array among the arguments, used or not, with the position of its parameter after the tokens.
    arrays: list[tuple[Any, int | None]]
    notes: list[str] = field(default_factory=list)

    @property
    def callbacks(self) -> list[Callable[..., Any]]:
        return jax_internals.callbacks(self.computation)


def is_program(subject: object) -> bool:
    """Whether it is JAX's kind of program, and not a module."""
    return callable(subject) or type(subject).__module__.startswith("jax.")


@cache
def _jax() -> Any:
    if "jax" not in sys.modules:
        raise InputError("a function is lowered with the jax that you have imported, but jax has not been imported")
    # Our own frames are not the user's source lines.
    jax_internals.private("source_info_util").register_exclusion(str(Path(__file__).parent.parent) + "/")
    return sys.modules["jax"]


def trace(subject: Any, arguments: Sequence[Any], platform: str | None) -> Traced:
    """Nothing runs, so nothing is donated. What JAX raises while it traces the user's code is not caught."""
    jax = _jax()
    function, arguments, keywords = _unbound(subject, tuple(arguments), {})
    platforms = _lowering_platforms(platform)
    if isinstance(function, jax.stages.Compiled):
        raise InputError("a compiled function no longer holds its StableHLO; pass the function, or its Lowered")
    if isinstance(function, jax.stages.Traced):
        function = function.lower(lowering_platforms=platforms)
    if isinstance(function, jax.stages.Lowered):
        return _of_lowered(function, (arguments, keywords) if arguments or keywords else None)
    if isinstance(function, jax.export.Exported):
        return _of_exported(function, arguments, keywords, platforms)
    if _is_jitted(function):
        lowered = function.trace(*arguments, **keywords).lower(lowering_platforms=platforms)
        return _of_lowered(lowered, _without_static(function, arguments, keywords))
    if not callable(function):
        raise InputError(f"a {type(function).__name__} is neither a module nor a function")
    return _of_plain(function, (arguments, keywords), platforms)


def _is_jitted(function: Any) -> bool:
    # A decorator that uses functools.wraps copies the attributes of the function that it wraps.
    return type(function).__name__ == "PjitFunction"


def _unbound(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    """What `partial` or a method has bound are arguments too, and the function inside keeps its jit's settings."""
    if type(function) is partial:
        return _unbound(function.func, (*function.args, *arguments), function.keywords | keywords)
    if isinstance(function, MethodType) and _is_jitted(function.__func__):
        return function.__func__, (function.__self__, *arguments), keywords
    return function, arguments, keywords


def _lowering_platforms(platform: str | None) -> tuple[str] | None:
    """JAX lowers some functions differently for each kind of device."""
    kind = re.split("[:@]", platform or "")[0]
    if kind not in ("cpu", "gpu", "tpu") or kind == _jax().default_backend():
        return None
    return ("cuda" if kind == "gpu" else kind,)


def _without_static(jitted: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    settings = jitted._jit_info
    static = {at + len(arguments) if at < 0 else at for at in settings.static_argnums}
    return (
        tuple(each for at, each in enumerate(arguments) if at not in static),
        {name: each for name, each in keywords.items() if name not in settings.static_argnames},
    )


def _is_array(leaf: Any) -> bool:
    jax = _jax()
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.dtype.kind not in "OSUMm"
    return isinstance(leaf, jax.Array | jax.ShapeDtypeStruct | jax.Ref)


def _of_lowered(lowered: Any, call: Any) -> Traced:
    """`call` holds the positional and the keyword arguments that are not static; None has them all generated."""
    jax, computation = _jax(), lowered._lowering
    declared = jax.tree.leaves(lowered.args_info)
    if call is None:
        leaves = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in declared]
    else:
        leaves = jax.tree.leaves(call)
        _require_fit(call, lowered.in_tree, declared)
    facts, constants = computation.compile_args, list(computation.const_args)
    given = jax_internals.parameter_values([*constants, *leaves], facts["kept_var_idx"], facts["mut"])
    values = [_value(each, kind.dtype) for each, kind in zip(given, facts["global_in_avals"], strict=True)]
    positions = {at - len(constants): position for position, at in enumerate(sorted(facts["kept_var_idx"]))}
    arrays = [(leaf, positions.get(at)) for at, leaf in enumerate(leaves) if _is_array(leaf)]
    return Traced(computation, jax_internals.describe(computation), values, arrays)


def _require_fit(call: Any, structure: Any, declared: Sequence[Any]) -> None:
    jax = _jax()
    leaves, found = jax.tree.flatten_with_path(call)
    if len(leaves) != len(declared):
        raise InputError(f"the function was lowered for the arguments {structure}, not {found}; leave out static ones")
    for (path, leaf), wanted in zip(leaves, declared, strict=True):
        if isinstance(leaf, jax.core.Tracer):
            raise InputError("the arguments are being traced; check a function outside of jit, grad and vmap")
        has_type = not _is_array(leaf) or jax.dtypes.canonicalize_dtype(leaf.dtype, True) == wanted.dtype
        if np.shape(leaf) != tuple(wanted.shape) or not has_type:
            raise InputError(
                f"argument {jax.tree_util.keystr(path[1:])} is {getattr(leaf, 'dtype', type(leaf).__name__)}"
                f"{list(np.shape(leaf))}, but the function was lowered for {wanted.dtype}{list(wanted.shape)}"
            )


def _value(leaf: Any, dtype: Any) -> Any:
    return None if isinstance(leaf, _jax().ShapeDtypeStruct) else jax_internals.to_host(leaf, dtype)


def _of_exported(exported: Any, arguments: Any, keywords: Any, platforms: tuple[str] | None) -> Traced:
    jax = _jax()
    if not arguments and not keywords:
        if not all(isinstance(size, int) for each in exported.in_avals for size in each.shape):
            raise InputError("the export has symbolic dimensions; pass arguments, or a ShapeDtypeStruct for each")
        structs = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in exported.in_avals]
        arguments, keywords = jax.tree.unflatten(exported.in_tree, structs)
    if len(exported.platforms) == 1:
        platforms = exported.platforms
    lowered = jax.jit(exported.call).trace(*arguments, **keywords).lower(lowering_platforms=platforms)
    traced = _of_lowered(lowered, (arguments, keywords))
    # `call` takes *args, so the user's own names are only in the exported module.
    signature = _EXPORTED_SIGNATURE.findall(exported.mlir_module())[-1]
    names = _NAMED_ARGUMENT.findall(signature)[-len(exported.module_kept_var_idx) :]
    by_leaf = dict(zip(exported.module_kept_var_idx, names, strict=False))
    kept = sorted(traced.computation.compile_args["kept_var_idx"])
    own = [by_leaf.get(at) or name for at, name in zip(kept, traced.description.parameter_names, strict=False)]
    traced.description = traced.description._replace(name=exported.fun_name, parameter_names=own)
    return traced


def _of_plain(function: Callable[..., Any], call: Any, platforms: tuple[str] | None) -> Traced:
    """Python's numbers are traced, as `jax.jit` would trace them, unless the function needs their values."""
    has_scalars = any(isinstance(leaf, _SCALARS) and not _is_array(leaf) for leaf in _jax().tree.leaves(call))
    # Wrappers such as Equinox's filter_jit decide for themselves what is static.
    if not has_scalars or hasattr(function, "lower"):
        return _with_constants(function, call, _is_array, platforms)
    # An error that has another cause comes again in the second attempt.
    with suppress(Exception):
        return _with_constants(function, call, lambda leaf: _is_array(leaf) or isinstance(leaf, _SCALARS), platforms)
    traced = _with_constants(function, call, _is_array, platforms)
    traced.notes.append("the function needs the values of its Python numbers, so they are constants of the program")
    return traced


class _Results(dict[str, Any]):
    """Arrays by the paths that JAX is to call them."""


@cache
def _register_results() -> None:
    _jax().tree_util.register_pytree_with_keys(
        _Results,
        lambda results: (list(results.items()), tuple(results)),
        lambda paths, arrays: _Results(zip(paths, arrays, strict=True)),
    )


def _with_constants(
    function: Callable[..., Any], call: Any, is_traced: Callable[[Any], bool], platforms: tuple[str] | None
) -> Traced:
    """Lower `function` with the other leaves of its arguments as constants, and only numbers as its results."""
    jax = _jax()
    leaves, structure = jax.tree.flatten(call)
    name = getattr(function, "__name__", type(function).__name__)

    def program(*arguments: Any, **keywords: Any) -> _Results:
        tracers = jax.tree.leaves((arguments, keywords))
        remaining = iter(tracers)
        whole = jax.tree.unflatten(structure, [next(remaining) if is_traced(leaf) else leaf for leaf in leaves])
        returned = function(*whole[0], **whole[1])
        _require_no_hidden_arrays(returned, leaves)
        results = _Results(_numbers(returned))
        # A training step of Flax NNX gives most of its results by changing its arguments.
        unchanged = set(map(id, tracers))
        for label, argument in _by_name(function, *whole).items():
            for path, leaf in _numbers(argument):
                if isinstance(leaf, jax.core.Tracer) and id(leaf) not in unchanged:
                    results[f" in {label}{path}"] = leaf
        return results

    program.__name__ = program.__qualname__ = name
    # JAX takes the names of the arguments, and the line that its messages give, from this.
    program.__wrapped__ = function  # type: ignore[attr-defined]
    _register_results()
    masked = jax.tree.unflatten(structure, [leaf if is_traced(leaf) else None for leaf in leaves])
    lowered = jax.jit(program).trace(*masked[0], **masked[1]).lower(lowering_platforms=platforms)
    return _of_lowered(lowered, masked)


def _require_no_hidden_arrays(result: Any, given: Sequence[Any]) -> None:
    """Text, functions and what was passed in may be returned. Any other object could hold results."""
    jax, passed_in = _jax(), set(map(id, given))
    for path, leaf in jax.tree.leaves_with_path(result):
        is_plain = _is_array(leaf) or isinstance(leaf, (*_SCALARS, str, Enum, np.dtype)) or callable(leaf)
        if not is_plain and id(leaf) not in passed_in:
            raise InputError(
                f"result{jax.tree_util.keystr(path)} is a {type(leaf).__name__}, which is neither an array nor a pytree"
            )


def _numbers(tree: Any) -> list[tuple[str, Any]]:
    jax = _jax()
    leaves = jax.tree.leaves_with_path(tree)
    return [
        (jax.tree_util.keystr(path), leaf)
        for path, leaf in leaves
        if (_is_array(leaf) or isinstance(leaf, _SCALARS)) and not isinstance(leaf, jax.Ref)
    ]


def _by_name(function: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Mapping[str, Any]:
    try:
        return inspect.signature(function).bind(*arguments, **keywords).arguments
    except (ValueError, TypeError):
        return {"args": arguments, "kwargs": keywords}
