import gzip
import io
import math
import tempfile
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, text_format
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import ROOT, array, assert_same, write_record
from xla_runner import files
from xla_runner.errors import InputError
from xla_runner.literals import codec, formats, inline, printing, shapes, snapshots, tensors, types, wire
from xla_runner.literals.formats import LiteralFile
from xla_runner.literals.records import Iteration, Literal
from xla_runner.literals.shapes import ArrayShape
from xla_runner.proto import hlo_pb2, xla_data_pb2
from xla_runner.proto.runner_pb2 import ArgumentsProto
from xla_runner.proto.xla_data_pb2 import LiteralProto


@st.composite
def arrays(draw, plain=False):
    """Any bits at all, in any layout, and with dynamic dimensions unless `plain`."""
    element, dims = draw(st.sampled_from(types.ARRAY_TYPES)), tuple(draw(st.lists(st.integers(0, 3), max_size=4)))
    size = math.prod(dims) * element.dtype.itemsize
    value = types.from_bytes(np.frombuffer(draw(st.binary(min_size=size, max_size=size)), np.uint8), element).reshape(
        dims
    )
    if plain:
        return Literal.of(value)
    order, spare = tuple(draw(st.permutations(range(len(dims))))), [draw(st.integers(0, 1)) for _ in dims]
    bounds = tuple(size + extra for size, extra in zip(dims, spare, strict=True))
    dynamic = tuple(axis for axis, extra in enumerate(spare) if extra)
    return Literal(value, ArrayShape(element, bounds, None if list(order) == sorted(order) else order, dynamic))


literals = st.recursive(
    arrays() | st.just(Literal.of(None)),
    lambda children: st.lists(children, max_size=3).map(
        lambda all: Literal(tuple(each.value for each in all), tuple(each.shape for each in all))
    ),
    max_leaves=5,
)


def through(suffix, iterations, kind="record"):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"values{suffix}")
        with files.replacing(path) as file:
            formats.write(file, path, iterations, kind)
        return list(LiteralFile(path))


def check_same(found, expected, exact):
    assert shapes.describe(found.shape) == shapes.describe(expected.shape)
    if exact:
        assert shapes.identical(found.value, expected.value)
    else:
        # Protobuf's text has one NaN.
        with np.errstate(all="ignore"):
            assert_same(found.value, expected.value)


@pytest.mark.parametrize("suffix", [".pb", ".pbtxt", ".json", ".npz"])
@given(
    st.lists(
        st.builds(Iteration, st.lists(literals, max_size=2), literals, st.none() | literals), min_size=1, max_size=2
    )
)
def test_records_round_trip(suffix, iterations):
    for found, expected in zip(through(suffix, iterations), iterations, strict=True):
        assert (found.reference_result is None) == (expected.reference_result is None)
        for pair in zip(
            (*found.arguments, found.result, found.answer),
            (*expected.arguments, expected.result, expected.answer),
            strict=True,
        ):
            check_same(*pair, exact=suffix in (".pb", ".npz"))


@pytest.mark.parametrize(
    ("suffix", "kind"),
    [(".pb", "literal"), (".pbtxt", "literal"), (".json", "iteration"), (".pb", "iteration"), (".txt", "literal")],
)
@given(literals)
def test_single_literals_round_trip(suffix, kind, literal):
    [found] = through(suffix, [Iteration([literal], plain=True)], kind)
    check_same(found.arguments[0], literal, exact=suffix == ".pb")


@pytest.mark.parametrize(
    ("suffix", "kind"),
    [(".npy", "record"), (".npz", "record"), (".pb", "arguments"), (".pbtxt", "results"), (".json", "arguments")],
)
@given(arrays(plain=True))
def test_flat_formats_round_trip(suffix, kind, literal):
    [found] = through(suffix, [Iteration([literal], plain=True)], kind)
    check_same(found.arguments[0], literal, exact=True)


@pytest.mark.parametrize("element", ["s32", "s64", "u32", "u64"])
def test_integers_are_encoded_as_protobuf_encodes_them(element):
    kind, random = types.BY_NAME[element], np.random.default_rng(0)
    values = random.integers(kind.lowest, kind.highest, 150_000, kind.dtype, endpoint=True) >> random.integers(
        0, kind.bits, 150_000, kind.dtype
    )
    theirs = LiteralProto(
        shape=shapes.to_proto(shapes.shape_of(values)), **{f"{element}s": values.tolist()}
    ).SerializeToString()
    assert b"".join(codec.encode(values)) == theirs
    assert_same(codec.decode(memoryview(theirs))[0], values)


