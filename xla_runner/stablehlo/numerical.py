"""Products, factorisations, transforms, normalisation and random numbers."""

from collections.abc import Sequence
from typing import Any

from xla_runner.errors import InputError
from xla_runner.literals.shapes import ArrayShape
from xla_runner.proto.xla_data_pb2 import (
    ConvolutionDimensionNumbers,
    DotDimensionNumbers,
    PrecisionConfig,
    RaggedDotDimensionNumbers,
    Window,
)
from xla_runner.stablehlo.movement import integers
from xla_runner.stablehlo.program import Entries, Op
from xla_runner.stablehlo.walking import Body, rule, short_name, structure
from xla_runner.stablehlo.writing import Value

_BATCH_NAMES = {"lhs_batching_dimensions": "lhs_batch_dimensions", "rhs_batching_dimensions": "rhs_batch_dimensions"}
# They describe the operands after the first two.
_EXTENSIONS = ("block_scaling_config", "sparsity_config")
_CONVOLUTION = """window_strides lhs_dilation rhs_dilation window_reversal dimension_numbers feature_group_count
    batch_group_count precision_config padding"""


def _precision(op: Op) -> PrecisionConfig:
    config = PrecisionConfig(operand_precision=op.fields.get("precision_config") or ["DEFAULT"] * 2)
    if "algorithm" in op.fields:
        config.algorithm = _algorithm(op.fields["algorithm"])
    return config


def _algorithm(stated: Entries) -> Any:
    operands = [stated[f"{side}_precision_type"] for side in ("lhs", "rhs")]
    words = [
        "ALG_DOT",
        *("any_f8" if each.startswith("f8") else each for each in operands),
        stated["accumulation_type"],
    ]
    if stated["num_primitive_operations"] > 1:
        words.append(f"X{stated['num_primitive_operations']}")
    if stated["allow_imprecise_accumulation"]:
        words.append("FAST_ACCUM")
    name = "_".join(words).upper()
    if name not in PrecisionConfig.Algorithm.DESCRIPTOR.values_by_name:
        raise InputError(f"algorithm {stated.text} is not supported")
    return PrecisionConfig.Algorithm.Value(name)


def _dot(b: Body, op: Op, shape: ArrayShape, operands: Sequence[Value], numbers: DotDimensionNumbers) -> Value:
    return b.add("dot", shape, operands, dot_dimension_numbers=numbers, precision_config=_precision(op))


@rule("dot_general", f"dot_dimension_numbers precision_config algorithm {' '.join(_EXTENSIONS)}", arithmetic=True)
def _dot_general(b: Body, op: Op, *operands: Value) -> Value:
    numbers = structure(op.fields["dot_dimension_numbers"], DotDimensionNumbers, **_BATCH_NAMES)
    extensions = {name: op.fields[name] for name in _EXTENSIONS if name in op.fields}
    opcode = "dot-general" if extensions or len(operands) > 2 else "dot"
    return b.add(
        opcode, b.shape, operands, dot_dimension_numbers=numbers, precision_config=_precision(op), **extensions
    )


@rule("dot", "precision_config", arithmetic=True)
def _matrix_product(b: Body, op: Op, lhs: Value, rhs: Value) -> Value:
    numbers = DotDimensionNumbers(lhs_contracting_dimensions=[len(lhs.dims) - 1], rhs_contracting_dimensions=[0])
    return _dot(b, op, b.array, [lhs, rhs], numbers)


@rule("einsum stablehlo.unary_einsum", "einsum_config", arithmetic=True)
def _einsum(b: Body, op: Op, *operands: Value) -> Value:
    formula = op.fields["einsum_config"].replace(" ", "")
    given, arrow, wanted = formula.partition("->")
    labels = given.split(",")
    if not arrow or "." in formula or any(len(set(each)) != len(each) for each in (*labels, wanted)):
        raise InputError(f"{formula!r} is not supported: it needs a result, and no ellipsis or repeated label")
    sizes = {
        name: size for names, x in zip(labels, operands, strict=True) for name, size in zip(names, x.dims, strict=True)
    }
    if len(operands) == 1:
        labels, operands = [*labels, ""], (*operands, b.filled(1, b.array.type, ()))
    # A label that is summed and that only one side has is given to the other as well.
    summed = [name for name in sizes if name not in wanted]
    left, right = ([*names, *(name for name in summed if name not in names)] for names in labels)
    widened = [
        b.broadcast(x, tuple(sizes[name] for name in names), range(len(x.dims)))
        for names, x in zip((left, right), operands, strict=True)
    ]
    batch = [name for name in wanted if name in left and name in right]
    numbers = DotDimensionNumbers(
        lhs_batch_dimensions=map(left.index, batch),
        rhs_batch_dimensions=map(right.index, batch),
        lhs_contracting_dimensions=map(left.index, summed),
        rhs_contracting_dimensions=map(right.index, summed),
    )
    made = batch + [name for name in left + right if name not in batch + summed]
    product = _dot(b, op, ArrayShape(b.array.type, tuple(sizes[name] for name in made)), widened, numbers)
    return b.transpose(product, [made.index(name) for name in wanted])


