"""Small steps in looking through and changing an MLIR module."""

from collections.abc import Sequence
from typing import Any

from jaxlib.mlir import ir

CUSTOM_CALLS = ("stablehlo.custom_call", "mhlo.custom_call")
CONSTANTS = ("stablehlo.constant", "mhlo.constant", "chlo.constant", "sdy.constant", "arith.constant")


def operations(block: Any) -> list[Any]:
    return [each.operation for each in block.operations]


def nested_operations(op: Any) -> list[Any]:
    """`op` and all that it holds, each after its own contents."""
    found = []
    advance = ir.WalkResult.ADVANCE

    def visit(each: Any) -> Any:
        found.append(each)
        return advance

    op.walk(visit)
    return found


def functions(module: Any) -> dict[str, Any]:
    return {op.attributes["sym_name"].value: op for op in operations(module.body) if op.name == "func.func"}


def body(function: Any) -> Any:
    blocks = function.regions[0].blocks
    if len(blocks) != 1:
        problem = "has several blocks, which StableHLO does not allow" if blocks else "is declared, but not defined"
        raise ValueError(f"function @{function.attributes['sym_name'].value} {problem}")
    return blocks[0]


def terminator(function: Any) -> Any:
    return body(function).operations[-1].operation


def attribute_names(attributes: Any) -> list[str]:
    """Iterating would skip a complex tensor, which the bindings cannot give to Python."""
    return [attributes[position].name for position in range(len(attributes))]


def custom_call_target(op: Any) -> str:
    return op.attributes["call_target_name"].value if op.name in CUSTOM_CALLS else ""


def is_used(value: Any) -> bool:
    return any(True for _ in value.uses)


def add_before(following: Any, name: str, types: Sequence[Any], operands: Sequence[Any] = (), **attributes: Any) -> Any:
    """The results of a new op, which has the location of the one that follows it."""
    place = ir.InsertionPoint(following)
    return ir.Operation.create(name, list(types), list(operands), attributes, loc=following.location, ip=place).results


def scalar_before(following: Any, tensor: Any, value: int) -> Any:
    element = ir.IntegerAttr.get(tensor.element_type, value)
    return add_before(following, "stablehlo.constant", [tensor], value=ir.DenseElementsAttr.get_splat(tensor, element))[
        0
    ]


def replace(op: Any, values: Sequence[Any]) -> None:
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    op.erase()


def value_attributes(function: Any, side: str) -> list[dict[str, Any]]:
    """The attributes of each argument (`arg_attrs`) or each result (`res_attrs`)."""
    if side in function.attributes:
        return [{entry.name: entry.attr for entry in entries} for entries in function.attributes[side]]
    signature = function.attributes["function_type"].value
    return [{} for _ in (signature.inputs if side == "arg_attrs" else signature.results)]


def declare(function: Any, side: str, attributes: Sequence[dict[str, Any]]) -> None:
    """Make the function's type that of its body again, after the arguments or the results have changed."""
    inputs = [argument.type for argument in body(function).arguments]
    results = [value.type for value in terminator(function).operands]
    function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(inputs, results))
    function.attributes[side] = ir.ArrayAttr.get([ir.DictAttr.get(each) for each in attributes])


def set_results(function: Any, values: Sequence[Any], attributes: Sequence[dict[str, Any]]) -> None:
    old = terminator(function)
    add_before(old, "func.return", [], values)
    old.erase()
    declare(function, "res_attrs", attributes)
