"""The few changes that StableHLO needs on its way to a back end. None of them folds or expands an op."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from jaxlib import _jax as runtime
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from xla_runner.worker import mlir_parsing
from xla_runner.worker.mlir_parsing import as_bytecode as as_bytecode
from xla_runner.worker.mlir_parsing import as_text as as_text
from xla_runner.worker.mlir_preparing import lower_quantisation as lower_quantisation

# Opcodes of HLO that StableHLO lacks, and CHLO has under the same name.
NEW_OPCODES = ("acos", "acosh", "asin", "asinh", "atanh", "cosh", "sinh")
_ALIASING = ("tf.aliasing_output", "jax.buffer_donor")


@contextmanager
def opened(code: bytes) -> Iterator[Any]:
    with mlir_parsing.fresh_context():
        yield mlir_parsing.parse(code)


def as_portable(module: Any, newest_readable: Sequence[int]) -> bytes:
    """In the versioned dialect, which a plugin of another release can read."""
    ours = [int(part) for part in stablehlo.get_current_version().split(".")]
    target = ".".join(map(str, min(ours, list(newest_readable))))
    # Shardy's ops have no versioned form, and travel beside those that do.
    return bytes(runtime.mlir.serialize_portable_artifact(as_bytecode(module), target, True))


def _operations(module: Any, wanted: Callable[[str], bool]) -> list[Any]:
    """Inner ones first."""
    found = []

    def visit(operation: Any) -> Any:
        if wanted(operation.name):
            found.append(operation)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    return found


def _before(place: Any, name: str, types: Sequence[Any], operands: Sequence[Any], **attributes: Any) -> list[Any]:
    made = ir.Operation.create(
        name, list(types), list(operands), attributes, loc=place.location, ip=ir.InsertionPoint(place)
    )
    return list(made.results)


def _replace(operation: Any, values: Sequence[Any]) -> None:
    for old, new in zip(operation.results, values, strict=True):
        old.replace_all_uses_with(new)
    operation.erase()


def _rename(operation: Any, name: str, **attributes: Any) -> None:
    types = [result.type for result in operation.results]
    _replace(operation, _before(operation, name, types, operation.operands, **attributes))


def restore_chlo(module: Any, opcodes: Sequence[str] = ()) -> None:
    """Turn into CHLO the custom calls that stand for its ops, and MHLO's ops for `opcodes`."""
    renamed = {f"mhlo.{opcode}": f"chlo.{opcode}" for opcode in opcodes}
    for operation in _operations(module, lambda name: name == "stablehlo.custom_call" or name in renamed):
        name = renamed.get(operation.name) or operation.attributes["call_target_name"].value
        if name.startswith("chlo.") and module.context.is_registered_operation(name):
            _rename(operation, name)
        elif name == "ApproxTopK" and "mhlo.backend_config" not in operation.attributes:
            _respell_approximate_top_k(operation)


def _respell_approximate_top_k(call: Any) -> None:
    """XLA expands it only as JAX writes it, which is not how it comes back from HLO."""
    kept = {name: call.attributes[name] for name in ("call_target_name", "called_computations")}
    kept["mhlo.backend_config"] = call.attributes["backend_config"]
    if isinstance(whole := call.results[0].type, ir.TupleType):
        parts = _before(call, call.name, _members(whole), call.operands, **kept)
        _replace(call, _before(call, "stablehlo.tuple", [whole], parts))
    else:
        _rename(call, call.name, **kept)


def _pass_operand(operation: Any) -> None:
    _replace(operation, [operation.operands[0]])


def _inline_fusion(fusion: Any) -> None:
    body = fusion.regions[0].blocks[0]
    for argument, operand in zip(body.arguments, fusion.operands, strict=True):
        argument.replace_all_uses_with(operand)
    *steps, end = body.operations
    for step in steps:
        step.move_before(fusion)
    _replace(fusion, list(end.operands))


def _top_k(operation: Any) -> None:
    [operand], count = operation.operands, operation.attributes["k"]
    if "largest" not in operation.attributes or operation.attributes["largest"].value:
        _rename(operation, "chlo.top_k", k=count)
        return
    # CHLO has only the largest. Either op reverses the order exactly.
    reverse = "stablehlo.not" if isinstance(operand.type.element_type, ir.IntegerType) else "stablehlo.negate"
    reversed_operand = _before(operation, reverse, [operand.type], [operand])
    types = [result.type for result in operation.results]
    values, indices = _before(operation, "chlo.top_k", types, reversed_operand, k=count)
    _replace(operation, [*_before(operation, reverse, [values.type], [values]), indices])


