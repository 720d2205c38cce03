"""jaxlib runs its passes only on StableHLO, so an unoptimised module is converted to that and back."""

from xla_runner.hlo import editing
from xla_runner.hlo.module import SOURCE_MARK, Module, source_line
from xla_runner.literals import shapes


def uses_shardy(module: Module) -> bool:
    return "xla.sdy.meshes" in module.proto.frontend_attributes.map or any(
        call.custom_call_target.startswith("xla.sdy.") for call in module.find("custom-call")
    )


def prepared(module: Module) -> Module:
    """With annotations changed so that they survive the conversion. None of them affects what is computed."""
    shardy = uses_shardy(module)
    proto = editing.copy_of(module)
    for computation in proto.computations:
        for each in computation.instructions:
            if each.is_composite:
                each.is_composite = False
                each.ClearField("frontend_attributes")
            if shardy:
                # A GSPMD sharding beside Shardy's own makes XLA switch Shardy off.
                each.ClearField("sharding")
            # Of the metadata, only the op's name comes through.
            if source := source_line(module, each):
                each.metadata.op_name = f"{each.metadata.op_name or each.name}{SOURCE_MARK}{source}"
    return module.replace(proto=proto)


def losses(module: Module) -> list[str]:
    """A note on what the conversion drops that could matter to the compiler, if anything."""
    declared = module.proto.host_program_shape
    signature = shapes.leaves(tuple(map(shapes.from_proto, (*declared.parameters, declared.result))))
    lost = ["the entry's layouts"] * any(leaf.order for leaf in signature)
    instructions = list(module.instructions())
    if any(each.backend_config and each.opcode not in ("custom-call", "fusion") for each in instructions):
        lost.append("backend configs")
    if any(each.control_predecessor_ids for each in instructions):
        lost.append("control dependencies")
    return [f"XLA was given this module as StableHLO, without {' or '.join(lost)}"] if lost else []
