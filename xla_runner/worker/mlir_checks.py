"""The `check` ops of StableHLO's own tests, taken out of the program: what they look at becomes a result."""

from typing import Any

from jaxlib.mlir import ir

from xla_runner.worker import mlir_editing as editing
from xla_runner.worker import mlir_values

PREFIX = "check."
# What a check allows when it states nothing: (absolute, in units of the last place).
_OPS = {"check.expect_eq": (0.0, 0), "check.expect_almost_eq": (1e-4, 0), "check.expect_close": (0.0, 1)}
_CUSTOM_CALLS = {**_OPS, "check.eq": (1e-4, 0), "check.expect_almost_eq": (1e-3, 0), "check.expect_close": (0.0, 3)}
_SETTINGS = ("tolerance", "max_ulp_difference")
_MOST_INLINED = 10_000


def is_check(op: Any) -> bool:
    return bool((editing.custom_call_target(op) or op.name).startswith(PREFIX))


def extract(module: Any, main: Any) -> list[dict[str, Any]]:
    """For each check: the result that it is `about`, what is `expected` (an array or a result), and its allowance."""
    functions = editing.functions(module)
    _inline_checking_calls(main, functions)
    results, attributes = list(editing.terminator(main).operands), editing.value_attributes(main, "res_attrs")

    def as_result(value: Any) -> int:
        if value not in results:
            results.append(value)
            attributes.append({})
        return results.index(value)

    checks = list(filter(is_check, editing.operations(editing.body(main))))
    found = []
    for check in checks:
        name = (editing.custom_call_target(check) or check.name).removesuffix("_const")
        defaults, holds_value = (
            _CUSTOM_CALLS if check.name in editing.CUSTOM_CALLS else _OPS,
            "value" in check.attributes,
        )
        if name not in defaults or len(check.operands) + holds_value != 2:
            raise ValueError(f"{name} is not supported, or does not compare two values")
        actual, expected = check.operands[0], check.operands[-1]
        if actual.type != expected.type:
            raise ValueError(f"{name} compares {actual.type} with {expected.type}")
        if _constant_of(actual, functions) and not _constant_of(expected, functions):
            actual, expected = expected, actual
        constant = check if holds_value else _constant_of(expected, functions)
        absolute, ulps = defaults[name]
        stated = {key: check.attributes[key].value for key in _SETTINGS if key in check.attributes}
        found.append(
            {
                "about": as_result(actual),
                "expected": mlir_values.constant_value(constant) if constant else as_result(expected),
                "absolute": stated.get("tolerance", absolute),
                "ulps": stated.get("max_ulp_difference", ulps),
            }
        )
    editing.set_results(main, results, attributes)
    for check in checks:
        # Whether it holds is judged outside the program, which goes on as if it did.
        editing.replace(check, [editing.scalar_before(check, outcome.type, 1) for outcome in check.results])
    return found


def _constant_of(value: Any, functions: dict[str, Any]) -> Any:
    """The constant op that `value` is, even through a call, or None."""
    if isinstance(value, ir.OpResult) and value.owner.operation.name == "func.call":
        callee = functions[value.owner.attributes["callee"].value]
        value = editing.terminator(callee).operands[value.result_number]
    is_constant = isinstance(value, ir.OpResult) and value.owner.operation.name in editing.CONSTANTS
    return value.owner.operation if is_constant else None


def _inline_checking_calls(main: Any, functions: dict[str, Any]) -> None:
    def callee(op: Any) -> str:
        return op.attributes["callee"].value if op.name == "func.call" else ""

    checking: set[str] = set()
    contents = {name: editing.operations(editing.body(function)) for name, function in functions.items()}
    while more := {
        name
        for name in contents.keys() - checking
        if any(is_check(op) or callee(op) in checking for op in contents[name])
    }:
        checking |= more
    waiting = [op for op in editing.operations(editing.body(main)) if callee(op) in checking]
    for _ in range(_MOST_INLINED):
        if not waiting:
            return
        call = waiting.pop()
        copy = functions[callee(call)].clone(ip=False).operation
        for argument, operand in zip(editing.body(copy).arguments, call.operands, strict=True):
            argument.replace_all_uses_with(operand)
        *moved, last = editing.operations(editing.body(copy))
        for op in moved:
            op.move_before(call)
        waiting += [op for op in moved if callee(op) in checking]
        editing.replace(call, list(last.operands))
        copy.erase()
    raise ValueError(f"functions with checks are called more than {_MOST_INLINED:,} times")
