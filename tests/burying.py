"""Hiding a small module among a thousand harmless instructions."""

import numpy as np

from xla_runner.diagnosis import graphs
from xla_runner.diagnosis.graphs import Graph, Node
from xla_runner.hlo.module import Instruction
from xla_runner.literals.shapes import ArrayShape
from xla_runner.literals.types import F32, PRED, S32

STATE = ArrayShape(F32, (16, 16))


def op(opcode, shape, *operands, **fields):
    return Node(Instruction(opcode=opcode, name=fields.pop("name", f"filler_{opcode}"), **fields), shape, operands)


def layers(x, weights, count):
    for _ in range(count):
        numbers = {"lhs_contracting_dimensions": [1], "rhs_contracting_dimensions": [0]}
        mixed = op("tanh", STATE, op("dot", STATE, x, weights, dot_dimension_numbers=numbers))
        for factor in (0.5, 0.6, 0.7, 0.8, 0.55, 0.65, 0.75, 0.45, 0.4, 0.35):
            scale = op("broadcast", STATE, graphs.constant("factor", np.array(factor, np.float32)))
            mixed = op("multiply", STATE, op("subtract", STATE, x, mixed), scale)
        x = op("add", STATE, x, mixed)
    return x


def model(core, inputs, x, weights, reverse):
    """The core's inputs depend on the layers before it. With `reverse`, its results are not outputs themselves."""
    x = layers(x, weights, 12)
    corner = op("slice", ArrayShape(F32, (1, 1)), x, slice_dimensions=[{"start": 0, "limit": 1, "stride": 1}] * 2)
    finite = op("is-finite", ArrayShape(PRED), op("reshape", ArrayShape(F32), corner))
    gated = [
        op(
            "select",
            each.shape,
            op("broadcast", each.shape._replace(type=PRED), finite),
            each,
            graphs.zeros(each.shape),
        )
        for each in inputs
    ]
    results = graphs.arrays_of(graphs.inlined(core, gated))
    after = [op("reverse", each.shape, each, dimensions=range(len(each.shape.dims))) for each in results]
    return [layers(x, weights, 12), *(after if reverse else results)]


def buried(module, arguments, in_loop, reverse=True):
    """A module of over 1,000 instructions that holds `module`, with its arguments."""
    entry = graphs.from_module(module, arguments)
    inputs = [node for node in entry.nodes() if node.opcode == "parameter"]
    core = Graph(entry.root, parameters=inputs)
    noise = np.random.default_rng(0).normal(size=(2, 16, 16)).astype(np.float32) / 5
    x, weights = (graphs.given(name, STATE, [each]) for name, each in zip(("signal", "weights"), noise, strict=True))
    if not in_loop:
        return graphs.to_module(Graph(graphs.tuple_of(model(core, inputs, x, weights, reverse))), module)
    scalar = ArrayShape(S32)
    zero, one, three = (graphs.constant("count", np.array(each, np.int32)) for each in (0, 1, 3))
    start = graphs.tuple_of(
        [zero, weights, *inputs, x, *(graphs.zeros(each.shape) for each in graphs.arrays_of(core.root))]
    )
    state, seen = (op("parameter", start.shape, name="state") for _ in range(2))
    parts, fixed = graphs.arrays_of(state), 2 + len(inputs)
    results = model(core, parts[2:fixed], parts[fixed], parts[1], reverse)
    body = Graph(graphs.tuple_of([op("add", scalar, parts[0], one), *parts[1:fixed], *results]), "outer_body", [state])
    condition = Graph(
        op("compare", ArrayShape(PRED), graphs.element(seen, 0), three, comparison_direction="LT"),
        "outer_condition",
        [seen],
    )
    loop = op("while", start.shape, start, name="outer").edited(called=[body, condition])
    return graphs.to_module(Graph(graphs.tuple_of(graphs.arrays_of(loop)[fixed:])), module)
