"""Attention as fused kernels compute it: in f32, but with the operands of each product in the type of the query."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from xla_runner.interpreter.builder import require
from xla_runner.interpreter.graph import Val
from xla_runner.interpreter.libraries.attention_masks import Band, Sequences, visible_keys
from xla_runner.interpreter.libraries.composing import Calculator, matrix_product, swapped
from xla_runner.interpreter.libraries.tiling import Composition, over_tiles
from xla_runner.interpreter.lowering import Lowering
from xla_runner.interpreter.ops.conversion import convert
from xla_runner.interpreter.ops.movement import reshape
from xla_runner.literals.shapes import Dims
from xla_runner.literals.types import PRED

# Scores in one tile. All of a long sequence's at once would take gigabytes.
_TILE = 1 << 20
# With fewer queries in a tile, its products would be slow.
_FEWEST_QUERIES = 64


class Inputs(NamedTuple):
    """Arrays are [batch, head, token, feature]. Neighbouring query heads may share a head of keys and values."""

    query: Val
    key: Val
    value: Val
    scale: float
    band: Band
    sequences: Sequences | None
    # Added to the scaled scores, [batch, head, query, key]. It has size 1 along the axes that share it.
    bias: Val | None = None
    # [1, head, 1, 1]: one more score in each row, for a key with no value.
    sink: Val | None = None
    # The program's own function of the scaled scores. It takes all of them at once, so they cannot be tiled.
    modifier: Callable[[Val], Val] | None = None
    # From the gradient of its result, and its argument, to the gradient of that.
    modifier_gradient: Callable[[Val, Val], Val] | None = None


class Gradients(NamedTuple):
    query: Val
    key: Val
    value: Val
    bias: Val | None = None
    sink: Val | None = None


class Attention:
    """Inside, arrays are [batch, key head, query head in its group, block of queries, token, feature]."""

    def __init__(self, b: Lowering, inputs: Inputs) -> None:
        query, key, value = inputs[:3]
        (batch, heads, queries, features), (_, key_heads, keys, _) = query.dims, key.dims
        require(
            key.dims == (batch, key_heads, keys, features)
            and value.dims[:3] == key.dims[:3]
            and heads % key_heads == 0,
            "its queries, keys and values do not fit each other",
        )
        self._b, self._inputs, self._calculate = b, inputs, Calculator(b, query.type)
        self._key_heads, self._group, self._blocks = key_heads, heads // key_heads, _count_blocks(queries, keys)
        self._operands = {"query": self._by_query(query), "key": self._by_key(key), "value": self._by_key(value)}
        if inputs.bias:
            self._operands["bias"] = self._by_query(inputs.bias)
        if inputs.sink:
            self._operands["sink"] = self._by_query(inputs.sink)
        if inputs.sequences or inputs.band.before is not None or inputs.band.after is not None:
            runs = visible_keys(b, inputs.band, inputs.sequences, batch, queries, keys)
            self._operands["runs"] = self._by_query(runs)

    def _inner_dims(self, dims: Dims) -> Dims:
        batch, heads, queries, last = dims
        own = self._inputs.query.dims
        require(all(size in (1, whole) for size, whole in zip(dims[:3], own, strict=False)), "its arrays do not fit")
        by_head = (self._key_heads, self._group) if heads > 1 else (1, 1)
        by_token = (self._blocks, queries // self._blocks) if queries > 1 else (1, 1)
        return (batch, *by_head, *by_token, last)

    def _by_query(self, x: Val) -> Val:
        return reshape(self._b, x, self._inner_dims(x.dims))

    def _by_key(self, x: Val) -> Val:
        return reshape(self._b, x, (*x.dims[:2], 1, 1, *x.dims[2:]))

    def _run(self, composition: Composition, operands: dict[str, Val], result_dims: list[Dims]) -> list[Val]:
        *outer, queries, _ = operands["query"].dims
        scores, grid = queries * self._inputs.key.dims[2], tuple(outer)
        while grid and scores * grid[-1] <= _TILE:
            scores, grid = scores * grid[-1], grid[:-1]
        grid = () if self._inputs.modifier else grid
        return over_tiles(self._b, self._calculate, composition, operands, result_dims, grid)

    def _product(self, lhs: Val, rhs: Val) -> Val:
        lhs, rhs = (convert(self._b, each, self._inputs.query.type) for each in (lhs, rhs))
        return matrix_product(self._b, self._calculate.type, lhs, rhs)

    def _scaled_products(self, query: Val, key: Val) -> Val:
        return self._calculate.scaled(self._product(query, swapped(self._b, key)), self._inputs.scale)

    def _through(self, function: Callable[..., Val], *scores: Val) -> Val:
        dims = (*self._inputs.query.dims[:3], self._inputs.key.dims[2])
        return self._by_query(function(*(reshape(self._b, each, dims) for each in scores)))

    def _scores(self, products: Val, bias: Val | None, runs: Val | None) -> Val:
        b, calculate, modifier = self._b, self._calculate, self._inputs.modifier
        scores = self._through(modifier, products) if modifier else products
        if bias:
            scores = calculate("add", scores, bias)
        if runs:
            keys = np.arange(scores.dims[-1], dtype=runs.type.dtype)
            dims = (*runs.dims[:-1], len(keys))

            def inside(bounds: Any) -> Any:
                return (bounds[..., :1] <= keys) & (keys < bounds[..., 1:])

            visible = Val(PRED, dims, b.emit(inside, [b.dense(runs)], dims, PRED.dtype))
            scores = calculate.select(visible, scores, -math.inf)
        return scores

    def _weights(self, scores: Val, level: Val) -> Val:
        return self._calculate("exponential", self._calculate("subtract", scores, level))

    def forward(self) -> tuple[Val, Val]:
        """The output, and the logarithm of each softmax's denominator. A query that sees no key gets zero in both."""
        calculate = self._calculate

        def attend(
            query: Val, key: Val, value: Val, bias: Val | None = None, runs: Val | None = None, sink: Val | None = None
        ) -> list[Val]:
            scores = self._scores(self._scaled_products(query, key), bias, runs)
            peak = calculate.reduced("maximum", scores, [-1])
            if sink:
                peak = calculate("maximum", peak, sink)
            is_empty = calculate.compare("EQ", peak, -math.inf)
            peak = calculate.select(is_empty, 0, peak)
            weights = self._weights(scores, peak)
            total = calculate.select(is_empty, 1, calculate.reduced("add", weights, [-1]))
            if sink:
                total = calculate("add", total, self._weights(sink, peak))
            output = calculate("divide", self._product(weights, value), total)
            return [output, calculate("add", peak, calculate("log", total))]

        rows = self._inputs.query.dims[:3]
        outer_dims = [(*rows, self._inputs.value.dims[3]), (*rows, 1)]
        made = self._run(attend, self._operands, [self._inner_dims(dims) for dims in outer_dims])
        output, statistics = (reshape(self._b, each, dims) for each, dims in zip(made, outer_dims, strict=True))
        return output, statistics

    def backward(self, output: Val, statistics: Val, gradient: Val) -> Gradients:
        """From the two results of `forward`, which are taken on trust as the kernels take them."""
        b, calculate, inputs = self._b, self._calculate, self._inputs
        require(output.dims == gradient.dims == (*inputs.query.dims[:3], inputs.value.dims[3]), "its arrays do not fit")
        wanted = [name for name in Gradients._fields if name in self._operands]

        def of_one_head(x: Val) -> Val:
            """The kernels store each query head's share before they add up a group's."""
            return convert(b, x, inputs.query.type) if self._group > 1 else x

        def differentiate(query: Val, key: Val, value: Val, gradient: Val, **others: Val) -> list[Val]:
            products = self._scaled_products(query, key)
            scores = self._scores(products, others.get("bias"), others.get("runs"))
            weights = self._weights(scores, others["statistics"])
            average = calculate.reduced("add", calculate("multiply", gradient, others["output"]), [-1])
            of_weights = self._product(gradient, swapped(b, value))
            of_scores = calculate("multiply", weights, calculate("subtract", of_weights, average))
            if inputs.modifier_gradient:
                of_scores = self._through(inputs.modifier_gradient, of_scores, products)
            of_products = convert(b, calculate.scaled(of_scores, inputs.scale), inputs.query.type)
            found = {
                "query": self._product(of_products, key),
                "key": of_one_head(self._product(swapped(b, of_products), query)),
                "value": of_one_head(self._product(swapped(b, weights), gradient)),
                "bias": of_scores,
            }
            if "sink" in others:
                sunk = self._weights(others["sink"], others["statistics"])
                found["sink"] = calculate("negate", calculate("multiply", sunk, average))
            return [found[name] for name in wanted]

        given = {"output": output, "statistics": statistics, "gradient": gradient}
        operands = {**self._operands, **{name: self._by_query(each) for name, each in given.items()}}
        made = self._run(differentiate, operands, [operands[name].dims for name in wanted])
        return Gradients(
            **{name: reshape(b, each, getattr(inputs, name).dims) for name, each in zip(wanted, made, strict=True)}
        )


def _count_blocks(queries: int, keys: int) -> int:
    """The fewest equal blocks of queries whose scores fit in a tile, or as many as can be had."""
    counts = [count for count in range(1, max(queries // _FEWEST_QUERIES, 1) + 1) if queries % count == 0]
    return next((count for count in counts if queries // count * keys <= _TILE), counts[-1])
