"""Opcodes, attributes and corner cases, against values worked out by hand or against XLA:CPU."""

import numpy as np
import pytest
from jaxlib import _hlo

import xla_runner
from tests.helpers import array, assert_passes, assert_same, binary, evaluate, hlo, shape
from xla_runner.errors import RunnerError
from xla_runner.hlo import loading
from xla_runner.interpreter.ops import RULES, subcomputations
from xla_runner.interpreter.program import Program
from xla_runner.literals import types

INF, NAN = np.inf, np.nan
OPCODES = [
    "abs",
    "acos",
    "acosh",
    "add",
    "add-dependency",
    "after-all",
    "all-gather",
    "all-gather-done",
    "all-gather-start",
    "all-reduce",
    "all-reduce-done",
    "all-reduce-start",
    "all-to-all",
    "and",
    "asin",
    "asinh",
    "async-done",
    "async-start",
    "async-update",
    "atan2",
    "atanh",
    "batch-norm-grad",
    "batch-norm-inference",
    "batch-norm-training",
    "bitcast",
    "bitcast-convert",
    "broadcast",
    "call",
    "cbrt",
    "ceil",
    "cholesky",
    "clamp",
    "collective-broadcast",
    "collective-permute",
    "collective-permute-done",
    "collective-permute-start",
    "compare",
    "complex",
    "concatenate",
    "conditional",
    "constant",
    "convert",
    "convolution",
    "copy",
    "copy-done",
    "copy-start",
    "cosh",
    "cosine",
    "count-leading-zeros",
    "custom-call",
    "divide",
    "domain",
    "dot",
    "dynamic-reshape",
    "dynamic-slice",
    "dynamic-update-slice",
    "erf",
    "exponential",
    "exponential-minus-one",
    "fft",
    "floor",
    "fusion",
    "gather",
    "get-dimension-size",
    "get-tuple-element",
    "imag",
    "infeed",
    "iota",
    "is-finite",
    "log",
    "log-plus-one",
    "logistic",
    "map",
    "maximum",
    "minimum",
    "mulhi",
    "multiply",
    "negate",
    "not",
    "opt-barrier",
    "or",
    "outfeed",
    "pad",
    "parameter",
    "partition-id",
    "popcnt",
    "power",
    "ragged-all-to-all",
    "ragged-dot",
    "real",
    "recv",
    "recv-done",
    "reduce",
    "reduce-precision",
    "reduce-scatter",
    "reduce-window",
    "remainder",
    "replica-id",
    "reshape",
    "reverse",
    "rng",
    "rng-bit-generator",
    "rng-get-and-update-state",
    "round-nearest-afz",
    "round-nearest-even",
    "rsqrt",
    "scaled-dot",
    "scan",
    "scatter",
    "select",
    "select-and-scatter",
    "send",
    "send-done",
    "set-dimension-size",
    "shift-left",
    "shift-right-arithmetic",
    "shift-right-logical",
    "sign",
    "sine",
    "sinh",
    "slice",
    "sort",
    "sqrt",
    "stochastic-convert",
    "subtract",
    "tan",
    "tanh",
    "topk",
    "transpose",
    "triangular-solve",
    "tuple",
    "while",
    "xor",
]
# Added after jaxlib 0.10.2.
LATER_OPCODES = ["collective-reduce", "dot-general", "exp2", "fma", "log2", "shuffle"]


def test_every_opcode_has_a_rule():
    assert len(OPCODES) == 133
    assert {*RULES, "parameter"} == {*OPCODES, *LATER_OPCODES}
    later = {"k" + name.title().replace("-", "") for name in LATER_OPCODES}
    assert len(_hlo.HloOpcode.__members__.keys() - later) <= len(OPCODES), "this jaxlib has opcodes that we do not know"


def renamed(opcode, element, *operands):
    """Run an opcode that the oldest jaxlib cannot parse, by renaming one that it can."""
    shaped = shape(element, [len(operands[0])])
    lines = [f"x{at} = {shaped} parameter({at})" for at in range(len(operands))]
    module = loading.load(
        hlo("\n".join([*lines, f"y = {shaped} {'negate(x0)' if len(lines) == 1 else 'clamp(x0, x1, x2)'}"]))
    )
    module.proto.computations[0].instructions[-1].opcode = opcode
    return Program(module).run([[array(each, element) for each in operands]])[0]


