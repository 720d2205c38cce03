"""The requests that need MLIR. Reading converts nothing: it chooses a function, and describes its ops as they are."""

from collections.abc import Sequence
from typing import Any

from jaxlib.mlir import ir

from xla_runner.worker import mlir_checks, mlir_describing, mlir_entry, mlir_parsing, mlir_preparing, mlir_values
from xla_runner.worker import mlir_editing as editing
from xla_runner.worker.mlir_pieces import exposed as exposed
from xla_runner.worker.mlir_pieces import piece as piece

# Arguments always arrive in the device's memory and in its default layout.
_USUAL_PLACEMENT = {"mhlo.layout_mode": "default", "mhlo.memory_kind": "device"}
# JAX's custom calls that stand for an op until its sizes are known.
_AWAITING_SIZES = {
    "shape_assertion",
    *(f"stablehlo.dynamic_{name}" for name in ("approx_top_k", "reduce_window", "rng_bit_generator", "top_k")),
}


def read(
    source: bytes,
    function: str | None,
    counts: dict[str, int],
    binding: dict[str, Any] | None,
    asks_first: bool = False,
) -> dict[str, Any]:
    """The `program` as plain data, its `stablehlo` for a back end, and its `checks`.

    `counts` replace the module's own numbers of devices. `binding` holds the arguments of `mlir_entry.bind`. If one is
    needed, or with `asks_first`, the answer is only the function's `signature`.
    """
    with mlir_parsing.fresh_context():
        module = mlir_parsing.parse(source)
        for name, count in counts.items():
            module.operation.attributes[f"mhlo.num_{name}"] = ir.IntegerAttr.get(ir.IntegerType.get_signless(32), count)
        entry = mlir_entry.choose(module, function)
        ops = mlir_entry.keep_only(module, entry)
        main = mlir_entry.make_main(module, entry)
        if binding is not None:
            mlir_entry.bind(main, **binding)
        else:
            signature = mlir_describing.signature(main)
            if asks_first or any(each["type"].get("unbounded") or each["constant"] for each in signature):
                return {"signature": signature, "assertions": _assertions(ops)}
        try:
            return {"entry": entry, **_prepared(module, main, ops)}
        except RecursionError:
            raise ValueError("its regions or types are nested too deeply") from None


def _prepared(module: Any, main: Any, ops: Sequence[Any]) -> dict[str, Any]:
    # Of the ops, and of the targets of custom calls.
    names = set()
    for op in ops:
        names.add(name := op.name)
        if name in editing.CONSTANTS:
            mlir_preparing.inline_resource(op)
        elif name in editing.CUSTOM_CALLS:
            names.add(editing.custom_call_target(op))
            mlir_preparing.drop_if_print(op)
    checks = []
    if any(name.startswith(mlir_checks.PREFIX) for name in names):
        checks = mlir_checks.extract(module, main)
        mlir_entry.keep_only(module, "main")
    program = mlir_describing.describe(module, editing.functions(module))
    if any(kind.get("unbounded") for kind in program["types"]) or names & _AWAITING_SIZES:
        module = mlir_preparing.refined(module, names)
        main = editing.functions(module)["main"]
        program = mlir_describing.describe(module, editing.functions(module))
    # What follows is for the back end alone.
    placed = mlir_entry.drop_argument_attributes(main, _is_unusual_placement)
    if any(name.startswith("mhlo.") for name in names):
        mlir_preparing.rename_mhlo(module)
    if any("quantisation" in kind for kind in program["types"]):
        for op in editing.nested_operations(module.operation):
            if op.name in editing.CONSTANTS:
                mlir_preparing.store_as_unsigned(op)
    return {"program": program, "stablehlo": mlir_parsing.as_text(module), "checks": checks, "placed": placed}


def _assertions(ops: Sequence[Any]) -> list[str]:
    found = (op for op in ops if editing.custom_call_target(op) == "shape_assertion")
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