def _ragged_dot(operation: Any) -> None:
    # The bindings have no accessors for these attributes.
    axes = re.findall(r"\w+ = \[.*?\]", str(operation.attributes["ragged_dot_dimension_numbers"]))
    spelled = {"ragged_dot_dimension_numbers": f"#chlo.ragged_dot<{', '.join(axes)}>"}
    if "precision_config" in operation.attributes:
        spelled["precision_config"] = str(operation.attributes["precision_config"]).replace("#mhlo", "#chlo")
    _rename(operation, "chlo.ragged_dot", **{name: ir.Attribute.parse(text) for name, text in spelled.items()})


_WITHOUT_MHLO: dict[str, Callable[[Any], None]] = {
    "mhlo.add_dependency": _pass_operand,
    "mhlo.copy": _pass_operand,
    "mhlo.domain": _pass_operand,
    "mhlo.fusion": _inline_fusion,
    "mhlo.ragged_dot": _ragged_dot,
    "mhlo.topk": _top_k,
}


def remove_mhlo(module: Any) -> None:
    """Leave only ops that a compiler outside XLA knows."""
    restore_chlo(module, (*NEW_OPCODES, "erf", "mulhi"))
    for operation in _operations(module, _WITHOUT_MHLO.__contains__):
        _WITHOUT_MHLO[operation.name](operation)
    if left := {operation.name for operation in _operations(module, lambda name: name.startswith("mhlo."))}:
        raise ValueError(f"StableHLO and CHLO have nothing that stands for {', '.join(sorted(left))}")


def _is_flat(kind: Any) -> bool:
    return not isinstance(kind, ir.TupleType) and (not isinstance(kind, ir.RankedTensorType) or kind.has_static_shape)


def _members(kind: Any) -> list[Any]:
    return [kind.get_type(position) for position in range(kind.num_types)]


def _packed(kind: Any, body: Any, first: Any) -> Any:
    """A value of this type, made of new parameters. A dynamic array is padded, and followed by its sizes."""
    if _is_flat(kind):
        return body.add_argument(kind, first.location)
    if isinstance(kind, ir.TupleType):
        return _before(first, "stablehlo.tuple", [kind], [_packed(each, body, first) for each in _members(kind)])[0]
    bounds = stablehlo.TypeExtensions(kind.encoding).bounds
    dynamic = [axis for axis in range(kind.rank) if kind.is_dynamic_dim(axis)]
    padded = [bounds[axis] if axis in dynamic else size for axis, size in enumerate(kind.shape)]
    array = body.add_argument(ir.RankedTensorType.get(padded, kind.element_type), first.location)
    for axis in dynamic:
        size = body.add_argument(ir.Type.parse("tensor<i32>"), first.location)
        array = stablehlo.set_dimension_size(array, size, axis, ip=ir.InsertionPoint(first))
    return array


def _unpacked(value: Any, end: Any) -> list[Any]:
    if not isinstance(value.type, ir.TupleType):
        return [value]
    members = (
        stablehlo.get_tuple_element(value, position, ip=ir.InsertionPoint(end))
        for position in range(value.type.num_types)
    )
    return [leaf for member in members for leaf in _unpacked(member, end)]


def flatten_signature(module: Any) -> None:
    """Give `main` the signature that `hlo.flattening` gives an entry computation."""
    main = ir.SymbolTable(module.operation)["main"]
    body = main.regions[0].blocks[0]
    first, end = body.operations[0], body.operations[len(body.operations) - 1]
    parameters, results = list(body.arguments), list(end.operands)
    returns_tuples = any(isinstance(each.type, ir.TupleType) for each in results)
    if not returns_tuples and all(_is_flat(each.type) for each in parameters):
        return
    declared = main.attributes["arg_attrs"] if "arg_attrs" in main.attributes else [[]] * len(parameters)
    annotations: list[Any] = []
    for parameter, attributes in zip(parameters, declared, strict=True):
        parameter.replace_all_uses_with(_packed(parameter.type, body, first))
        # An alias counts parameters and results as they were.
        kept = {each.name: each.attr for each in attributes if _is_flat(parameter.type) and each.name not in _ALIASING}
        annotations += [ir.DictAttr.get(kept)] * (len(body.arguments) - len(parameters) - len(annotations))
    for _ in parameters:
        body.erase_argument(0)
    leaves = [leaf for each in end.operands for leaf in _unpacked(each, end)]
    _before(end, "func.return", [], leaves)
    end.erase()
    signature = ir.FunctionType.get([each.type for each in body.arguments], [each.type for each in leaves])
    main.attributes["function_type"] = ir.TypeAttr.get(signature)
    main.attributes["arg_attrs"] = ir.ArrayAttr.get(annotations)
    if returns_tuples and "res_attrs" in main.attributes:
        del main.attributes["res_attrs"]