@pytest.mark.parametrize("element", ["bf16", "f32", "f64"])
def test_base_two_functions(element):
    assert_same(renamed("exp2", element, [3, -2, -INF]), array([8, 0.25, 0], element))
    assert_same(renamed("log2", element, [8, 0.25, 0]), array([3, -2, -INF], element))


@pytest.mark.parametrize(("element", "step"), [("bf16", 2.0**-7), ("f32", 2.0**-20), ("f64", 2.0**-40)])
def test_fma_does_not_round_its_product(element, step):
    result = renamed("fma", element, [1 + step, 2, INF, -0.0], [1 - step, 3, 1, 1], [-1, 1, 1, -0.0])
    assert_same(result, array([-(step**2), 7, INF, -0.0], element))


def test_an_opcode_without_a_rule_is_named():
    with pytest.raises(RunnerError, match="opcode juggle"):
        renamed("juggle", "f32", [1])


def one_op(opcode, result, *operands, attributes=""):
    """Run one elementwise op on (type, values) pairs."""
    lines = [
        f"x{at} = {shape(element, [len(values)])} parameter({at})" for at, (element, values) in enumerate(operands)
    ]
    names = ", ".join(f"x{at}" for at in range(len(operands)))
    lines.append(f"out = {shape(result, [len(operands[0][1])])} {opcode}({names}){attributes}")
    return evaluate(hlo("\n".join(lines)), *(array(values, element) for element, values in operands))


@pytest.mark.parametrize("repeats", [1, 700], ids=["short", "vectorised"])
@pytest.mark.parametrize(
    ("opcode", "element", "operands", "expected"),
    [
        ("divide", "s32", ([7, -7, 5, -(2**31)], [2, 2, 0, -1]), [3, -3, -1, -(2**31)]),
        ("divide", "u8", ([7, 5], [2, 0]), [3, 255]),
        ("divide", "s4", ([-8, 5, -7], [-1, 0, 2]), [-8, -1, -3]),
        ("remainder", "s32", ([7, -7, 5, -(2**31)], [-2, 2, 0, -1]), [1, -1, 5, 0]),
        ("remainder", "f32", ([-7, 4, 1], [2, INF, 0]), [-1, 4, NAN]),
        ("power", "s32", ([2, 2, -1, -1, 1, 0, 3], [31, -1, -3, -2, -5, 0, 40]), [-(2**31), 0, -1, 1, 1, 1, 689956897]),
        ("shift-left", "s8", ([1, 1, 1], [7, 8, -1]), [-128, 0, 0]),
        ("shift-left", "u4", ([3, 3], [3, 4]), [8, 0]),
        ("shift-right-logical", "s8", ([-1, -1, -1], [1, 8, -1]), [127, 0, 0]),
        ("shift-right-logical", "s4", ([-1, -8], [1, 4]), [7, 0]),
        ("shift-right-arithmetic", "s32", ([-8, -8, 8], [1, 99, -1]), [-4, -1, 0]),
        ("shift-right-arithmetic", "u8", ([128, 128, 64], [1, 200, 1]), [192, 255, 32]),
        ("shift-right-arithmetic", "u4", ([8, 4], [1, 1]), [12, 2]),
        ("count-leading-zeros", "s64", ([0, -1, 1 << 40],), [64, 0, 23]),
        ("count-leading-zeros", "u2", ([0, 1, 3],), [2, 1, 0]),
        ("popcnt", "s4", ([-1, 5],), [4, 2]),
        ("mulhi", "s64", ([-1, 1 << 62, -(1 << 63)], [1, 8, -(1 << 63)]), [-1, 2, 1 << 62]),
        ("mulhi", "u64", ([2**64 - 1], [2**64 - 1]), [2**64 - 2]),
        ("add", "s2", ([1, -2], [1, -1]), [-2, 1]),
        ("add", "u1", ([1, 1], [1, 0]), [0, 1]),
        ("not", "s1", ([0, -1],), [-1, 0]),
        ("maximum", "f32", ([0.0, -0.0, -0.0, NAN, 1], [-0.0, 0.0, -0.0, 1, NAN]), [0.0, 0.0, -0.0, NAN, NAN]),
        ("minimum", "bf16", ([0.0, -0.0, 0.0, NAN, 1], [-0.0, 0.0, 0.0, 1, NAN]), [-0.0, -0.0, 0.0, NAN, NAN]),
        ("sign", "f16", ([-0.0, 0.0, -3, NAN],), [-0.0, 0.0, -1, NAN]),
        ("round-nearest-afz", "f32", ([0.49999997, 2.5, -0.3, -0.5, INF],), [0.0, 3, -0.0, -1, INF]),
        ("add", "bf16", ([256, 258], [1, 1]), [256, 260]),
        ("multiply", "f8e4m3fn", ([448, 1.125], [2, 1.125]), [NAN, 1.25]),
        ("add", "f4e2m1fn", ([6, 1.5], [6, 1]), [6, 2]),
        ("multiply", "f8e8m0fnu", ([4, 0.5], [8, 0.25]), [32, 0.125]),
        ("sign", "c64", ([3 + 4j, 0],), [0.6 + 0.8j, 0]),
        ("power", "c64", ([1, 0, INF], [NAN, 0, -2]), [1, 1, 0]),
    ],
)
def test_elementwise_corner_cases(opcode, element, operands, expected, repeats):
    result = one_op(opcode, element, *((element, values * repeats) for values in operands))
    assert_same(result, array(expected * repeats, element))


