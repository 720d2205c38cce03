"""A whole program as an HloModuleProto: its entry, and what the module says about it."""

from collections.abc import Sequence

from google.protobuf.message import DecodeError

from xla_runner.errors import InputError, printable
from xla_runner.literals import shapes
from xla_runner.proto.hlo_pb2 import HloModuleProto, Kind
from xla_runner.stablehlo import (  # noqa: F401 (each registers its rules)
    control,
    custom_calls,
    devices,
    elementwise,
    movement,
    numerical,
    reductions,
)
from xla_runner.stablehlo.program import Entries, Function, Program
from xla_runner.stablehlo.walking import Body, Walk, frontend_attributes
from xla_runner.stablehlo.writing import Value


def translate(program: Program, entry: str) -> HloModuleProto:
    """`entry` is what the source calls the function that is now `main`."""
    try:
        return _translate(program, entry)
    except InputError:
        raise
    except (AttributeError, DecodeError, TypeError, ValueError) as error:
        raise InputError(f"an attribute of the module or of @{entry} is not valid ({error})") from None


def _translate(program: Program, entry: str) -> HloModuleProto:
    walk, main = Walk(program, program.attributes.get("sym_name", entry)), program.functions["main"]
    walk.functions["main"] = None
    body = Body(walk, entry)
    for parameter, attributes in zip(body.parameters(main.body), main.argument_attributes, strict=True):
        body.annotate(parameter, attributes)
    results = [_placed(body, *pair) for pair in zip(body.run(main.body), main.result_attributes, strict=True)]
    proto = walk.proto
    proto.entry_computation_id, proto.entry_computation_name = body.finish(body.packed(results)), body.proto.name
    proto.host_program_shape.CopyFrom(body.proto.program_shape)
    _declare_donations(proto, main)
    proto.frontend_attributes.map.update(frontend_attributes(program.attributes))
    if program.meshes:
        meshes = ", ".join(f"{name} = {mesh.text}" for name, mesh in program.meshes.items())
        proto.frontend_attributes.map["xla.sdy.meshes"] = f"{{{meshes}}}"
    return proto


def _placed(b: Body, result: Value, attributes: Entries) -> Value:
    if sharding := attributes.get("sdy.sharding"):
        return devices.marker(
            b, "xla.sdy.FuncResultSharding", [result], result.shape, sharding=devices.per_value(sharding)
        )
    if (sharding := attributes.get("mhlo.sharding")) is not None:
        result = b.add("copy", result.shape, [result])
        b.annotate(result, {"mhlo.sharding": sharding})
    return result


def _declare_donations(proto: HloModuleProto, main: Function) -> None:
    is_tuple = len(main.result_attributes) != 1
    for number, attributes in enumerate(main.argument_attributes):
        if (output := attributes.get("tf.aliasing_output")) is not None:
            proto.input_output_alias.entries.add(
                output_shape_index=[output] * is_tuple, parameter_number=number, kind=Kind.MAY_ALIAS
            )
        elif attributes.get("jax.buffer_donor"):
            proto.buffer_donor.entries.add(parameter_number=number)


def result_names(program: Program) -> Sequence[str]:
    """What JAX calls each leaf of the result."""
    main = program.functions["main"]
    names = [
        printable(attributes.get("jax.result_info", ""))
        for number, attributes in zip(main.body.ops[-1].operands, main.result_attributes, strict=True)
        for _ in shapes.leaves(program.types[number].shape)
    ]
    return names if any(names) else ()
