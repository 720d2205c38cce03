"""The signatures of LLVM's learned policies."""

from typing import NamedTuple

from xla_runner.errors import InputError
from xla_runner.literals.shapes import ArrayShape
from xla_runner.literals.types import F32, S32, S64
from xla_runner.mocks.signatures import Signature, Tensor

DECISIONS = {"always": 1, "never": 0}
# Trained policies take these, but the compiler never sends them.
TRAINING_INPUTS = {"discount": F32, "reward": F32, "step_type": S32}
_INLINING_FEATURES = (
    *("caller_basic_block_count", "caller_conditionally_executed_blocks", "caller_users"),
    *("callee_basic_block_count", "callee_conditionally_executed_blocks", "callee_users"),
    *("nr_ctant_params", "node_count", "edge_count", "callsite_height", "cost_estimate", "sroa_savings", "sroa_losses"),
    *("load_elimination", "call_penalty", "call_argument_setup", "load_relative_intrinsic", "lowered_call_arg_setup"),
    *("indirect_call_penalty", "jump_table_penalty", "case_cluster_penalty", "switch_penalty"),
    *("unsimplified_common_instructions", "num_loops", "dead_blocks", "simplified_instructions", "constant_args"),
    *(
        "constant_offset_ptr_args",
        "callsite_cost",
        "cold_cc_penalty",
        "last_call_to_static_bonus",
        "is_multiple_blocks",
    ),
    *(
        "nested_inlines",
        "nested_inline_cost_estimate",
        "threshold",
        "is_callee_avail_external",
        "is_caller_avail_external",
    ),
)


class Preset(NamedTuple):
    signature: Signature
    constant: str | None = None
    # The output is the position of the first element of this input that is not zero.
    first_nonzero_of: int | None = None


PRESETS = {
    "llvm-inline-oz": Preset(
        Signature(
            [
                Tensor(name, ArrayShape(element))
                for name, element in (dict.fromkeys(_INLINING_FEATURES, S64) | TRAINING_INPUTS).items()
            ],
            [Tensor("inlining_decision", ArrayShape(S64))],
        ),
        constant="always",
    ),
    "llvm-regalloc-evict": Preset(
        Signature([Tensor("mask", ArrayShape(S64, (37,)))], [Tensor("index_to_evict", ArrayShape(S64))]),
        first_nonzero_of=0,
    ),
}


def find(name: str) -> Preset:
    if name not in PRESETS:
        raise InputError(f"there is no preset {name!r}; choose from {', '.join(PRESETS)}")
    return PRESETS[name]
