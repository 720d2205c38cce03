"""MLIR's parser and passes, set up for StableHLO and the dialects that come with it."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from jaxlib import _jax as runtime
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir._mlir_libs import _chlo, _jax_mlir_ext, _mlirHlo, _sdy, _stablehlo

from xla_runner.worker import mlir_editing
from xla_runner.worker.mlir_names import BYTECODE

_UNSIGNED_STORAGE = re.compile(rb"!quant\.uniform<u(?=\d)")
_PER_VALUE_ATTRIBUTES = ("arg_attrs", "res_attrs")


@contextmanager
def fresh_context() -> Iterator[None]:
    """A context keeps every constant that it has seen, so each program gets its own."""
    registry = ir.DialectRegistry()
    _jax_mlir_ext.register_dialects(registry)
    with ir.Context() as context, ir.Location.unknown():
        context.enable_multithreading(False)
        context.append_dialect_registry(registry)
        _mlirHlo.register_mhlo_dialect(context)
        for dialect in (_chlo, _sdy, _stablehlo):
            dialect.register_dialect(context)
        yield


@cache
def _register_passes() -> None:
    _stablehlo.register_stablehlo_passes()
    _mlirHlo.register_mhlo_passes()


def run_passes(module: Any, pipeline: str) -> None:
    _register_passes()
    passmanager.PassManager.parse(f"builtin.module({pipeline})").run(module.operation)


def as_bytecode(module: Any) -> bytes:
    bytecode = io.BytesIO()
    module.operation.write_bytecode(bytecode)
    return bytecode.getvalue()


def as_text(module: Any) -> bytes:
    text: bytes = module.operation.get_asm(binary=True, enable_debug_info=True, assume_verified=True)
    # MLIR prints unsigned storage so that it is read back as signless, which its passes then take for signed.
    return _UNSIGNED_STORAGE.sub(b"!quant.uniform<ui", text)


def parse(source: bytes) -> Any:
    if source.startswith(BYTECODE) and b"StableHLO_v" in source[:32]:
        # A portable artifact, as jax.export writes, is in the versioned dialect.
        upgraded = runtime.mlir.deserialize_portable_artifact(source, ir.Context.current)
        return ir.Module.parse(upgraded) if isinstance(upgraded, str | bytes) else upgraded
    try:
        module = ir.Module.parse(source)
    except ir.MLIRError:
        module = _parse_with_other_dialects(source)
    if any(op.name.startswith("vhlo.") for op in mlir_editing.operations(module.body)):
        run_passes(module, f"vhlo-to-version{{target={_stablehlo.get_current_version()}}},vhlo-legalize-to-stablehlo")
    return module


def _parse_with_other_dialects(source: bytes) -> Any:
    # jaxlib registers the quant dialect only as something that this pass depends on.
    run_passes(ir.Module.create(), "vhlo-legalize-to-stablehlo")
    context = ir.Context.current
    context.allow_unregistered_dialects = True
    module = ir.Module.parse(source)
    context.allow_unregistered_dialects = False
    for op in mlir_editing.nested_operations(module.operation):
        _drop_foreign_attributes(op)
    # Foreign ops are still there, to be refused by name or dropped with their function.
    context.allow_unregistered_dialects = True
    return module


def _drop_foreign_attributes(op: Any) -> None:
    """They are annotations, and a back end that lacks their dialect could not parse them."""
    is_container = op.name in ("builtin.module", "func.func")
    for name in mlir_editing.attribute_names(op.attributes):
        if is_container and name in _PER_VALUE_ATTRIBUTES:
            kept = [
                {entry.name: entry.attr for entry in entries if not _is_foreign(entry.attr)}
                for entries in op.attributes[name]
            ]
            op.attributes[name] = ir.ArrayAttr.get([ir.DictAttr.get(entries) for entries in kept])
        elif _is_annotation(name, is_container) and _is_foreign(op.attributes[name]):
            del op.attributes[name]


def _is_annotation(name: str, of_a_container: bool) -> bool:
    return name != "function_type" if of_a_container else "." in name or name.startswith("_")


def _is_foreign(attribute: Any) -> bool:
    try:
        ir.Attribute.parse(f"[{attribute}]")
    except ir.MLIRError:
        return True
    return False
