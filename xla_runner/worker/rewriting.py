"""The few changes that StableHLO needs on its way to a back end. None of them folds or expands an op."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from jaxlib import _jax as runtime
from jaxlib.mlir import ir
from jaxlib.mlir._mlir_libs import _stablehlo

from xla_runner.worker import mlir_editing as editing
from xla_runner.worker import mlir_parsing, mlir_preparing
from xla_runner.worker.mlir_editing import add_before, replace

# Opcodes of HLO that StableHLO lacks, and CHLO has under the same name.
_NEW_OPCODES = ("acos", "acosh", "asin", "asinh", "atanh", "cosh", "sinh")
_QUANTISED = b"!quant."
_ALIASING = ("tf.aliasing_output", "jax.buffer_donor")


@contextmanager
def _opened(code: bytes) -> Iterator[Any]:
    with mlir_parsing.fresh_context():
        yield mlir_parsing.parse(code)


def for_jaxlib(code: bytes, may_be_nested: bool, lacks_new_opcodes: bool) -> bytes:
    with _opened(code) as module:
        _restore_chlo(module, _NEW_OPCODES if lacks_new_opcodes else ())
        if may_be_nested:
            _flatten_signature(module)
        if _QUANTISED in code:
            mlir_preparing.lower_quantisation(module)
        return mlir_parsing.as_bytecode(module)


def for_a_file(code: bytes) -> bytes:
    with _opened(code) as module:
        _restore_chlo(module)
        return mlir_parsing.as_text(module)


def for_another_compiler(
    code: bytes, may_be_nested: bool, counts: dict[str, int], newest_readable: list[int] | None
) -> bytes:
    """With no MHLO in it: as text, or in the versioned dialect for a plugin of any release."""
    with _opened(code) as module:
        _remove_mhlo(module)
        if may_be_nested:
            _flatten_signature(module)
        for name, count in counts.items():
            module.operation.attributes[f"mhlo.num_{name}"] = ir.Attribute.parse(f"{count} : i32")
        if not newest_readable:
            return mlir_parsing.as_text(module)
        if _QUANTISED in code:
            mlir_preparing.lower_quantisation(module)
        ours = [int(part) for part in _stablehlo.get_current_version().split(".")]
        target = ".".join(map(str, min(ours, newest_readable)))
        # Shardy's ops have no versioned form, and travel beside those that do.
        return bytes(runtime.mlir.serialize_portable_artifact(mlir_parsing.as_bytecode(module), target, True))


def _operations(module: Any, wanted: Callable[[str], bool]) -> list[Any]:
    return [each for each in editing.nested_operations(module.operation) if wanted(each.name)]


def _rename(operation: Any, name: str, **attributes: Any) -> None:
    types = [result.type for result in operation.results]
    replace(operation, add_before(operation, name, types, operation.operands, **attributes))


def _restore_chlo(module: Any, opcodes: Sequence[str] = ()) -> None:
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
        parts = add_before(call, call.name, _members(whole), call.operands, **kept)
        replace(call, add_before(call, "stablehlo.tuple", [whole], parts))
    else:
        _rename(call, call.name, **kept)


def _pass_operand(operation: Any) -> None:
    replace(operation, [operation.operands[0]])


def _inline_fusion(fusion: Any) -> None:
    body = fusion.regions[0].blocks[0]
    for argument, operand in zip(body.arguments, fusion.operands, strict=True):
        argument.replace_all_uses_with(operand)
    *steps, end = body.operations
    for step in steps:
        step.move_before(fusion)
    replace(fusion, list(end.operands))


def _top_k(operation: Any) -> None:
    [operand], count = operation.operands, operation.attributes["k"]
    if "largest" not in operation.attributes or operation.attributes["largest"].value:
        _rename(operation, "chlo.top_k", k=count)
        return
    # CHLO has only the largest. Either op reverses the order exactly.
    reverse = "stablehlo.not" if isinstance(operand.type.element_type, ir.IntegerType) else "stablehlo.negate"
    reversed_operand = add_before(operation, reverse, [operand.type], [operand])
    types = [result.type for result in operation.results]
    values, indices = add_before(operation, "chlo.top_k", types, reversed_operand, k=count)
    replace(operation, [*add_before(operation, reverse, [values.type], [values]), indices])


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


def _remove_mhlo(module: Any) -> None:
    """Leave only ops that a compiler outside XLA knows."""
    _restore_chlo(module, (*_NEW_OPCODES, "erf", "mulhi"))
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
        return add_before(first, "stablehlo.tuple", [kind], [_packed(each, body, first) for each in _members(kind)])[0]
    bounds = _stablehlo.TypeExtensions(kind.encoding).bounds
    unknown = ir.ShapedType.get_dynamic_size()
    dims = [bound if size == unknown else size for size, bound in zip(kind.shape, bounds, strict=True)]
    array = body.add_argument(ir.RankedTensorType.get(dims, kind.element_type), first.location)
    for axis in filter(kind.is_dynamic_dim, range(kind.rank)):
        dims[axis] = unknown
        so_far = [bound if size == unknown else unknown for size, bound in zip(dims, bounds, strict=True)]
        resized = ir.RankedTensorType.get(dims, kind.element_type, _stablehlo.TypeExtensions.get(so_far))
        operands = [array, body.add_argument(ir.Type.parse("tensor<i32>"), first.location)]
        dimension = ir.Attribute.parse(f"{axis} : i64")
        [array] = add_before(first, "stablehlo.set_dimension_size", [resized], operands, dimension=dimension)
    return array


def _unpacked(value: Any, end: Any) -> list[Any]:
    if not isinstance(value.type, ir.TupleType):
        return [value]
    leaves = []
    for position, kind in enumerate(_members(value.type)):
        index = ir.Attribute.parse(f"{position} : i32")
        leaves += _unpacked(add_before(end, "stablehlo.get_tuple_element", [kind], [value], index=index)[0], end)
    return leaves


def _flatten_signature(module: Any) -> None:
    """Give `main` the signature that `hlo.flattening` gives an entry computation."""
    main = editing.functions(module)["main"]
    body, end = editing.body(main), editing.terminator(main)
    first, parameters = body.operations[0], list(body.arguments)
    returns_tuples = any(isinstance(each.type, ir.TupleType) for each in end.operands)
    if not returns_tuples and all(_is_flat(each.type) for each in parameters):
        return
    annotations = []
    for parameter, attributes in zip(parameters, editing.value_attributes(main, "arg_attrs"), strict=True):
        count = len(body.arguments)
        parameter.replace_all_uses_with(_packed(parameter.type, body, first))
        # An alias counts parameters and results as they were.
        kept = {name: value for name, value in attributes.items() if name not in _ALIASING}
        annotations += [kept if _is_flat(parameter.type) else {}] * (len(body.arguments) - count)
    for _ in parameters:
        body.erase_argument(0)
    editing.declare(main, "arg_attrs", annotations)
    if returns_tuples:
        leaves = [leaf for each in end.operands for leaf in _unpacked(each, end)]
        editing.set_results(main, leaves, [{}] * len(leaves))
