"""Seeded fuzzing of our own readers. FUZZ_COUNT sets the number of inputs for each; the default is quick."""

import gzip
import io
import json
import os
import random
import re
import subprocess
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
from google.protobuf.message import DecodeError

import xla_runner
from tests.helpers import ADD, SCRIPTS, array, binary, hlo
from tests.interpreter.test_opcodes import ON_XLA
from xla_runner.errors import InputError, RunnerError
from xla_runner.hlo import loading, saving
from xla_runner.literals import codec, formats, shapes, wire
from xla_runner.literals.records import Iteration, Literal
from xla_runner.literals.shapes import ArrayShape
from xla_runner.literals.types import F32
from xla_runner.mocks import advising, signatures
from xla_runner.proto.hlo_pb2 import HloUnoptimizedSnapshot
from xla_runner.proto.xla_data_pb2 import LiteralProto

COUNT = int(os.environ.get("FUZZ_COUNT", "500"))
NUMBERS = [b"0", b"1", b"2", b"3", b"7", b"-1", b"99", b"99999999999", b"9" * 30]
VALUES = [
    Literal.of((array([[1, -2], [300, 4]], "s32"), (array([1, -1], "s4"), None))),
    Literal(array([[1.5, 2]], "f32"), ArrayShape(F32, (3, 2), (1, 0), (0,))),
    Literal.of(array([True, False], "pred")),
]


def mutants(samples, count):
    chooser = random.Random(0)
    for _ in range(count):
        data = bytearray(chooser.choice(samples))
        for _ in range(chooser.choice([1, 1, 2, 4])):
            at, kind = chooser.randrange(len(data) + 1), chooser.randrange(7)
            numbers = list(re.finditer(rb"\d+", bytes(data)))
            if kind < 2 and numbers:
                found = chooser.choice(numbers)
                data[found.start() : found.end()] = chooser.choice(NUMBERS)
            elif kind < 4:
                data[at : at + 1] = [chooser.choice([0, 1, 127, 128, 255, chooser.randrange(256)])]
            elif kind == 4:
                del data[at : at + chooser.choice([1, 3, 20, len(data)])]
            else:
                start = chooser.randrange(len(data) + 1)
                data[at:at] = data[start : start + chooser.choice([1, 4, 30])]
        yield bytes(data)


def survives(read, samples, count=COUNT):
    """Each mutant is read or refused with our own error, and soon. Both must happen, or nothing was tried."""
    refused = 0
    for sample in samples:
        read(sample)
    for data in mutants(samples, count):
        started = time.monotonic()
        try:
            read(data)
        except RunnerError:
            refused += 1
        except Exception as error:
            error.add_note(f"input: {data!r}")
            raise
        assert time.monotonic() - started < 60, data
    assert 0 < refused < count


def saved(name, kind, iteration):
    formats.write(file := io.BytesIO(), Path(name), [iteration], kind)
    return file.getvalue()


def test_literal_files():
    record, flat = Iteration(VALUES, VALUES[0], VALUES[1]), Iteration([Literal.of(array([[1, 2]], "bf16"))], plain=True)
    samples = [
        saved(f"x.{suffix}", kind, record)
        for suffix in ("pb", "pbtxt", "json")
        for kind in ("record", "iteration", "arguments")
    ]
    samples += [
        saved("x.npz", "record", record),
        saved("x.npy", "record", flat),
        saved("x.txt", "literal", Iteration(VALUES, plain=True)),
    ]
    survives(lambda data: [decode() for decode in formats.decoders(memoryview(data))], samples)


def test_what_the_codec_accepts_is_what_protobuf_reads():
    def read(data):
        value, shape = codec.decode(memoryview(data))
        try:
            theirs = LiteralProto.FromString(data)
        except DecodeError:
            # Only a field that the shape does not use can be at fault.
            return
        if isinstance(shape, ArrayShape) and shape.type.name in ("s32", "u64", "f64") and not shape.dynamic:
            np.testing.assert_array_equal(
                shapes.to_physical(value, shape), np.array(list(getattr(theirs, f"{shape.type}s")), value.dtype)
            )

    survives(read, [b"".join(codec.encode(array([[1, 200], [70000, 4]], each))) for each in ("s32", "u64", "f64")])


def test_snapshots():
    module = loading.load(ADD)
    shape = shapes.to_proto(module.parameter_shapes[0]).SerializeToString()
    frame = len(shape).to_bytes(8, "little") + shape + bytes(16)
    header = HloUnoptimizedSnapshot(
        hlo_module=module.proto, partitions=[{"arguments_descriptors": [{"argument_size_bytes": len(frame)}] * 2}]
    ).SerializeToString()
    samples = [
        wire.varint(len(header)) + header + frame * 2,
        saving.contents(module, Path("x.pb"), "snapshot", Iteration(VALUES, VALUES[0])),
    ]
    survives(lambda data: [decode() for decode in formats.decoders(memoryview(data))], samples)