@pytest.mark.parametrize(
    ("source", "values", "target", "expected"),
    [
        ("f32", [NAN, INF, -INF, 2.0**31, -1.9], "s32", [0, 2**31 - 1, -(2**31), 2**31 - 1, -1]),
        ("f64", [2.0**64, -1, 2.0**63], "u64", [2**64 - 1, 0, 2**63]),
        ("f16", [300, -300, 7.9], "s4", [7, -8, 7]),
        ("s32", [17, -9], "s4", [1, 7]),
        ("s4", [-1], "u16", [65535]),
        ("s4", [-3], "f8e4m3fn", [-3]),
        ("f32", [0.5, -0.0, NAN], "pred", [True, False, True]),
        ("c64", [2.5 + 7j], "s8", [2]),
        # Rounding through f32 would land on a tie, and then go down.
        ("f64", [1 + 2.0**-8 + 2.0**-40], "bf16", [1 + 2.0**-7]),
        ("s64", [2**40 + 2**32 + 1], "bf16", [2.0**40 + 2.0**33]),
        ("f8e5m2", [57344, -0.0], "f8e4m3fnuz", [NAN, 0.0]),
    ],
)
def test_convert(source, values, target, expected):
    assert_same(one_op("convert", target, (source, values)), array(expected, target))


@pytest.mark.parametrize("source", types.ARRAY_TYPES, ids=str)
def test_every_type_converts_to_every_other_as_array_and_scalar(source):
    one = -1 if source.name == "s1" else 1
    targets = [each for each in types.ARRAY_TYPES if each.lowest <= one <= each.highest]
    for dims in ([], [3]):
        lines = [f"to_{each} = {shape(each, dims)} convert(x)" for each in targets]
        lines.append(
            f"out = ({', '.join(shape(each, dims) for each in targets)}) tuple({', '.join(f'to_{each}' for each in targets)})"
        )
        results = evaluate(
            hlo("\n".join([f"x = {shape(source, dims)} parameter(0)", *lines])), array(np.full(dims, one), source.name)
        )
        assert_same(results, tuple(array(np.full(dims, one), each.name) for each in targets))


@pytest.mark.parametrize("element", ["f32", "bf16", "f8e5m2", "f64"])
def test_total_order(element):
    ascending = [-NAN, -INF, -1, -0.0, 0.0, 1, INF, NAN]
    result = one_op(
        "compare",
        "pred",
        (element, ascending[:-1]),
        (element, ascending[1:]),
        attributes=", direction=LT, type=TOTALORDER",
    )
    assert result.all()


def test_stochastic_convert_rounds_up_when_the_random_bits_are_below_the_fraction():
    result = one_op(
        "stochastic-convert", "s8", ("f32", [1.25, 1.25, -1.25, 500, NAN]), ("u32", [2**30 - 1, 2**30, 0, 0, 0])
    )
    assert_same(result, array([2, 1, -2, 127, 0], "s8"))


