"""Checking piece by piece: what is cut, how it is made to fit, and what the report says."""

import json
from pathlib import Path
from xml.etree import ElementTree

import jax.numpy as jnp
import numpy as np
import pytest

import xla_runner
from tests import jax_programs
from tests.helpers import assert_same, binary, command, hlo
from tests.workloads import WORKLOADS
from xla_runner.checking.options import Options
from xla_runner.hlo import loading
from xla_runner.hlo.dimensions import Dimensions
from xla_runner.hlo.module import by_id
from xla_runner.inputs.generator import Generator
from xla_runner.interpreter.program import Program
from xla_runner.isolation import devices, pieces, sizing
from xla_runner.isolation.ranges import Range, Ranges
from xla_runner.isolation.running import check_pieces
from xla_runner.isolation.sampling import Sampling

DOT = "lhs_contracting_dims={1}, rhs_contracting_dims={0}"
# Its weights alone take 4 TB. The faulty platform gets `rest` wrong.
HUGE = "f32[1000003,1000003]"


def model(layers, last="subtract", shape=HUGE):
    lines = [f"x0 = {shape} parameter(0)", f"w = {shape} parameter(1)"]
    for at in range(layers):
        lines += [
            f"d{at} = {shape} dot(x{at}, w), {DOT}",
            f"t{at} = {shape} tanh(d{at})",
            f"x{at + 1} = {shape} add(t{at}, x{at})",
        ]
    lines += [
        f"y = {shape} dot(x{layers}, w), {DOT}",
        f"product = {shape} multiply(y, w)",
        f"rest = {shape} {last}(product, y)",
    ]
    return hlo("\n".join(lines))


def isolated(text, **options):
    return check_pieces(text, Options(isolate=True, **{"budget": 0.3, "platform": "interpreter", **options}))


def test_a_model_too_large_to_run_opens_and_is_refused_with_the_command_to_use(here):
    Path("m.hlo").write_text(model(2))
    assert loading.load(Path("m.hlo")).find("dot")
    assert "GiB. Check it piece by piece, with `xla-runner run m.hlo --isolate`" in xla_runner.check("m.hlo").reason


def test_one_intermediate_that_is_too_large_gets_the_same_advice():
    text = hlo(
        f"x = f32[1000003,2] parameter(0)\n a = {HUGE} dot(x, x), lhs_contracting_dims={{1}}, rhs_contracting_dims={{1}}\n"
        f"r = f32[1000003,2] dot(a, x), {DOT}"
    )
    assert "Check it piece by piece" in xla_runner.check(text, platform="interpreter").reason


def test_live_intermediates_count_towards_the_memory(monkeypatch):
    monkeypatch.setattr("xla_runner.limits.memory_available", lambda: 1 << 28)
    wide = "f32[6000,6000]"
    text = hlo(
        f"x = f32[6000,2] parameter(0)\n a = {wide} dot(x, x), lhs_contracting_dims={{1}}, rhs_contracting_dims={{1}}\n"
        f"b = {wide} dot(a, a), {DOT}\n c = {wide} dot(b, a), {DOT}\n r = f32[6000,2] dot(c, x), {DOT}"
    )
    peak = xla_runner.compile(text, "interpreter").plan().model.memory.peak_bytes
    assert f"a whole run needs {peak / 2**30:.1f} GiB" in xla_runner.check(text, platform="interpreter").reason


def test_layers_that_are_alike_are_checked_once():
    report = isolated(model(20), platform="cpu")
    found = [(list(each.instructions), each.occurrences, each.shrunk) for each in report.pieces]
    assert found == [(["d0", "t0", "x1"], 20, True), (["y", "product", "rest"], 1, True)]
    assert report.verdict in ("match", "rounding")
    assert (report.checked_instructions, report.total_instructions) == (63, 63)


def test_a_failing_piece_is_named_saved_and_reproduced(here, faulty):
    Path("m.hlo").write_text(model(3))
    words = ["--platform", faulty, "--budget=0.3", "--failures=failed", "--junit=junit.xml", "--jobs=2", "--json"]
    finished = command("run", "m.hlo", "--isolate", *words)
    report = json.loads(finished.stdout)
    assert finished.returncode == 1
    assert [each["name"] for each in report["pieces"] if each["verdict"] == "mismatch"] == ["rest"]
    assert "--isolate --filter=rest" in report["pieces"][1]["report"]["reproduce"]
    assert [len(case.findall("failure")) for case in ElementTree.parse("junit.xml").iter("testcase")] == [0, 1]
    module, record = sorted(Path("failed").iterdir())
    assert xla_runner.check(module, inputs=record, platform=faulty).verdict == "mismatch"


def test_a_filter_picks_pieces_by_name_or_opcode():
    text = model(2, shape="f32[4,4]")
    for pattern, names in (("tanh", ["x1"]), ("rest", ["rest"]), ("t1", ["x1"]), ("dot", ["x1", "rest"])):
        assert [each.name for each in isolated(text, pieces=[pattern]).pieces] == names
    assert "no piece matches" in isolated(text, pieces=["rsqrt"]).reason


def test_an_opaque_kernel_costs_its_own_piece():
    text = hlo(
        'x = f32[4] parameter(0)\n a = f32[4] sine(x)\n k = f32[4] custom-call(a), custom_call_target="pallas"\n r = f32[4] negate(k)'
    )
    report = isolated(text)
    assert {each.name: each.verdict for each in report.pieces} == {"a": "match", "k": "inconclusive", "r": "match"}
    assert (report.verdict, report.checked_instructions, report.total_instructions) == ("inconclusive", 2, 3)