def test_signatures():
    spec = {"name": "x", "port": 0, "type": "float", "shape": [2, 3]}
    samples = [
        b"(x: f32[2,3]{1,0}, s32[]) -> (y: pred[1])",
        json.dumps({"inputs": [spec], "outputs": [{"logging_name": "y", "tensor_spec": spec}]}).encode(),
    ]
    survives(lambda data: signatures.read(data.decode(errors="replace")).checked(), samples)
    with pytest.raises(InputError, match="NUL"):
        signatures.read("a\0b")


def test_llvms_messages():
    function = xla_runner.compile(ADD.replace("f32[4]", "s64[1]"), "interpreter")
    spec = {"type": "int64_t", "shape": [1]}
    header = json.dumps(
        {"features": [{"name": "x", **spec}, {"name": "y", **spec}], "advice": {"name": "a", **spec}}
    ).encode()
    survives(
        lambda data: advising.serve(function, io.BytesIO(data), io.BytesIO(), None),
        [header + b'\n{"observation": 0}\n' + bytes(16) + b"\n"],
    )


def test_mutated_modules():
    texts = [*ON_XLA.values(), ADD]
    modules = [loading.load(text) for text in texts[::4]]
    samples = [text.encode() for text in texts] + [
        saving.contents(each, Path(name)) for each in modules for name in ("x.pb", "x.mlir", "x.pbtxt")
    ]

    def read(data):
        report = xla_runner.check(data, platform="interpreter", timeout=5)
        if report.verdict == "error":
            raise RunnerError(report.reason)

    survives(read, samples, COUNT // 2)


def test_nesting_past_the_limits_is_refused():
    with pytest.raises(InputError, match="nested more than 64"):
        loading.load(hlo(f"x = {'(' * 70}f32[]{')' * 70} parameter(0)"))
    calls = [
        "f0 { x = f32[] parameter(0) }",
        *(
            f"level{at} {{ x = f32[] parameter(0) y = f32[] call(x), to_apply={f'level{at - 1}' if at else 'f0'} }}"
            for at in range(101)
        ),
    ]
    for depth, verdict in ((98, "match"), (100, "error")):
        assert (
            xla_runner.check(
                hlo(f"x = f32[] parameter(0) y = f32[] call(x), to_apply=level{depth}", *calls[: depth + 2])
            ).verdict
            == verdict
        )


def test_calls_that_multiply_are_refused_before_they_are_expanded():
    calls = [
        f"level{at + 1} {{ x = f32[] parameter(0) y = f32[] call(x), to_apply=level{at} z = f32[] call(y), to_apply=level{at} }}"
        for at in range(40)
    ]
    with pytest.raises(InputError, match="instructions once its calls are expanded"):
        loading.load(
            hlo(
                "x = f32[] parameter(0) y = f32[] call(x), to_apply=level40",
                "level0 { x = f32[] parameter(0) }",
                *calls,
            )
        )


def test_claims_of_too_much_memory_are_refused_under_ulimit(here):
    Path("wide.hlo").write_text(ADD.replace("[4]", "[1000000000]"))
    Path("inner.hlo").write_text(
        hlo(
            """x = f32[100000] parameter(0) a = f32[100000,100000] broadcast(x), dimensions={0} b = f32[100000,100000] broadcast(x), dimensions={1}
            c = f32[100000,100000] add(a, b) z = f32[] constant(0) r = f32[] reduce(c, z), dimensions={0,1}, to_apply=add""",
            binary("add"),
        )
    )
    Path("claim.pb").write_bytes(
        LiteralProto(shape=shapes.to_proto(ArrayShape(F32, (10**6, 10**6)))).SerializeToString()
    )
    Path("bomb.gz").write_bytes(gzip.compress(bytes(1 << 24)) * 300)
    with zipfile.ZipFile("bomb.npz", "w") as archive:
        archive.writestr("a.npy", b"")
        archive.filelist[0].file_size = 1 << 40
    expected = {
        "run wide.hlo": "GiB",
        "run inner.hlo": "GiB",
        "show claim.pb": "holds 0 elements",
        "show bomb.gz": "unpacks to",
        "show bomb.npz": "unpacks to",
    }
    for line, problem in expected.items():
        finished = subprocess.run(
            ["bash", "-c", f"ulimit -v 6000000; {SCRIPTS}/xla-runner {line}"],
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert (finished.returncode, problem in finished.stderr) == (2, True), finished.stderr