def test_mixed_precision_computes_in_the_wider_type():
    assert_same(one_op("add", "f32", ("f32", [2.0**-20]), ("bf16", [1])), array([1 + 2.0**-20], "f32"))


def test_sub_byte_elements_are_packed_low_bits_first():
    module = hlo("x = u4[2,2] parameter(0)\n y = u8[2] bitcast-convert(x)")
    assert_same(evaluate(module, array([[1, 2], [15, 0]], "u4")), array([0x21, 0x0F], "u8"))


def test_bitcast_follows_the_layouts():
    module = hlo("x = s32[2,3]{0,1} parameter(0)\n y = s32[6]{0} bitcast(x)")
    assert_same(evaluate(module, array([[1, 2, 3], [4, 5, 6]], "s32")), array([1, 4, 2, 5, 3, 6], "s32"))


def test_padding_adds_no_term_to_a_convolution():
    module = hlo(
        """x = f32[1,2,1] parameter(0)
        k = f32[2,1,1] parameter(1)
        y = f32[1,2,1] convolution(x, k), window={size=2 pad=1_0}, dim_labels=b0f_0io->b0f"""
    )
    assert_same(
        evaluate(module, array([[[1], [2]]], "f32"), array([[[INF]], [[3]]], "f32")), array([[[3], [INF]]], "f32")
    )


@pytest.mark.parametrize(("opcode", "zero"), [("maximum", 0.0), ("minimum", -0.0)])
def test_reductions_and_scatters_order_signed_zeros(opcode, zero):
    module = hlo(
        f"""x = f32[3] parameter(0)
        init = f32[] constant({-INF if opcode == "maximum" else INF})
        reduced = f32[] reduce(x, init), dimensions={{0}}, to_apply={opcode}
        target = f32[1] broadcast(init), dimensions={{}}
        at = s32[3] constant({{0, 0, 0}})
        scattered = f32[1] scatter(target, at, x), update_window_dims={{}}, inserted_window_dims={{0}},
          scatter_dims_to_operand_dims={{0}}, index_vector_dim=1, to_apply={opcode}
        out = (f32[], f32[1]) tuple(reduced, scattered)""",
        binary(opcode),
    )
    assert_same(evaluate(module, array([-zero, zero, -zero], "f32")), (array(zero, "f32"), array([zero], "f32")))


def test_scaled_dot_scales_blocks():
    module = hlo(
        """a = bf16[1,4] constant({{1, 2, 3, 4}})
        b = bf16[4,1] constant({{1}, {1}, {1}, {2}})
        sa = bf16[1,2] constant({{2, 0.5}})
        sb = bf16[2,1] constant({{1}, {4}})
        y = f32[1,1] scaled-dot(a, b, sa, sb), lhs_contracting_dims={1}, rhs_contracting_dims={0}"""
    )
    assert_same(evaluate(module), array([[2 * 3 + 2 * 11]], "f32"))


@pytest.mark.parametrize(
    ("rhs", "result", "attributes", "expected"),
    [
        (
            "s32[2,3,1] constant({{{1},{1},{1}}, {{2},{0},{0}}})",
            "s32[3,1]",
            "rhs_contracting_dims={1}, lhs_ragged_dims={0}, rhs_group_dims={0}",
            [[6], [8], [0]],
        ),
        (
            "s32[3,1] constant({{1},{10},{100}})",
            "s32[2,3,1]",
            "rhs_contracting_dims={0}, lhs_ragged_dims={1}",
            [[[1], [4], [7]], [[20], [50], [80]]],
        ),
    ],
    ids=["rows", "contracting"],
)
def test_ragged_dot_leaves_out_what_no_group_covers(rhs, result, attributes, expected):
    module = hlo(
        f"""a = s32[3,3] constant({{{{1,2,3}}, {{4,5,6}}, {{7,8,9}}}})
        b = {rhs}
        sizes = s32[2] constant({{1, 1}})
        y = {result} ragged-dot(a, b, sizes), lhs_contracting_dims={{1}}, {attributes}"""
    )
    assert_same(evaluate(module), array(expected, "s32"))


