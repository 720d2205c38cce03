"""MLIR's types and attributes as plain data."""

import re
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir._mlir_libs import _chlo, _mlirHlo, _sdy, _stablehlo

from xla_runner.worker.mlir_editing import attribute_names

_ELEMENT_NAMES = {"i1": "pred", "index": "s64", "complex<f32>": "c64", "complex<f64>": "c128"}
_NUMPY_PREFIXES = {"s": "int", "u": "uint", "f": "float", "bf": "bfloat", "c": "complex"}
_ARRAYS = (
    *(ir.DenseBoolArrayAttr, ir.DenseI8ArrayAttr, ir.DenseI16ArrayAttr, ir.DenseI32ArrayAttr, ir.DenseI64ArrayAttr),
    *(ir.DenseF32ArrayAttr, ir.DenseF64ArrayAttr),
)
_STRUCTURES = (
    *("ChannelHandle", "ConvDimensionNumbers", "DotAlgorithm", "DotDimensionNumbers", "GatherDimensionNumbers"),
    *("OutputOperandAlias", "RaggedDotDimensionNumbers", "ResultAccuracyAttr", "ScatterDimensionNumbers"),
    *("AxisRefAttr", "MeshAttr", "MeshAxisAttr", "ReplicaGroupMeshAxesAttr", "SubAxisInfoAttr"),
)
_CLASSES = [
    getattr(dialect, name)
    for dialect in (_stablehlo, _chlo, _mlirHlo, _sdy)
    for name in _STRUCTURES
    if name in dir(dialect)
]
# The bindings give no access to what follows, so it is read as MLIR prints it, which is in one fixed form.
_ENUMERATOR = re.compile(r"#(?:stablehlo|mhlo|chlo)(?:<\w+ |\.\w+<)(\w+)>")
_NESTED_FIELDS = re.compile(r"#\w+\.(?:block_scaling|sparsity)_config(<.*>)")
_QUANTISED = re.compile(
    r"!quant\.uniform<(?P<storage>(?:[iu]|[su]i)\d+)(?:<(?P<lowest>-?\d+):(?P<highest>-?\d+)>)?:(?P<expressed>\w+)"
    r"(?::(?P<axis>\d+))?, \{?(?P<scales>[^{}]*)\}?>"
)
_PRINTED_ELEMENT = re.compile(r"[^\[\](), ]+")


def element_name(element: Any) -> str:
    """XLA's name for it."""
    text = str(element)
    return _ELEMENT_NAMES.get(text) or re.sub("^ui", "u", re.sub("^s?i", "s", text)).lower()


@cache
def _dtype(name: str) -> Any:
    if name == "pred":
        return np.dtype(bool)
    parts = re.fullmatch(r"(s|u|f|bf|c)(\d+)(e\w+)?", name)
    spelled = f"{_NUMPY_PREFIXES[parts[1]]}{parts[2]}_{parts[3] or ''}".rstrip("_") if parts else ""
    scalar = getattr(ml_dtypes, spelled, None) or getattr(np, spelled, None)
    if scalar is None:
        raise ValueError(f"element type {name} is not supported")
    return np.dtype(scalar)


def type_of(kind: Any) -> dict[str, Any]:
    """`elements` for a tuple; `element` and `dims` for an array or a token; else only its `text`."""
    if isinstance(kind, ir.TupleType):
        return {"elements": [type_of(kind.get_type(at)) for at in range(kind.num_types)]}
    if is_token(kind):
        return {"element": "token", "dims": []}
    if _stablehlo.FutureType.isinstance(kind):
        awaited = [type_of(each.maybe_downcast()) for each in _stablehlo.FutureType(kind).types]
        return awaited[0] if len(awaited) == 1 else {"elements": awaited}
    if isinstance(kind, ir.UnrankedTensorType):
        return {"element": element_name(kind.element_type), "dims": None, "unbounded": True}
    if not isinstance(kind, ir.RankedTensorType):
        return {"text": str(kind)}
    described = {"element": element_name(kind.element_type), "dims": kind.shape}
    if described["element"].startswith("!"):
        quantised = _QUANTISED.fullmatch(str(kind.element_type))
        if not quantised:
            return {"text": str(kind)}
        described |= {"element": element_name(quantised["storage"]), "quantisation": _quantisation(quantised)}
    bounds = [-1] * kind.rank
    if kind.encoding is not None:
        extensions = [
            each.TypeExtensions for each in (_stablehlo, _mlirHlo) if each.TypeExtensions.isinstance(kind.encoding)
        ]
        if not extensions:
            return {"text": str(kind)}
        bounds = extensions[0](kind.encoding).bounds
    if not kind.has_static_shape:
        described["dynamic"] = [axis for axis, size in enumerate(kind.shape) if size < 0]
        described["dims"] = [max(size, bound, -1) for size, bound in zip(kind.shape, bounds, strict=True)]
        described["unbounded"] = -1 in described["dims"]
    return described


