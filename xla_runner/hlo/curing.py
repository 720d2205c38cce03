"""Valid HLO that the conversion to StableHLO and back would break, respelled so that it comes through."""

import re

from xla_runner.errors import RunnerError
from xla_runner.hlo import editing
from xla_runner.hlo.module import Computation, Instruction, Module, by_id, shape_of
from xla_runner.literals import codec, shapes
from xla_runner.literals.shapes import ArrayShape, Shape, Value
from xla_runner.proto.hlo_pb2 import CONVOLUTION_KIND_DGRAD, HloModuleProto
from xla_runner.proto.xla_data_pb2 import TUPLE

# On the way back, a composite that is named after an op of these dialects becomes that op.
_COMPOSITE_NAME = re.compile(r"(?!(?:chlo|mhlo|stablehlo)\.)[a-zA-Z]\w*(?:\.[\w$]+)+")


def cure(proto: HloModuleProto, original: Module) -> None:
    """Change `proto`, a copy of the original's, in no way that affects what is computed."""
    proto.ClearField("original_value_recovery_table")
    for computation in proto.computations:
        if computation.name == "main" and computation.id != proto.entry_computation_id:
            # In StableHLO that name makes a function the entry.
            computation.name = f"main.callee.{computation.id}"
        needs_more_instructions = False
        for each in computation.instructions:
            each.ClearField("original_value")
            if each.opcode in _IN_PLACE:
                _IN_PLACE[each.opcode](each, original)
            needs_more_instructions |= each.opcode == "convolution" or _is_tuple_constant(each)
        if needs_more_instructions:
            _add_instructions(proto, computation)


def _call(call: Instruction, module: Module) -> None:
    if not call.is_composite:
        return
    attributes = call.frontend_attributes.map
    # Tuples are flattened in the decomposition alone, and no other dialect's attributes are known.
    signature = module.called(call)[0].program_shape
    has_tuples = any(each.tuple_shapes for each in (*signature.parameters, call.shape))
    is_foreign = re.search("[#!]", attributes.get("composite.attributes", "#"))
    if has_tuples or is_foreign or not _COMPOSITE_NAME.fullmatch(attributes.get("composite.name", "")):
        call.is_composite = False
        call.ClearField("frontend_attributes")


def _high_product(product: Instruction, module: Module) -> None:
    # Not every jaxlib can convert the opcode, but each has CHLO's op.
    product.opcode, product.custom_call_target = "custom-call", "chlo.mulhi"


def _comparison(compare: Instruction, module: Module) -> None:
    if compare.comparison_order == "WEAK":
        raise RunnerError(f"{compare.name}: this platform takes only StableHLO, which has no order=WEAK")


_IN_PLACE = {
    "call": _call,
    "compare": _comparison,
    "mulhi": _high_product,
}


def _is_tuple_constant(instruction: Instruction) -> bool:
    return instruction.opcode == "constant" and instruction.shape.element_type == TUPLE


def _add_instructions(proto: HloModuleProto, computation: Computation) -> None:
    """For constant tuples and convolutions that StableHLO cannot spell."""
    editor, made = editing.Editor(proto, computation), by_id(computation)

    def constant(value: Value, shape: Shape, **fields: object) -> Instruction:
        if isinstance(shape, ArrayShape):
            return editor.constant(value, shape)
        assert isinstance(value, tuple)
        return editor.tuple([constant(*each) for each in zip(value, shape, strict=True)], **fields)

    for each in computation.instructions:
        if _is_tuple_constant(each):
            constant(codec.from_proto(each.literal), shape_of(each), id=each.id, name=each.name)
            continue
        if each.opcode == "convolution":
            _prepare_operands(editor, each, [made[number] for number in each.operand_ids])
        editor.keep(each)
    # Editor.finish would declare the signature anew, without the header's layouts.
    del computation.instructions[:]
    computation.instructions.extend(editor.instructions)


def _prepare_operands(editor: editing.Editor, convolution: Instruction, operands: list[Instruction]) -> None:
    if convolution.conv_kind == CONVOLUTION_KIND_DGRAD:
        # This kind reverses the kernel, and StableHLO has no kinds.
        convolution.ClearField("conv_kind")
        spatial = convolution.convolution_dimension_numbers.kernel_spatial_dimensions
        operands[1] = editor.add("reverse", shape_of(operands[1]), [operands[1]], dimensions=spatial)
    result, *given = shapes.leaves(tuple(map(shape_of, [convolution, *operands])))
    if len({each.type for each in given}) > 1 and all(each.type.is_integer for each in given):
        pairs = zip(given, operands, strict=True)
        operands = [editor.add("convert", shape._replace(type=result.type), [operand]) for shape, operand in pairs]
    convolution.operand_ids[:] = [each.id for each in operands]


def with_constants_behind_calls(module: Module) -> Module:
    """The conversion folds constants, and can abort or hang in that. It inlines no call, as XLA does at once."""
    proto, callees = editing.copy_of(module), HloModuleProto()
    first_id = max(each.id for each in proto.computations) + 1
    for computation in proto.computations:
        for each in computation.instructions if not computation.is_fusion_computation else ():
            if each.opcode == "constant":
                number = first_id + len(callees.computations)
                editor = editing.Editor(callees, callees.computations.add(id=number, name=f"constant.{number}"))
                editor.finish(editor.add("constant", shape_of(each), literal=each.literal))
                each.opcode = "call"
                each.ClearField("literal")
                each.called_computation_ids.append(number)
    # A computation precedes its callers.
    callees.computations.extend(proto.computations)
    del proto.computations[:]
    proto.computations.extend(callees.computations)
    return module.replace(proto=proto)