def test_a_reversed_scan():
    module = hlo(
        """x = s32[3] constant({1, 2, 3})
        zero = s32[] constant(0)
        y = (s32[3], s32[]) scan(x, zero), dimensions={0}, num_carries=1, is_reverse=true, to_apply=step""",
        "step { x = s32[] parameter(0) c = s32[] parameter(1) n = s32[] add(x, c) r = (s32[], s32[]) tuple(c, n) }",
    )
    assert_same(evaluate(module), (array([5, 3, 0], "s32"), array(6, "s32")))


def test_asynchronous_and_ordering_ops_pass_values_through():
    module = hlo(
        """x = f32[2] constant({1, 2})
        start = ((f32[2]), f32[2], s32[]) negate-start(x)
        update = ((f32[2]), f32[2], s32[]) negate-update(start)
        done = f32[2] negate-done(update)
        copying = (f32[2], f32[2], u32[]) copy-start(done)
        copied = f32[2] copy-done(copying)
        after = token[] after-all()
        y = f32[2] add-dependency(copied, after)"""
    )
    assert_same(evaluate(module), array([-1, -2], "f32"))


def test_the_state_of_rng_advances_within_a_run():
    module = hlo(
        "zero = u64[2] constant({0, 0})\n end = u64[2] while(zero), condition=early, body=draw",
        f"""early {{ s = u64[2] parameter(0) low = u64[1] slice(s), slice={{[0:1]}} n = u64[] reshape(low)
          first = u64[] constant({0x7012395}) go = pred[] compare(n, first), direction=LE }}""",
        "draw { s = u64[2] parameter(0) r = u64[2] rng-get-and-update-state(), delta=5 }",
    )
    assert_same(evaluate(module), array([0x7012395 + 5, 0], "u64"))


@pytest.mark.parametrize("element", ["f32", "bf16", "s32"])
def test_rng_draws_from_its_interval(element):
    module = hlo(
        f"a = {element}[] constant(2) b = {element}[] constant(6) y = {element}[4000] rng(a, b), distribution=rng_uniform"
    )
    values = evaluate(module).astype(float)
    assert 2 <= values.min() < 2.1 and 4.9 < values.max() < 6


@pytest.mark.parametrize("data", ["u32[]", "u32[3,5]", "u32[3,4,1]", "u64[7]", "u8[2,3]", "u16[9]"])
@pytest.mark.parametrize(("algorithm", "words"), [("three_fry", 2), ("philox", 2), ("philox", 3), ("default", 2)])
def test_random_bits_are_xlas(algorithm, words, data):
    module = hlo(
        f"s = u64[{words}] parameter(0)\n y = (u64[{words}], {data}) rng-bit-generator(s), algorithm=rng_{algorithm}"
    )
    states = [[array([12345 << 40 | 7, counter, 3][:words], "u64")] for counter in (5, 2**64 - 2)]
    assert xla_runner.check(module, inputs=states).verdict == "match"


VARIADIC = """both { a = f32[] parameter(0) i = s32[] parameter(1) b = f32[] parameter(2) j = s32[] parameter(3)
  m = f32[] maximum(a, b) n = s32[] add(i, j) r = (f32[], s32[]) tuple(m, n) }"""
WITH_A_BRANCH = """same { x = s32[] parameter(0) }
larger { a = s32[] parameter(0) b = s32[] parameter(1) p = pred[] compare(a, b), direction=GT
  r = s32[] conditional(p, a, b), true_computation=same, false_computation=same }"""
