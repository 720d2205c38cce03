"""Parts of a StableHLO program as programs of their own. Nothing is folded, so a fault of folding stays."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from jaxlib.mlir import ir

from xla_runner.worker import mlir_editing as editing
from xla_runner.worker import mlir_parsing

_REARRANGING = ("stablehlo.broadcast_in_dim", "stablehlo.reshape", "stablehlo.convert", "stablehlo.iota")


@contextmanager
def _opened(source: bytes) -> Iterator[tuple[Any, Any, list[Any]]]:
    """The module with its calls inlined, its entry, and the entry's ops."""
    with mlir_parsing.fresh_context():
        module = mlir_parsing.parse(source)
        functions = editing.functions(module)
        main = functions["main"]
        while calls := [op for op in editing.operations(editing.body(main)) if op.name == "func.call"]:
            for call in calls:
                _inline(call, functions[call.attributes["callee"].value])
        yield module, main, editing.operations(editing.body(main))[:-1]


def _inline(call: Any, callee: Any) -> None:
    """jaxlib's inliner leaves these calls alone."""
    copy = callee.clone(ip=ir.InsertionPoint(callee)).operation
    *ops, end = editing.operations(editing.body(copy))
    for argument, operand in zip(editing.body(copy).arguments, call.operands, strict=True):
        argument.replace_all_uses_with(operand)
    for op in ops:
        op.move_before(call)
    editing.replace(call, list(end.operands))
    copy.erase()


def _fixed(ops: list[Any]) -> set[Any]:
    """Constants and their rearrangements, which the converter may rely on."""
    values: set[Any] = set()
    for op in ops:
        if op.name in (*editing.CONSTANTS, *_REARRANGING) and all(each in values for each in op.operands):
            values.update(op.results)
    return values


def _arrays(ops: list[Any]) -> list[Any]:
    """The results that a piece may begin or end at."""
    fixed = _fixed(ops)
    return [each for op in ops for each in op.results if each not in fixed and str(each.type).startswith("tensor<")]


def _finished(module: Any, main: Any, results: list[Any]) -> bytes:
    editing.set_results(main, results, [{} for _ in results])
    for op in reversed(editing.operations(editing.body(main))[:-1]):
        if not any(map(editing.is_used, op.results)):
            op.erase()
    # An argument may have been donated to a result that is gone.
    editing.declare(main, "arg_attrs", [{} for _ in editing.body(main).arguments])
    return mlir_parsing.as_text(module)


def exposed(source: bytes) -> bytes:
    """The program with every array that it computes as a result, in order."""
    with _opened(source) as (module, main, ops):
        return _finished(module, main, _arrays(ops))


def piece(source: bytes, result: int, depth: int) -> dict[str, Any]:
    """What computes one result of `exposed`, from `depth` ops further back.

    Its `inputs` are positions among the program's arguments, followed by the results of `exposed`.
    """
    with _opened(source) as (module, main, ops):
        block, arrays = editing.body(main), _arrays(ops)
        producers = {value: op for op in ops for value in op.results}
        kept = set(producers[arrays[result]].results)
        for _ in range(depth):
            kept |= {each for value in kept & producers.keys() for each in producers[value].operands}
        origins = list(range(len(block.arguments)))
        for position, value in enumerate(arrays, len(origins)):
            if value not in kept:
                value.replace_all_uses_with(block.add_argument(value.type, producers[value].location))
                origins.append(position)
        _finished(module, main, [arrays[result]])
        for position in reversed(range(len(origins))):
            if not editing.is_used(block.arguments[position]):
                block.erase_argument(position)
                del origins[position]
        editing.declare(main, "arg_attrs", [{} for _ in origins])
        return {"source": mlir_parsing.as_text(module), "inputs": origins}
