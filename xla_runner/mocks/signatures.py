"""The named inputs and outputs of a model: from LLVM's TensorSpec JSON, HLO's notation, or a module."""

import json
import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from xla_runner import files, limits
from xla_runner.errors import InputError, located
from xla_runner.hlo import loading
from xla_runner.hlo.module import parameters, shape_of
from xla_runner.literals import shapes, types
from xla_runner.literals.shapes import ArrayShape, Shape

_C_TYPES = {"float": "f32", "double": "f64"} | {
    f"{sign}int{bits}_t": f"{sign or 's'}{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_C_NAMES = {name: c_name for c_name, name in _C_TYPES.items()}
_TENSOR = re.compile(r"\s*(?:%?([^\s:,()\[\]]+)\s*:\s*)?(\w+\[[^\]]*\])(?:\{[^}]*\})?\s*(?:,|$)")


class Tensor(NamedTuple):
    name: str
    shape: ArrayShape
    port: int = 0

    def as_spec(self) -> dict[str, Any]:
        """LLVM has no scalars. A type that it lacks keeps its HLO name."""
        element = self.shape.type.name
        return {
            "name": self.name,
            "port": self.port,
            "type": _C_NAMES.get(element, element),
            "shape": list(self.shape.dims) or [1],
        }


class Signature(NamedTuple):
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]

    def checked(self) -> "Signature":
        if not self.outputs:
            raise InputError('it has no output; give {"inputs": [...], "outputs": [...]}, or add --output-spec')
        for side in self:
            names = [(each.name, each.port) for each in side]
            if len(set(names)) < len(names):
                raise InputError(f"the name {next(each for each in names if names.count(each) > 1)[0]!r} is used twice")
            for each in side:
                if each.shape.dynamic or each.shape.type is types.TOKEN:
                    raise InputError(f"{each.name} is {each.shape}, but a mock takes and gives arrays of fixed size")
        limits.require_memory(sum(8 * each.shape.size for side in self for each in side), "the signature")
        return self


def from_spec(spec: Any) -> Tensor:
    """One TensorSpec, or an entry of output_spec.json, which wraps one."""
    if isinstance(spec, dict) and isinstance(spec.get("tensor_spec"), dict):
        spec = spec["tensor_spec"] | {"name": spec.get("logging_name", spec["tensor_spec"].get("name"))}
    if (
        not isinstance(spec, dict)
        or not isinstance(spec.get("name"), str)
        or not spec["name"].isprintable()
        or not spec["name"]
    ):
        raise InputError(f'{json.dumps(spec)[:80]} is not a TensorSpec with "name", "type" and "shape"')
    with located(spec["name"]):
        element, dims, port = spec.get("type"), spec.get("shape"), spec.get("port", 0)
        if not isinstance(element, str) or _C_TYPES.get(element, element) not in types.BY_NAME:
            raise InputError(f"type {element!r} is not one of {', '.join(_C_TYPES)}")
        if not isinstance(dims, list) or any(type(each) is not int or each < 0 for each in (*dims, port)):
            raise InputError("its shape must be a list of whole numbers, and its port a whole number")
        shape = shapes.from_text(f"{_C_TYPES.get(element, element)}[{','.join(map(str, dims))}]")
    assert isinstance(shape, ArrayShape)
    return Tensor(spec["name"], shape, port)


def parsed_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid JSON: {error}") from None


def specs(entries: Any) -> list[Tensor]:
    return [from_spec(each) for each in (entries if isinstance(entries, list) else [entries])]


def _from_json(document: Any) -> Signature:
    if isinstance(document, dict) and "name" not in document:
        # "features" and "advice" are what LLVM calls them in its logs.
        return Signature(
            specs(document.get("inputs", document.get("features", []))),
            specs(document.get("outputs", document.get("advice", []))),
        )
    return Signature(specs(document), [])


def _from_notation(side: str, default: str) -> list[Tensor]:
    side = re.sub(r"/\*.*?\*/", "", side).strip()
    side = side[1:-1].strip() if side.startswith("(") and side.endswith(")") else side
    tensors: list[Tensor] = []
    position = 0
    while position < len(side):
        found = _TENSOR.match(side, position)
        if not found:
            raise InputError(f"expected NAME: TYPE[DIMS] at {side[position : position + 40].strip()!r}")
        shape = shapes.from_text(found[2])
        assert isinstance(shape, ArrayShape)
        tensors.append(Tensor(found[1] or f"{default}{len(tensors)}", shape))
        position = found.end()
    return tensors


def _leaves(name: str, shape: Shape) -> list[Tensor]:
    return [
        Tensor("_".join([name, *map(str, path)]), leaf._replace(order=None)) for path, leaf in shapes.leaf_paths(shape)
    ]


def read(source: Any) -> Signature:
    """`source` is a signature's text, parsed JSON, a file that holds either, or any module."""
    if isinstance(source, dict | list):
        return _from_json(source)
    inline = isinstance(source, str) and re.match(r"\s*[\[{(]|.*->", source) and not os.path.isfile(source)
    path = None if inline else loading.path_of(source)
    with located(path or "the signature"):
        text = source if isinstance(source, str) and not path else ""
        if path and files.is_text(data := files.read_expanded(path)):
            text = files.as_text(data)
        if (
            re.match(r'\s*(\[|\{\s*(\}|"(inputs|outputs|features|advice|name|port|type|shape)"))', text)
            and '"computations"' not in text
        ):
            return _from_json(parsed_json(text))
        if (inline or text.lstrip().startswith("(")) and "HloModule" not in text and "func.func" not in text:
            inputs, arrow, outputs = text.partition("->")
            if not arrow:
                raise InputError("it has no ->; write it as (x: f32[2], y: s32[]) -> (score: f32[])")
            return Signature(_from_notation(inputs, "input"), _from_notation(outputs, "output"))
    module = loading.load(source)
    named = [
        leaf
        for each in parameters(module.entry)
        for leaf in _leaves(each.metadata.op_name or each.name, shape_of(each))
    ]
    return Signature(named, _leaves("output", module.result_shape))