def test_an_optimised_module_is_cut_into_its_kernels():
    lowered, _ = jax_programs.lowered(WORKLOADS[0], jnp.float32)
    module = loading.load(lowered.compile().as_text())
    found = pieces.of_module(module)
    assert all(sum(each.opcode != "constant" for each in piece.occurrences[0].members) == 1 for piece in found)
    fusion = next(piece for piece in found if piece.occurrences[0].result.opcode == "fusion")
    assert fusion.cut().is_optimized
    assert isolated(module, platform="cpu", pieces=[fusion.name]).verdict in ("match", "rounding")


def test_collectives_run_on_a_few_virtual_devices():
    text = hlo(
        "x = f32[2,8] parameter(0)\n g = f32[64,8] all-gather(x), dimensions={0}, channel_id=1, replica_groups=[2,32]<=[64], use_global_device_ids=true\n"
        "r = f32[64,8] all-reduce(g), channel_id=2, replica_groups=[32,2]<=[64], use_global_device_ids=true, to_apply=add",
        binary("add"),
        header="num_partitions=64",
    )
    cut = [devices.for_one_machine(each.cut()) for each in pieces.of_module(loading.load_unverified(text))]
    assert [(module.replicas, str(module.result_shape), note) for module, note in cut] == [
        (8, "f32[16,8]", "32 devices to 8"),
        (2, "f32[64,8]", ""),
    ]


def test_what_reaches_a_piece_follows_from_the_model():
    module = loading.load(
        hlo(
            "x = f32[4] parameter(0)\n zero = f32[] constant(0)\n zeros = f32[4] broadcast(zero)\n square = f32[4] multiply(x, x)\n"
            "variance = f32[] reduce(square, zero), dimensions={0}, to_apply=add\n keep = pred[4] compare(x, zeros), direction=GT\n"
            "low = f32[] constant(-9)\n lows = f32[4] broadcast(low)\n mask = f32[4] select(keep, zeros, lows)\n"
            "at = s32[4] iota(), iota_dimension=0\n twice = s32[4] add(at, at)\n any = f32[4] subtract(square, mask)\n signed = f32[4] add(x, any)",
            binary("add"),
        )
    )
    ranges = Ranges(module)
    known = {each.name: ranges.of(each) for each in by_id(module.entry).values()}
    assert known["variance"] == known["any"] == Range(0)
    assert (known["mask"].choices, known["twice"], known["signed"]) == ({0, -9}, Range(0, 6), Range())


def test_a_smaller_size_keeps_its_remainder():
    sized = sizing.fitted(loading.load(hlo("x = f32[100000007] parameter(0)\n y = f32[100000007] reverse(x), dimensions={0}")), sizing.Allowance(0.03, 1 << 30), 0)  # fmt: skip
    [size] = sized.module.result_shape.dims
    assert (size % 128, sized.sampling) == (100000007 % 128, None)
    assert 1e5 < size < 1e6


def test_only_the_reference_is_spared_where_the_target_can_run_it_all():
    piece = loading.load(hlo(f"x = f32[1027,1024] parameter(0)\n y = f32[1024,1024] parameter(1)\n r = f32[1027,1024] dot(x, y), {DOT}"))  # fmt: skip
    sized = sizing.fitted(piece, sizing.Allowance(0.08, 1 << 30), 0)
    assert (sized.sampling.after, sized.changes) == (piece, [])
    rows = sized.sampling.results([np.arange(1027.0)[:, None] + np.zeros(1024)])[0][:, 0]
    assert {0, 127, 128, 1023, 1024, 1026} < set(rows)
    assert len(rows) < 600


@pytest.mark.parametrize("program", WORKLOADS[::8], ids=lambda each: each.__name__)
def test_any_piece_can_be_resized_and_its_sample_is_a_part_of_the_whole(program):
    module = loading.load(jax_programs.lowered(program, jnp.float32)[0].as_text())
    for piece in pieces.of_module(module):
        whole = devices.for_one_machine(piece.cut())[0]
        smallest = Dimensions(whole)
        for extent in smallest.extents:
            extent.resize(min(extent.unit, 2))
        # Lowering derives each shape, and checks the declared one.
        Program(smallest.resized())
        part = Dimensions(whole)
        sizes = {extent: extent.unit // 2 for extent in part.extents if not extent.is_mixed}
        for extent, size in sizes.items():
            extent.resize(size)
        sampling = Sampling(whole, part, sizes, 0)
        arguments = Generator(sampling.before).arguments(0)
        [of_whole] = sampling.results(Program(whole).run(sampling.arguments(arguments)))
        [of_part] = Program(sampling.before).run(arguments)
        if whole.find("dot", "convolution", "reduce"):
            jax_programs.jax.tree.map(
                lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-4), of_whole, of_part
            )
        else:
            assert_same(of_whole, of_part)


def test_a_call_is_checked_with_its_callee_and_an_elided_constant_is_not_counted():
    steps = "".join(f"v{at + 1} = f32[40] sine(v{at})\n" for at in range(40))
    text = hlo(
        "c = f32[40] constant({...})\n r = f32[40] call(c), to_apply=long",
        f"long {{ v0 = f32[40] parameter(0)\n{steps} }}",
    )
    report = isolated(text)
    assert (report.checked_instructions, report.total_instructions) == (41, 41)
