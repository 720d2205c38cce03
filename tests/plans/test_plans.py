import json
import shutil
import subprocess
from pathlib import Path

import pytest

import xla_runner
from tests.helpers import ENDLESS, command, hlo, reports, write_files
from xla_runner.plans import rendering
from xla_runner.plans.plan import walk

both = pytest.mark.parametrize("platform", ["cpu", "interpreter"])
LAYER = hlo(
    """x = f32[8,20] parameter(0) w = f32[20,30] parameter(1)
    y = f32[8,30] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}, metadata={source_file="a\\"b.py" source_line=3}
    z = f32[8,30] tanh(y)"""
)


@both
def test_a_plan_has_memory_nodes_and_edges(platform):
    plan = xla_runner.compile(LAYER, platform).plan(profile=True)
    saved = json.loads(plan.to_json())
    assert (saved["schema_version"], saved["model"]["batch_size"], saved["model"]["flops"]) == (
        1,
        8,
        2 * 8 * 20 * 30 + 240,
    )
    assert (saved["model"]["memory"]["argument_bytes"], saved["model"]["memory_per_batch_element"]["output_bytes"]) == (
        3040,
        120,
    )
    assert saved["model"]["run_seconds"] > 0 and "\n" not in plan.to_json(-1)
    order = [node["id"] for node in saved["nodes"]]
    assert saved["edges"] and all(order.index(edge["from"]) < order.index(edge["to"]) for edge in saved["edges"])
    assert {"shape": [20, 30], "dtype": "f32"}.items() <= next(
        each for edge in saved["edges"] for each in edge["tensors"] if 20 in each["shape"][:1]
    ).items()
    assert any(node.source == 'a"b.py:3' for node in plan.nodes)
    assert all(node.seconds > 0 for node in plan.nodes if node.flops) == (platform == "interpreter")


@both
def test_loops_nest(platform):
    plan = xla_runner.compile(ENDLESS, platform).plan()
    assert any(node.kind == "while" and node.graphs for _, node in walk(plan.nodes))
    assert any(depth and node.flops for depth, node in walk(plan.nodes))


@both
def test_quantisation_is_read_from_the_module(platform):
    module = hlo(
        """q = s8[4,2] parameter(0) f = f32[4,2] convert(q)
        three = f32[] constant(3) offset = f32[4,2] broadcast(three), dimensions={} centred = f32[4,2] subtract(f, offset)
        per = f32[2] constant({0.5, 0.25}) scale = f32[4,2] broadcast(per), dimensions={1} real = f32[4,2] multiply(centred, scale)"""
    )
    [quant] = {
        str(each.quant): each.quant
        for edge in xla_runner.compile(module, platform).plan().edges
        for each in edge.tensors
        if each.HasField("quant")
    }.values()
    assert (quant.scale, quant.zero_point, quant.axis) == ([0.5, 0.25], [3], 1)


def test_a_diff_notices_a_lost_fusion_and_a_budget_holds(here):
    chain = hlo("x = f32[999] parameter(0) a = f32[999] sine(x) b = f32[999] negate(a) c = f32[999] add(b, x)")
    write_files(m_hlo=chain, renamed_hlo=chain.replace("HloModule test", "HloModule other"))
    Path("saved.json").write_text(command("plan", "m.hlo", "--json").stdout)
    assert command("plan", "saved.json", "--diff", "renamed.hlo").returncode == 0
    finished = command("plan", "saved.json", "--diff", "m.hlo", "--xla-flag=xla_disable_hlo_passes=fusion", "--json")
    assert (finished.returncode, reports(finished)[0]["changed"]["nodes"]) == (1, {"before": 1, "after": 3})
    assert [command("plan", "saved.json", f"--max-peak-bytes={limit}").returncode for limit in (100, 10**6)] == [1, 0]


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
@both
def test_graphviz_draws_it(platform):
    for module in (LAYER, ENDLESS):
        drawing = rendering.to_dot(xla_runner.compile(module, platform).plan())
        assert (
            "<svg" in subprocess.run(["dot", "-Tsvg"], input=drawing, capture_output=True, text=True, check=True).stdout
        )


def test_the_interpreters_peak_counts_an_argument_that_is_returned():
    plan = xla_runner.compile(hlo("x = f32[1000] parameter(0) t = (f32[1000]) tuple(x)"), "interpreter").plan()
    assert json.loads(plan.to_json())["model"]["memory"]["peak_bytes"] == 8000
