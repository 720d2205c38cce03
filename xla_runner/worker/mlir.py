"""The requests that need MLIR. Reading converts nothing: it chooses a function, and describes its ops as they are."""

from collections.abc import Sequence
from typing import Any

from jaxlib.mlir import ir

from xla_runner.worker import mlir_checks, mlir_describing, mlir_entry, mlir_parsing, mlir_preparing, mlir_values
from xla_runner.worker import mlir_editing as editing

# Arguments always arrive in the device's memory and in its default layout.
_USUAL_PLACEMENT = {"mhlo.layout_mode": "default", "mhlo.memory_kind": "device"}


def read(
    source: bytes, function: str | None, binding: dict[str, Any] | None, asks_first: bool = False
) -> dict[str, Any]:
    """The `program` as plain data, its `stablehlo` for a back end, and its `checks`.

    `binding` holds the arguments of `mlir_entry.bind`. If one is needed, or with `asks_first`, the answer is
    only the function's `signature`.
    """
    with mlir_parsing.fresh_context():
        module = mlir_parsing.parse(source)
        entry = mlir_entry.choose(module, function)
        ops = mlir_entry.keep_only(module, entry)
        main = mlir_entry.make_main(module, entry)
        names = [op.name for op in ops]
        calls = [op for op, name in zip(ops, names, strict=True) if name in editing.CUSTOM_CALLS]
        targets = set(map(editing.custom_call_target, calls))
        if binding is not None:
            mlir_entry.bind(main, **binding)
        else:
            signature = mlir_describing.signature(main)
            if asks_first or any(each["type"].get("unbounded") or each["constant"] for each in signature):
                return {"signature": signature, "assertions": _assertions(calls)}
        for call in calls:
            mlir_preparing.drop_if_print(call)
        for op, name in zip(ops, names, strict=True):
            if name in editing.CONSTANTS:
                mlir_preparing.inline_resource(op)
        checks = []
        if any(target.startswith(mlir_checks.PREFIX) for target in {*names, *targets}):
            checks = mlir_checks.extract(module, main)
            mlir_entry.keep_only(module, "main")
        program = mlir_describing.describe(module, editing.functions(module))
        if any(kind.get("unbounded") for kind in program["types"]) or any(map(_awaits_sizes, targets)):
            module = mlir_preparing.refined(module, names)
            main = editing.functions(module)["main"]
            program = mlir_describing.describe(module, editing.functions(module))
        placed = mlir_entry.drop_argument_attributes(main, _is_unusual_placement)
        if any(name.startswith("mhlo.") for name in set(names)):
            mlir_preparing.rename_mhlo(module)
        if any("quantisation" in kind for kind in program["types"]):
            for op in editing.nested_operations(module.operation):
                if op.name in editing.CONSTANTS:
                    mlir_preparing.store_as_unsigned(op)
        stablehlo = mlir_parsing.as_text(module)
        return {"entry": entry, "program": program, "stablehlo": stablehlo, "checks": checks, "placed": placed}


def _awaits_sizes(target: str) -> bool:
    return target == "shape_assertion" or target.startswith("stablehlo.dynamic_")


def _assertions(calls: Sequence[Any]) -> list[str]:
    found = (call for call in calls if editing.custom_call_target(call) == "shape_assertion")
    return [call.attributes["error_message"].value for call in found if "error_message" in call.attributes]


def _is_unusual_placement(name: str, value: Any) -> bool:
    return name in _USUAL_PLACEMENT and mlir_values.attribute(value) != _USUAL_PLACEMENT[name]


def attributes(texts: Sequence[bytes]) -> list[Any]:
    """Each attribute as plain data, or None where the text is not one."""

    def parsed(text: bytes) -> Any:
        try:
            return mlir_values.attribute(ir.Attribute.parse(text.decode()))
        except (ir.MLIRError, ValueError, TypeError):
            return None

    with mlir_parsing.fresh_context():
        ir.Context.current.allow_unregistered_dialects = True
        return list(map(parsed, texts))
