"""Choosing the function to run, and giving it the signature that a back end can call."""

from collections.abc import Callable, Sequence
from typing import Any

from jaxlib.mlir import ir

from xla_runner.worker import mlir_editing as editing

_CALLEE_ATTRIBUTES = {
    "call": "callee",
    "composite": "decomposition",
    "custom_call": "called_computations",
    "async_start": "called_computation",
}
_REFERRING = {
    f"{dialect}.{name}": attribute
    for dialect in ("func", "stablehlo", "mhlo")
    for name, attribute in _CALLEE_ATTRIBUTES.items()
}


def choose(module: Any, wanted: str | None) -> str:
    functions = editing.functions(module)
    if wanted in (None, "main") and "main" not in functions:
        defined = [name for name, op in functions.items() if op.regions[0].blocks]
        public = [name for name in defined if not _is_private(functions[name])]
        if len(public or defined) == 1:
            return (public or defined)[0]
    if not functions:
        raise ValueError("it holds no function")
    if (wanted or "main") not in functions:
        raise ValueError(
            f"there is no function @{wanted or 'main'}; choose with --function from: {', '.join(functions)}"
        )
    return wanted or "main"


def _is_private(function: Any) -> bool:
    return "sym_visibility" in function.attributes and function.attributes["sym_visibility"].value != "public"


def keep_only(module: Any, entry: str) -> list[Any]:
    """Erase the functions that `entry` never reaches. The result is every op of the others."""
    functions = editing.functions(module)
    reached, waiting, ops = {entry}, [entry], []
    while waiting:
        function = functions[waiting.pop()]
        editing.body(function)
        contents = editing.nested_operations(function)
        ops += contents
        for callee in {name for op in contents if op.name in _REFERRING for name in _callees(op)} - reached:
            if callee not in functions:
                raise ValueError(f"function @{callee} is not defined")
            reached.add(callee)
            waiting.append(callee)
    for name in functions.keys() - reached:
        functions[name].erase()
    return ops


def _callees(op: Any) -> list[str]:
    attribute = op.attributes.get(_REFERRING[op.name], [])
    return [attribute.value] if isinstance(attribute, ir.FlatSymbolRefAttr) else [each.value for each in attribute]


def make_main(module: Any, entry: str) -> Any:
    functions = editing.functions(module)
    if entry != "main":
        for old, new in (("main", "main.replaced"), (entry, "main")):
            if old in functions:
                ir.SymbolTable.replace_all_symbol_uses(old, new, module.operation)
                ir.SymbolTable.set_symbol_name(functions[old], new)
    for name, function in functions.items():
        if _is_private(function) == (name == entry):
            function.attributes["sym_visibility"] = ir.StringAttr.get("public" if name == entry else "private")
    return functions[entry]


def bind(main: Any, constants: Sequence[Sequence[int]], parameters: Sequence[dict[str, Any]]) -> None:
    """Turn some arguments into `constants`, given as (position, value), and give `main` these `parameters`.

    Each has its `dims`, and either its old `position` or, if nothing uses it, an `element` type.
    """
    block = editing.body(main)
    first, old, old_attributes = block.operations[0], list(block.arguments), editing.value_attributes(main, "arg_attrs")
    for position, value in constants:
        old[position].replace_all_uses_with(editing.scalar_before(first, old[position].type, value))
    for parameter in parameters:
        if "element" in parameter:
            unused = ir.RankedTensorType.get(parameter["dims"], ir.Type.parse(parameter["element"]))
            block.add_argument(unused, ir.Location.unknown())
            continue
        argument, dims = old[parameter["position"]], parameter["dims"]
        sized = argument.type if dims is None else ir.RankedTensorType.get(dims, argument.type.element_type)
        new = block.add_argument(sized, argument.location)
        if sized != argument.type:
            [new] = editing.add_before(first, "stablehlo.convert", [argument.type], [new])
        argument.replace_all_uses_with(new)
    for _ in old:
        block.erase_argument(0)
    attributes: list[dict[str, Any]] = [
        old_attributes[each["position"]] if "position" in each else {} for each in parameters
    ]
    editing.declare(main, "arg_attrs", attributes)


def drop_argument_attributes(main: Any, is_dropped: Callable[[str, Any], bool]) -> bool:
    """Whether there were any."""
    old = editing.value_attributes(main, "arg_attrs")
    new = [{name: value for name, value in each.items() if not is_dropped(name, value)} for each in old]
    if new != old:
        editing.declare(main, "arg_attrs", new)
    return new != old