def test_elements_follow_the_layout_and_sub_byte_types_take_a_byte_each():
    text = r'shape { element_type: S4 dimensions: [2, 2] layout { minor_to_major: [0, 1] } } s4s: "\x0d\x02\x0f\x01"'
    assert_same(codec.from_proto(text_format.Parse(text, LiteralProto())), array([[-3, -1], [2, 1]], "s4"))


def test_a_repeated_field_may_come_unpacked():
    header = codec.encode(np.zeros(2, np.int32))[0]
    assert_same(codec.decode(memoryview(header + b"\x20\x05\x20\xac\x02"))[0], array([5, 300], "s32"))


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("sizes: [2, 2] strides: [2, 4]", [[0, 1], [2, 3]]),
        ("sizes: [2, 2] strides: [1, 2]", [[0, 2], [1, 3]]),
        ("sizes: [2] strides: [2] offset: 1", [1, 3]),
        ("sizes: [3] strides: [-1] offset: 3", [3, 2, 1]),
    ],
    ids=["byte strides with dense contents", "element strides", "offset", "backwards"],
)
def test_tensor_strides(fields, expected):
    text = rf'arguments {{ tensor {{ dtype: S16 {fields} contents: "\0\0\1\0\2\0\3\0" }} }}'
    [(found, _)] = tensors.decode(memoryview(text_format.Parse(text, ArgumentsProto()).SerializeToString()))
    assert_same(found, array(expected, "s16"))


@pytest.mark.parametrize("suffix", [".pbtxt", ".json", ".txt"])
@pytest.mark.parametrize(
    "resave",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\n\n" + data.rstrip(),
        gzip.compress,
    ],
    ids=["bom", "crlf", "blank lines", "gzip"],
)
def test_text_as_editors_save_it(here, suffix, resave):
    value, clean = array([[1.5, -2], [3, 4]], "f32"), io.BytesIO()
    formats.write(clean, Path(f"x{suffix}"), [Iteration([Literal.of(value)], plain=True)])
    Path("saved").write_bytes(resave(clean.getvalue()))
    assert_same(LiteralFile(Path("saved"))[0].arguments[0].value, value)


def test_numpy_files_as_numpy_writes_them(here):
    values = array([[1, 2.5], [3, 4]], "bf16"), np.asfortranarray(np.arange(6, dtype=">i4").reshape(2, 3))
    np.savez_compressed("both.npz", *values)
    assert_same(LiteralFile(Path("both.npz"))[0].answer.value, (values[0], array([[0, 1, 2], [3, 4, 5]], "s32")))
    np.save("objects.npy", np.array([{}]))
    with pytest.raises(InputError, match="pickled"):
        LiteralFile(Path("objects.npy"))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (array(True, "pred"), "pred[] true"),
        (array([0.1, 1 / 3, -0.0, -np.nan], "f32"), "f32[4] {0.1, 0.333333343, -0, -nan}"),
        (array([[3.14159]], "bf16"), "bf16[1,1] {\n  {3.141}\n}"),
        ((array(1 + 2j, "c64"), None), "(\nc64[] (1, 2),\ntoken\n)"),
        (array([[[[1, 2]]]], "s8"), "s8[1,1,1,2] {\n{ /*i0=0*/\n{ /*i1=0*/\n  { 1, 2 }\n}\n}\n}"),
    ],
)
def test_printing_follows_xla(value, text):
    assert printing.to_string(value) == text


def test_inline_values():
    assert_same(inline.parse("{{1, 2}, {3, 4}}", shapes.from_text("u8[2,2]")), array([[1, 2], [3, 4]], "u8"))
    assert_same(inline.parse("-inf", shapes.from_text("bf16[2]")), array([-np.inf] * 2, "bf16"))
    for text in ("256", "1.5", "[1, 2, 3]", "[1, [2]]", "[1", "x"):
        with pytest.raises(InputError):
            inline.parse(text, shapes.from_text("u8[2]"))