@rule("chlo.ragged_dot mhlo.ragged_dot", "ragged_dot_dimension_numbers precision_config", arithmetic=True)
def _ragged_dot(b: Body, op: Op, *operands: Value) -> Value:
    stated = Entries(op.fields["ragged_dot_dimension_numbers"])
    ragged = {name: stated.pop(name) for name in ("lhs_ragged_dimensions", "rhs_group_dimensions")}
    plain = structure(stated, DotDimensionNumbers, **_BATCH_NAMES)
    numbers = RaggedDotDimensionNumbers(dot_dimension_numbers=plain, **ragged)
    return b.add("ragged-dot", b.shape, operands, ragged_dot_dimension_numbers=numbers, precision_config=_precision(op))


def window(sizes: Sequence[int], padding: Any, **by_axis: Any) -> Window:
    """`by_axis` holds lists for the fields of a WindowDimension, or None where the op leaves one out."""
    made = Window()
    for axis, size in enumerate(sizes):
        dimension = made.dimensions.add(size=size, stride=1, window_dilation=1, base_dilation=1)
        if padding is not None and len(padding):
            dimension.padding_low, dimension.padding_high = integers(padding[axis])
        for name, stated in by_axis.items():
            if stated is not None and len(stated):
                setattr(dimension, name, (bool if name == "window_reversal" else int)(stated[axis]))
    return made


@rule("convolution dynamic_conv", _CONVOLUTION, arithmetic=True)
def _convolution(b: Body, op: Op, x: Value, kernel: Value, *given: Value) -> Value:
    fields = op.fields
    numbers = structure(fields["dimension_numbers"], ConvolutionDimensionNumbers)
    return b.add(
        "convolution",
        b.shape,
        [x, kernel],
        window=window(
            [kernel.dims[axis] for axis in numbers.kernel_spatial_dimensions],
            b.known(op, 2).reshape(-1, 2) if given else fields.get("padding"),
            stride=fields.get("window_strides"),
            base_dilation=fields.get("lhs_dilation"),
            window_dilation=fields.get("rhs_dilation"),
            window_reversal=fields.get("window_reversal"),
        ),
        convolution_dimension_numbers=numbers,
        feature_group_count=fields["feature_group_count"],
        batch_group_count=fields["batch_group_count"],
        precision_config=_precision(op),
    )


@rule("cholesky", "lower", arithmetic=True)
def _cholesky(b: Body, op: Op, x: Value) -> Value:
    return b.add("cholesky", b.shape, [x], cholesky_options={"lower": op.fields.get("lower", False)})


@rule("triangular_solve", "left_side lower unit_diagonal transpose_a", arithmetic=True)
def _triangular_solve(b: Body, op: Op, *operands: Value) -> Value:
    options = {name: op.fields[name] for name in op.fields.own}
    return b.add("triangular-solve", b.shape, operands, triangular_solve_options=options)


@rule("fft", "fft_type fft_length")
def _fft(b: Body, op: Op, x: Value) -> Value:
    return b.add("fft", b.shape, [x], fft_type=op.fields["fft_type"], fft_length=integers(op.fields["fft_length"]))


@rule("batch_norm_grad batch_norm_inference batch_norm_training", "epsilon feature_index", arithmetic=True)
def _batch_norm(b: Body, op: Op, *operands: Value) -> Value:
    fields = {name: op.fields[name] for name in op.fields.own}
    return b.add(short_name(op).replace("_", "-"), b.shape, operands, **fields)


@rule("rng", "rng_distribution")
def _rng(b: Body, op: Op, first: Value, second: Value, _: Value) -> Value:
    return b.add("rng", b.shape, [first, second], distribution=f"RNG_{op.fields['rng_distribution']}")


@rule("rng_bit_generator", "rng_algorithm")
def _rng_bit_generator(b: Body, op: Op, state: Value) -> Value:
    return b.add("rng-bit-generator", b.shape, [state], rng_algorithm=f"RNG_{op.fields['rng_algorithm']}")


@rule("mhlo.xla.rng_get_and_update_state", "delta")
def _rng_state(b: Body, op: Op) -> Value:
    return b.add("rng-get-and-update-state", b.shape, delta=op.fields["delta"])
