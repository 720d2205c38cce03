"""The fields of an instruction that its rule obeys. Any other is refused, since it may change the answer."""

from functools import cache
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from xla_runner.errors import InputError
from xla_runner.hlo.module import Instruction

# These place an instruction in its graph, or advise the compiler.
_OF_ANY_OP = {
    *("name", "opcode", "shape", "id", "operand_ids", "control_predecessor_ids", "called_computation_ids"),
    *("metadata", "sharding", "frontend_attributes", "backend_config", "statistics_viz", "original_value"),
}
_GROUPS = """channel_id all_reduce_id replica_groups collective_device_list iota_collective_device_list
    mesh_axes_replica_group_list constrain_layout use_global_device_ids"""
_PRODUCT = "precision_config sparsity_config block_scaling_config"
# From opcodes to their own fields.
_OWN = {
    "parameter": "parameter_number parameter_replication",
    "constant": "literal",
    "get-tuple-element": "tuple_index",
    "broadcast concatenate get-dimension-size iota map reduce reshape reverse set-dimension-size transpose": (
        "dimensions"
    ),
    "shuffle": "dimensions shuffle_mode",
    "slice": "slice_dimensions",
    "dynamic-slice": "dynamic_slice_sizes",
    "pad": "padding_config",
    "gather": "gather_dimension_numbers gather_slice_sizes indices_are_sorted",
    "scatter": "scatter_dimension_numbers indices_are_sorted unique_indices",
    "compare": "comparison_direction comparison_type comparison_order",
    "reduce-precision": "exponent_bits mantissa_bits",
    """acos acosh asin asinh atanh cbrt cosh cosine erf exp2 exponential exponential-minus-one log log-plus-one log2
    logistic rsqrt sine sinh sqrt tan tanh""": "result_accuracy",
    "reduce-window select-and-scatter": "window",
    "scan": "dimensions is_reverse num_carries is_associative",
    "sort": "dimensions is_stable",
    "topk": "k largest is_stable",
    "dot dot-general": f"dot_dimension_numbers {_PRODUCT}",
    "scaled-dot": "dot_dimension_numbers precision_config",
    "ragged-dot": "ragged_dot_dimension_numbers precision_config",
    "convolution": f"window convolution_dimension_numbers feature_group_count batch_group_count conv_kind {_PRODUCT}",
    "batch-norm-grad batch-norm-inference batch-norm-training": "epsilon feature_index",
    "cholesky": "cholesky_options",
    "triangular-solve": "triangular_solve_options",
    "fft": "fft_type fft_length",
    "rng": "distribution",
    "rng-bit-generator": "rng_algorithm",
    "rng-get-and-update-state": "delta",
    "call": "is_composite output_operand_aliasing",
    "fusion": "fusion_kind output_operand_aliasing",
    "domain": "domain_entry_sharding domain_exit_sharding",
    "async-start async-update async-done": "async_execution_thread output_operand_aliasing",
    "copy-start": "is_cross_program_prefetch cross_program_prefetch_index",
    "all-reduce all-reduce-start": _GROUPS,
    "all-gather all-gather-start all-to-all ragged-all-to-all reduce-scatter": f"dimensions {_GROUPS}",
    "collective-broadcast collective-reduce": f"has_dynamic_root {_GROUPS}",
    "collective-permute collective-permute-start": "channel_id source_target_pairs dynamic_slice_sizes",
    "send send-done recv recv-done": "channel_id is_host_transfer",
    "infeed": "infeed_config",
    "outfeed": "outfeed_config outfeed_shape",
    # What they mean is up to the target.
    "custom-call": """custom_call_target custom_call_api_version custom_call_has_side_effect custom_call_schedule
        constrain_layout operand_shapes_with_layout output_operand_aliasing literal window padding_type
        convolution_dimension_numbers feature_group_count batch_group_count precision_config""",
}
_OWN_BY_OPCODE = {opcode: frozenset(names.split()) for opcodes, names in _OWN.items() for opcode in opcodes.split()}
_KNOWN_WORDS = {
    "comparison_type": ("FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"),
    "comparison_order": ("PARTIAL", "TOTAL", "WEAK"),
}


def require_known(instruction: Instruction) -> None:
    own = _OWN_BY_OPCODE.get(instruction.opcode, ())
    _require_no_newer_field(instruction, instruction.opcode)
    for field, value in instruction.ListFields():
        name = field.name
        if name in _OF_ANY_OP:
            continue
        if name in own:
            _require_known_value(field, value)
        # XLA writes some empty messages on ops that have no use for them.
        elif not isinstance(value, Message) or value.ByteSize():
            raise InputError(f"the interpreter does not know {name} on {instruction.opcode}")


def _require_no_newer_field(message: Message, name: str) -> None:
    if unknown := UnknownFieldSet(message):
        raise InputError(
            f"the interpreter does not know field {unknown[0].field_number} of {name}, which a newer XLA has"
        )


@cache
def _known_values(field: FieldDescriptor) -> Any:
    return frozenset(field.enum_type.values_by_number) if field.enum_type else _KNOWN_WORDS.get(field.name)


def _require_known_value(field: FieldDescriptor, value: Any) -> None:
    known = _known_values(field)
    # The codec checks a literal.
    if not (known or field.message_type) or field.name == "literal":
        return
    for each in [value] if isinstance(value, Message | int | str) else value:
        if isinstance(each, Message):
            _require_no_newer_field(each, field.name)
            for inner, inner_value in each.ListFields():
                _require_known_value(inner, inner_value)
        elif each not in known:
            raise InputError(f"the interpreter does not know {field.name}={each}")