XY = "x = f32[4,6] parameter(0) y = s32[4,6] parameter(1) low = f32[] constant(-inf) zero = s32[] constant(0)"
FEATURES = "x = f32[3,4,5] parameter(0) scale = f32[4] parameter(1) offset = f32[4] parameter(2)"
ON_XLA = {
    "variadic reduce": hlo(
        f"{XY} r = (f32[6], s32[6]) reduce(x, y, low, zero), dimensions={{0}}, to_apply=both", VARIADIC
    ),
    "variadic reduce-window": hlo(
        f"{XY} r = (f32[3,3], s32[3,3]) reduce-window(x, y, low, zero), window={{size=2x3 stride=1x2 pad=0_0x1_0}}, to_apply=both",
        VARIADIC,
    ),
    "variadic scatter": hlo(
        f"""{XY} at = s32[4] parameter(2)
        r = (f32[4,6], s32[4,6]) scatter(x, y, at, x, y), update_window_dims={{1}}, inserted_window_dims={{0}},
          scatter_dims_to_operand_dims={{0}}, index_vector_dim=1, to_apply=both""",
        VARIADIC,
    ),
    "a reducer that branches": hlo(
        f"{XY} r = s32[4] reduce(y, zero), dimensions={{1}}, to_apply=larger", WITH_A_BRANCH
    ),
    "map": hlo(f"{XY} r = s32[4,6] map(y, y), dimensions={{0,1}}, to_apply=multiply", binary("multiply", "s32")),
    "smallest k": hlo(f"{XY} r = (s32[4,3], s32[4,3]) topk(y), k=3, largest=false"),
    "indexed conditional": hlo(
        "i = s32[] parameter(0) x = s32[] parameter(1) r = s32[] conditional(i, x, x, i), branch_computations={same, minus, same}",
        "same { x = s32[] parameter(0) }",
        "minus { x = s32[] parameter(0) r = s32[] negate(x) }",
    ),
    "batch-norm-inference": hlo(
        f"""{FEATURES} mean = f32[4] parameter(3) variance = f32[4] parameter(4)
        r = f32[3,4,5] batch-norm-inference(x, scale, offset, mean, variance), epsilon=0.01, feature_index=1"""
    ),
    "batch-norm-training": hlo(
        f"{FEATURES} r = (f32[3,4,5], f32[4], f32[4]) batch-norm-training(x, scale, offset), epsilon=0.01, feature_index=1"
    ),
    "batch-norm-grad": hlo(
        f"""{FEATURES} variance = f32[4] parameter(3) dy = f32[3,4,5] parameter(4)
        r = (f32[3,4,5], f32[4], f32[4]) batch-norm-grad(x, scale, offset, variance, dy), epsilon=0.01, feature_index=1"""
    ),
    "cholesky": hlo("a = c64[2,5,5] parameter(0) r = c64[2,5,5] cholesky(a), lower=true"),
    "upper cholesky": hlo("a = f64[20,20] parameter(0) r = f64[20,20] cholesky(a), lower=false"),
    "triangular-solve": hlo(
        "a = c64[2,20,20] parameter(0) b = c64[2,3,20] parameter(1) r = c64[2,3,20] triangular-solve(a, b), transpose_a=ADJOINT"
    ),
    "unit triangular-solve": hlo(
        """a = f32[20,20] parameter(0) b = f32[20,2] parameter(1)
        r = f32[20,2] triangular-solve(a, b), left_side=true, lower=true, unit_diagonal=true, transpose_a=NO_TRANSPOSE"""
    ),
    "odd inverse fft": hlo(
        "x = f32[2,3,7] parameter(0) z = c64[2,3,4] fft(x), fft_type=RFFT, fft_length={3,7} r = f32[2,3,7] fft(z), fft_type=IRFFT, fft_length={3,7}"
    ),
    "reduce-precision": hlo(
        "x = f32[99] parameter(0) r = f32[99] reduce-precision(x), exponent_bits=3, mantissa_bits=2"
    ),
    "pred dot": hlo(
        "a = pred[3,2] parameter(0) r = pred[3,3] dot(a, a), lhs_contracting_dims={1}, rhs_contracting_dims={1}"
    ),
    "empty contraction": hlo(
        "a = f32[3,0] parameter(0) r = f32[3,3] dot(a, a), lhs_contracting_dims={1}, rhs_contracting_dims={1}"
    ),
    "tokens and nested tuples": hlo(
        "t = token[] parameter(0) p = (f32[2], (s32[], pred[3])) parameter(1) r = ((f32[2], (s32[], pred[3])), token[]) tuple(p, t)"
    ),
}


@pytest.mark.parametrize("name", ON_XLA)
def test_agrees_with_xla(name):
    assert_passes(ON_XLA[name], iterations=3)


DYNAMIC = "x = f32[<=5,3] parameter(0) zero = f32[] constant(0) "