def test_a_record_that_is_cut_short_names_its_file(here):
    write_record("whole.pb", ([array([1, 2], "f32")],))
    Path("cut.pb").write_bytes(Path("whole.pb").read_bytes()[:-2])
    with pytest.raises(InputError, match=r"cut\.pb: .*cut short"):
        LiteralFile(Path("cut.pb"))


def test_lengths_beyond_protobufs_limit_are_framed():
    huge = np.broadcast_to(np.uint8(0), 3 << 30).data
    assert wire.read_varint(memoryview(wire.delimited(1, [huge])[0]), 1)[0] == 3 << 30


DESCRIPTORS = ROOT.parent / "shared/corpus/xla.descriptors.pb"
NEWER_THAN_THE_DESCRIPTORS = {
    *("ShuffleMode", "ScaleSubdimensions", "HloInstructionProto.shuffle_mode", "LiteralProto.f8e5m3fnus"),
    *("HloComputationProto.backend_config", "HloModuleProto.backend_config"),
    *("BufferAllocationProto.is_persistent", "BufferAllocationProto.initial_data"),
    *("OpMetadata.scheduler_cost_us", "OpMetadata.scheduler_cost_source"),
    *(f"BlockScalingConfig.TensorBlockScalingConfig.{name}" for name in ("block_sizes", "scale_subdimensions")),
}


@pytest.mark.skipif(not DESCRIPTORS.exists(), reason="XLA's own descriptors are not at hand")
def test_our_schemas_are_xlas_and_load_beside_them():
    pool = descriptor_pool.Default()
    for file in descriptor_pb2.FileDescriptorSet.FromString(DESCRIPTORS.read_bytes()).file:
        if file.name.startswith("google"):
            __import__(f"google.protobuf.{Path(file.name).stem}_pb2")
        else:
            pool.Add(file)

    def fields(message):
        return {
            (each.name, each.number, each.type, each.has_presence)
            for each in message.fields
            if each.full_name.partition(".")[2] not in NEWER_THAN_THE_DESCRIPTORS
        }

    pending = [each for module in (hlo_pb2, xla_data_pb2) for each in module.DESCRIPTOR.message_types_by_name.values()]
    assert len(pending) > 50
    while pending:
        ours = pending.pop()
        if ours.name in NEWER_THAN_THE_DESCRIPTORS:
            continue
        assert fields(ours) == fields(pool.FindMessageTypeByName(ours.full_name.replace("xla_runner.", "xla.")))
        pending += ours.nested_types


@pytest.mark.parametrize(
    ("element", "packed", "values"),
    [
        ("f6e2m3fn", [0x04, 0x08, 0x34], [0.5, 1, -3]),
        ("f4e2m1fn", [0x21, 0x0D], [0.5, 1, -3]),
        ("s2", [0x31], [1, 0, -1]),
        ("pred", [0x06], [0, 1, 1, 0]),
    ],
)
def test_a_byte_of_a_framed_snapshot_holds_whole_elements(element, packed, values):
    expected = array(values, element)
    declared = shapes.to_proto(shapes.shape_of(expected))
    argument = declared.ByteSize().to_bytes(8, "little") + declared.SerializeToString() + bytes(packed)
    snapshot = hlo_pb2.HloUnoptimizedSnapshot()
    snapshot.hlo_module.computations.add().instructions.add(name="x", opcode="parameter", shape=declared)
    snapshot.partitions.add().arguments_descriptors.add(argument_size_bytes=len(argument))
    framed = wire.varint(snapshot.ByteSize()) + snapshot.SerializeToString() + argument
    assert_same(snapshots.read(memoryview(framed)).literals.arguments[0].value, expected)


@pytest.mark.parametrize(("element", "low", "high"), [("s32", -(2**31), 2**31), ("s32", 0, 50_000), ("u32", 0, 2**32)])
def test_padded_integers_are_the_same_to_protobuf(element, low, high):
    values = np.random.default_rng(0).integers(low, high, (1 << 20) + 3, types.BY_NAME[element].dtype)
    values[70_000:200_000] %= 100
    padded, shortest = (b"".join(codec.encode(values, canonical=each)) for each in (False, True))
    assert padded != shortest
    assert xla_data_pb2.LiteralProto.FromString(padded).SerializeToString() == shortest
    assert_same(codec.decode(memoryview(padded))[0], values)
