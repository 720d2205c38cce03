"""What `show` prints about a module or about literals."""

from typing import Any

import numpy as np

from xla_runner.hlo.fingerprint import fingerprint
from xla_runner.hlo.module import Module, parameters, shape_of
from xla_runner.literals import printing, selection, shapes, types
from xla_runner.literals.records import Iteration
from xla_runner.reports.as_json import to_json
from xla_runner.reports.terminal import Terminal

_STATISTICS = ("shape", "min", "max", "mean", "zeros", "nans", "infinities")


def show_module(terminal: Terminal, module: Module, as_json: bool) -> None:
    counts = sorted(
        ((opcode, len(found)) for opcode, found in module.by_opcode.items()), key=lambda pair: (-pair[1], pair[0])
    )
    facts: dict[str, Any] = {
        "module": module.name,
        "name": module.proto.name,
        "fingerprint": fingerprint(module),
        "optimized": module.is_optimized,
        "replicas": module.replicas,
        "partitions": module.partitions,
        "instructions": sum(count for _, count in counts),
        "elided_constants": len(module.elided),
        "result": shapes.describe(module.result_shape),
    }
    inputs = [{"name": each.name, "shape": shapes.describe(shape_of(each))} for each in parameters(module.entry)]
    if as_json:
        print(to_json({**facts, "parameters": inputs, "opcodes": dict(counts)}))
        return
    for name, fact in facts.items():
        terminal.line(
            (f"{name.replace('_', ' ')}: ", "bold"), str(fact).lower() if isinstance(fact, bool) else str(fact)
        )
    terminal.line()
    terminal.table(
        ("parameter", "name", "shape"), [[str(number), *each.values()] for number, each in enumerate(inputs)]
    )
    terminal.line()
    terminal.table(("opcode", "count"), [[opcode, f"{count:,}"] for opcode, count in counts])


def _listed(array: Any) -> Any:
    if array is None:
        return None
    wide = array.astype(types.from_dtype(array.dtype).compute)
    return (np.stack([wide.real, wide.imag], -1) if wide.dtype.kind == "c" else wide).tolist()


def show_literals(terminal: Terminal, number: int, iteration: Iteration, values: bool, as_json: bool) -> None:
    leaves = list(selection.named_leaves(iteration))
    if as_json:
        for name, leaf in leaves:
            listed = {"values": _listed(leaf.value)} if values else {}
            print(to_json({"iteration": number, "name": name, **selection.statistics(leaf), **listed}))
    elif values:
        for name, leaf in leaves:
            if len(leaves) > 1:
                terminal.line((f"iteration {number}, {name}:", "bold"))
            print(printing.to_string(*leaf))
    else:
        rows = [
            [name, *(_cell(facts.get(each)) for each in _STATISTICS)]
            for name, facts in ((name, selection.statistics(leaf)) for name, leaf in leaves)
        ]
        terminal.table((f"iteration {number}", *_STATISTICS), rows)


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