def is_token(kind: Any) -> bool:
    return bool(_stablehlo.TokenType.isinstance(kind) or _mlirHlo.TokenType.isinstance(kind))


def _quantisation(found: re.Match[str]) -> dict[str, Any]:
    pairs = [each.partition(":") for each in found["scales"].split(",")]
    return {
        "expressed": element_name(found["expressed"]),
        "scales": [_printed_float(scale.strip(), np.dtype(float)).item() for scale, _, _ in pairs],
        "zero_points": [int(zero_point or 0) for _, _, zero_point in pairs],
        **{name: found[name] and int(found[name]) for name in ("lowest", "highest", "axis")},
    }


def attribute(value: Any) -> Any:
    """A number, a string, an array or a list. A dictionary or a structure is its `entries` and its `text`."""
    if isinstance(value, ir.StringAttr):
        return value.value_bytes.decode(errors="surrogateescape")
    if isinstance(value, ir.IntegerAttr | ir.BoolAttr | ir.FloatAttr | ir.FlatSymbolRefAttr):
        return value.value
    if isinstance(value, _ARRAYS):
        return list(value)
    if isinstance(value, ir.UnitAttr):
        return True
    if isinstance(value, ir.DenseElementsAttr):
        return np.broadcast_to(_elements(value), value.type.shape)
    if isinstance(value, ir.ArrayAttr):
        return [attribute(each) for each in value]
    if isinstance(value, ir.DictAttr):
        return {"entries": entries(value), "text": str(value)}
    if isinstance(value, ir.Attribute):
        return _of_a_dialect(value)
    if isinstance(value, list):
        return [attribute(each) for each in value]
    return element_name(value) if isinstance(value, ir.Type) else value


def _of_a_dialect(value: Any) -> Any:
    if type(known := value.maybe_downcast()) is not type(value):
        return attribute(known)
    text = str(value)
    for structure in _CLASSES:
        if structure.isinstance(value):
            fields = [name for name, member in vars(structure).items() if isinstance(member, property)]
            return {"entries": [(name, attribute(getattr(structure(value), name))) for name in fields], "text": text}
    if fields_only := _NESTED_FIELDS.fullmatch(text):
        return attribute(ir.Attribute.parse(fields_only[1].replace("<", "{").replace(">", "}")))
    enumerator = _ENUMERATOR.fullmatch(text)
    return enumerator[1] if enumerator else text


def entries(attributes: Any) -> list[tuple[str, Any]]:
    """Those of an op or a dictionary."""
    found = []
    for position, name in enumerate(attribute_names(attributes)):
        try:
            found.append((name, attribute(attributes[name])))
        except TypeError:
            found.append((name, np.broadcast_to(*_complex_elements(attributes[position]))))
    return found


def constant_value(op: Any) -> Any:
    """The elements of a constant op: just one, if they are all the same."""
    try:
        value = op.attributes["value"]
    except TypeError:
        return _complex_elements(op.attributes[attribute_names(op.attributes).index("value")])[0]
    if not isinstance(value, ir.DenseElementsAttr):
        raise ValueError(f"the constant {str(value)[:80]} is not a dense tensor")
    return _elements(value)


def _complex_elements(named: Any) -> tuple[Any, list[int]]:
    """The bindings can print a complex tensor, but not give it to Python. Asking for `named.attr` aborts."""
    printed, _, kind = repr(named).partition("=")[2].removesuffix(")").rpartition(" : ")
    tensor = ir.Type.parse(kind)
    return _printed_elements(printed, tensor), tensor.shape


def _elements(dense: Any) -> Any:
    try:
        array = np.asarray(memoryview(dense)).view(_dtype(element_name(dense.type.element_type)))
    except (BufferError, ValueError):
        return _printed_elements(str(dense).rpartition(" : ")[0], dense.type)
    # A copy, because the context that owns the memory ends before the answer is sent.
    return np.array(array[(0,) * array.ndim] if dense.is_splat and array.size else array)


def _printed_elements(printed: str, tensor: Any) -> Any:
    dtype, contents = _dtype(element_name(tensor.element_type)), printed[len("dense<") : -1]
    if contents.startswith('"0x'):
        flat = np.frombuffer(bytes.fromhex(contents[len('"0x') : -1]), dtype)
    else:
        words = _PRINTED_ELEMENT.findall(contents)
        part = np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype
        if "int" in dtype.name:
            flat = np.array([int(word) for word in words]).astype(dtype)
        else:
            flat = np.array([_printed_float(word, part) for word in words], part).view(dtype)
    return flat.reshape(() if flat.size == 1 else tensor.shape)


def _printed_float(word: str, dtype: Any) -> Any:
    """MLIR prints enough digits to name the value, or else its bits."""
    if word.startswith("0x"):
        return np.array(int(word, 16), f"u{dtype.itemsize}").view(dtype)
    return np.array(float(word)).astype(dtype)
