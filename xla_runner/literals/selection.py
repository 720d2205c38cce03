"""Naming parts of a literal file, and summarising them: `result.1[0,:4]`."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from xla_runner.errors import InputError
from xla_runner.literals import shapes, types
from xla_runner.literals.records import Iteration, Literal
from xla_runner.literals.shapes import ArrayShape
from xla_runner.literals.types import Array
from xla_runner.parallel import spans


def named(iteration: Iteration) -> dict[str, Literal]:
    if iteration.plain:
        names = iteration.names or (
            ["value"] if len(iteration.arguments) == 1 else [f"value.{at}" for at in range(len(iteration.arguments))]
        )
        return dict(zip(names, iteration.arguments, strict=True))
    roles = {"result": iteration.result, "reference_result": iteration.reference_result}
    found = {f"arguments.{position}": argument for position, argument in enumerate(iteration.arguments)}
    return found | {role: literal for role, literal in roles.items() if literal}


def named_leaves(iteration: Iteration) -> Iterator[tuple[str, Literal]]:
    for name, literal in named(iteration).items():
        for (path, shape), value in zip(shapes.leaf_paths(literal.shape), shapes.leaves(literal.value), strict=True):
            yield ".".join([name, *map(str, path)]), Literal(value, shape)


def select(iteration: Iteration, selector: str) -> Iteration:
    """A plain iteration with the leaves under a name, each cut by the index in brackets if there is one."""
    name, bracket, index = selector.strip().partition("[")
    if not bracket and name in named(iteration):
        return Iteration([named(iteration)[name]], plain=True, names=[name])
    chosen = {key: leaf for key, leaf in named_leaves(iteration) if not name or f"{key}.".startswith(f"{name}.")}
    if not chosen:
        raise InputError(f"there is no {name!r}; choose from {', '.join(list(named(iteration))[:20]) or 'nothing'}")
    leaves = [Literal.of(_indexed(leaf.value, index)) if bracket else leaf for leaf in chosen.values()]
    return Iteration(leaves, plain=True, names=list(chosen))


def _indexed(array: Any, index: str) -> Array:
    try:
        if not re.fullmatch(r"[-\d\s:,]*\]", index):
            raise ValueError("use numbers, colons and commas")
        parts = [[int(bound) if bound.strip() else None for bound in part.split(":")] for part in index[:-1].split(",")]
        return np.asarray(array[tuple(slice(*part) if len(part) > 1 else int(part[0]) for part in parts)])  # type: ignore[arg-type]
    except (IndexError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"[{index} is not a valid index: {error}") from None


def statistics(literal: Literal) -> dict[str, Any]:
    """Of the finite elements, and of a complex array's moduli."""
    summary: dict[str, Any] = {"shape": shapes.describe(literal.shape)}
    if not isinstance(literal.value, np.ndarray) or not isinstance(literal.shape, ArrayShape):
        return summary
    flat, element = np.ravel(literal.value), types.from_dtype(literal.value.dtype)
    nans = finite = zeros = 0
    total, lows, highs = 0.0, [], []
    for span in spans(len(flat), 1 << 20):
        with np.errstate(all="ignore"):
            block = flat[span].astype(element.compute if element.kind != "pred" else np.uint8, copy=False)
            block = np.abs(block) if element.kind == "complex" else block
            nans += int(np.count_nonzero(block != block))
            block = block[np.isfinite(block)]
            if block.size:
                finite, zeros = finite + block.size, zeros + block.size - int(np.count_nonzero(block))
                total += float(block.sum(dtype=np.float64))
                lows.append(block.min().item())
                highs.append(block.max().item())
    summary |= {"elements": len(flat), "min": min(lows, default=None), "max": max(highs, default=None)}
    return summary | {
        "mean": total / finite if finite else None,
        "zeros": zeros,
        "nans": nans,
        "infinities": len(flat) - finite - nans,
    }