@pytest.mark.parametrize(
    "entry",
    [
        "y = f32[<=5,3] exponential(x)",
        "y = f32[3] reduce(x, zero), dimensions={0}, to_apply=add",
        "y = s32[] get-dimension-size(x), dimensions={0}",
        "one = f32[] constant(1) ones = f32[5,3] broadcast(one), dimensions={} y = f32[<=5,3] add(x, ones)",
        "y = f32[3,3] dot(x, x), lhs_contracting_dims={0}, rhs_contracting_dims={0}",
        "y = f32[<=15] reshape(x)",
        "t = f32[3,<=5] transpose(x), dimensions={1,0} y = f32[3,2,<=5] broadcast(t), dimensions={0,2}",
        "y = f32[<=10,3] concatenate(x, x), dimensions={0}",
        "y = f32[<=5,3] sort(x), dimensions={0}, to_apply=less",
        "n = s32[] parameter(1) y = f32[<=5,<=3] set-dimension-size(x, n), dimensions={1}",
    ],
)
def test_dynamic_dimensions_agree_with_xla(entry):
    less = "less { a = f32[] parameter(0) b = f32[] parameter(1) r = pred[] compare(a, b), direction=LT }"
    assert_passes(hlo(DYNAMIC + entry, binary("add"), less), iterations=6)


def test_a_dynamic_array_grows_in_a_loop_and_is_reshaped():
    module = hlo(
        """x = s32[<=6] parameter(0)
        grown = s32[<=6] while(x), condition=short, body=grow
        two = s32[] constant(2)
        y = s32[<=3,2] dynamic-reshape(grown, two, two)""",
        """short { x = s32[<=6] parameter(0) n = s32[] get-dimension-size(x), dimensions={0} four = s32[] constant(4)
          go = pred[] compare(n, four), direction=LT }""",
        """grow { x = s32[<=6] parameter(0) n = s32[] get-dimension-size(x), dimensions={0} one = s32[] constant(1)
          m = s32[] add(n, one) longer = s32[<=6] set-dimension-size(x, m), dimensions={0} last = s32[1] reshape(n)
          y = s32[<=6] dynamic-update-slice(longer, last, n) }""",
    )
    assert_same(evaluate(module, array([9], "s32")), array([[9, 1], [2, 3]], "s32"))


def test_infeed_outfeed_and_host_transfers():
    function = xla_runner.compile(
        hlo(
            """t = token[] after-all()
            fed = (s32[2], token[]) infeed(t)
            x = s32[2] get-tuple-element(fed), index=0
            out = token[] outfeed(x, t), outfeed_shape=s32[2]
            receiving = (s32[2], u32[], token[]) recv(out), channel_id=1, is_host_transfer=true
            received = (s32[2], token[]) recv-done(receiving), channel_id=1, is_host_transfer=true
            y = s32[2] get-tuple-element(received), index=0
            sum = s32[2] add(x, y)
            sending = (s32[2], u32[], token[]) send(sum, out), channel_id=2, is_host_transfer=true
            sent = token[] send-done(sending), channel_id=2, is_host_transfer=true"""
        ),
        "interpreter",
    )
    outfeed = []
    assert function.run(infeed=[array([1, 2], "s32"), array([10, 20], "s32")], outfeed=outfeed) is None
    assert_same(tuple(outfeed), (array([1, 2], "s32"), array([11, 22], "s32")))
    with pytest.raises(xla_runner.RunnerError, match="fed finds no data"):
        function.run()


def test_a_comparator_with_scalar_bitcasts_runs_on_whole_arrays():
    by_bits = """less { a = f32[] parameter(0) b = f32[] parameter(1) i = u32[] bitcast(a) j = u32[] bitcast(b)
      r = pred[] compare(i, j), direction=LT }"""
    text = hlo("x = f32[4] parameter(0) y = f32[4] sort(x), dimensions={0}, to_apply=less", by_bits)
    assert_same(evaluate(text, array([-2, 3, -1, 1], "f32")), array([1, 3, -1, -2], "f32"))
    module = loading.load(text)
    assert subcomputations.is_elementwise(module, module.proto.computations[0])


@pytest.mark.parametrize(
    ("function", "expected"),
    [("lgamma", [0, np.log(6), INF]), ("digamma", [-np.euler_gamma, 11 / 6 - np.euler_gamma, NAN])],
)
def test_gamma_custom_calls(function, expected):
    call = f', custom_call_target="cpu_{function}_ffi"'
    np.testing.assert_allclose(
        one_op("custom-call", "f32", ("f32", [1, 4, -INF]), attributes=call), expected, rtol=1e-6
    )
