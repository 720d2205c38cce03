"""Reading StableHLO, MHLO and CHLO, and choosing the function to run."""

import io
from typing import Any

from jaxlib import _jax as runtime
from jaxlib.mlir import ir
from jaxlib.mlir._mlir_libs import _jax_mlir_ext
from jaxlib.mlir.dialects import chlo, mhlo, sdy, stablehlo


def select_entry(source: bytes, function: str | None) -> tuple[bytes, dict[str, int]]:
    """Bytecode whose `main` is `function`, and the module's replica and partition counts."""
    registry = ir.DialectRegistry()
    _jax_mlir_ext.register_dialects(registry)
    with ir.Context() as context:
        context.append_dialect_registry(registry)
        context.load_all_available_dialects()
        mhlo.register_mhlo_dialect(context)
        for dialect in (chlo, sdy, stablehlo):
            dialect.register_dialect(context)
        module = _parse(source, context)
        _make_main(module, function)
        attributes = module.operation.attributes
        counts = {
            count: int(attributes[f"mhlo.num_{count}"].value)
            for count in ("replicas", "partitions")
            if f"mhlo.num_{count}" in attributes
        }
        bytecode = io.BytesIO()
        module.operation.write_bytecode(bytecode)
        return bytecode.getvalue(), counts


def _parse(source: bytes, context: Any) -> Any:
    if not source.startswith(b"ML\xefR") or b"StableHLO_v" not in source[:32]:
        return ir.Module.parse(source)
    # A portable artifact, as jax.export writes, is in the versioned dialect.
    upgraded = runtime.mlir.deserialize_portable_artifact(source, context)
    return ir.Module.parse(upgraded) if isinstance(upgraded, str | bytes) else upgraded


def _make_main(module: Any, function: str | None) -> None:
    functions = {op.sym_name.value: op for op in module.body.operations if op.operation.name == "func.func"}
    if function in (None, "main") and len(functions) == 1:
        [function] = functions
    function = function or "main"
    if function not in functions:
        raise ValueError(f"there is no function @{function}; choose with --function from: {', '.join(functions)}")
    if "?" in str(functions[function].type) and "bounds" not in str(functions[function].type):
        raise ValueError(f"@{function} has symbolic dimensions; export it with concrete shapes")
    if function == "main":
        return
    for old, new in (("main", "main.replaced"), (function, "main")):
        if old in functions:
            ir.SymbolTable.replace_all_symbol_uses(old, new, module.operation)
            ir.SymbolTable.set_symbol_name(functions[old], new)
    for name, visibility in (("main", "private"), (function, "public")):
        if name in functions:
            functions[name].attributes["sym_visibility"] = ir.StringAttr.get(visibility)
