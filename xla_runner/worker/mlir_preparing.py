"""The changes that a user's module needs before anything can run it."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from jaxlib import _jax as runtime
from jaxlib.mlir import ir

from xla_runner.worker import mlir_editing as editing
from xla_runner.worker import mlir_parsing, mlir_values
from xla_runner.worker.mlir_names import ELIDED, PYTHON_CALLBACK

# A blob starts with its alignment, in four bytes.
_BLOB = re.compile(r': "0x[0-9A-F]{8}')
_SHAPE_DIALECTS = ("shape.", "tensor.", "arith.")


def drop_if_print(call: Any) -> None:
    """A Python callback that gives no array which anything uses cannot change the answer."""
    if not PYTHON_CALLBACK.fullmatch(editing.custom_call_target(call)):
        return
    tokens = [value for value in call.operands if mlir_values.is_token(value.type)]
    used = list(filter(editing.is_used, call.results))
    if all(mlir_values.is_token(value.type) for value in used) and len(used) <= len(tokens):
        for value, token in zip(used, tokens, strict=False):
            value.replace_all_uses_with(token)
        call.erase()


def inline_resource(constant: Any) -> None:
    """Make a `dense_resource` an ordinary constant, or a placeholder if the file left its blob out."""
    try:
        value = constant.attributes["value"]
    except TypeError:
        return  # A complex tensor, which is no resource.
    if isinstance(value, ir.DenseElementsAttr) or not str(value).startswith("dense_resource<"):
        return
    # The bindings cannot read a blob, but an op that stands alone is printed with its own.
    alone = constant.clone(ip=False).operation
    printed = alone.get_asm()
    alone.erase()
    kind = constant.result.type
    blob = _BLOB.search(printed, max(printed.find("{-#"), 0))
    if not blob:
        target = ir.StringAttr.get(ELIDED)
        editing.replace(
            constant, editing.add_before(constant, "stablehlo.custom_call", [kind], call_target_name=target)
        )
        return
    digits = printed[blob.end() : printed.index('"', blob.end())]
    try:
        dense = ir.Operation.parse(
            f'"stablehlo.constant"() {{value = dense<"0x{digits}"> : {value.type}}} : () -> {kind}'
        )
    except ir.MLIRError:
        raise ValueError(f"the blob of {value} holds {len(digits) // 2} bytes, which do not fit that type") from None
    ir.InsertionPoint(constant).insert(dense)
    dense.operation.location = constant.location
    editing.replace(constant, dense.results)


def store_as_unsigned(constant: Any) -> None:
    """Give the elements of a quantised constant the signedness that `mlir_parsing.as_text` gives its type."""
    kind = mlir_values.type_of(constant.result.type)
    if "quantisation" in kind and kind["element"].startswith("u") and 0 not in kind["dims"]:
        unsigned = ir.RankedTensorType.get(kind["dims"], ir.IntegerType.get_unsigned(int(kind["element"][1:])))
        digits = mlir_values.constant_value(constant).tobytes().hex()
        constant.attributes["value"] = ir.Attribute.parse(f'dense<"0x{digits}"> : {unsigned}')


def refined(module: Any, op_names: Iterable[str]) -> Any:
    """The module with every size that follows from those of its arguments filled in."""
    if any(name.startswith(_SHAPE_DIALECTS) for name in op_names):
        mlir_parsing.run_passes(module, "func.func(shape-legalize-to-stablehlo)")
    try:
        bytecode = runtime.mlir.refine_polymorphic_shapes(mlir_parsing.as_bytecode(module))
    except (RuntimeError, ValueError) as error:
        cause = str(error).partition("\n")[0].rpartition("error: ")[2]
        raise ValueError(f"its sizes cannot be filled in: {cause}") from None
    return mlir_parsing.parse(bytecode)


def rename_mhlo(module: Any) -> None:
    """Make each op of MHLO that StableHLO has too StableHLO's."""
    # XLA takes the module as it is, and another compiler is told which ops are left.
    with suppress(ir.MLIRError):
        mlir_parsing.run_passes(module, "hlo-legalize-to-stablehlo{allow-xla-features=true}")


def lower_quantisation(module: Any) -> None:
    """Have StableHLO's own passes rewrite quantised types as integers, because XLA takes none."""
    mlir_parsing.run_passes(
        module, "func.func(stablehlo-legalize-quantized-op-to-qdq,stablehlo-legalize-quant-to-math)"
    )
