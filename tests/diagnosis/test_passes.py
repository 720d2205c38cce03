import re
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import binary, command, hlo
from xla_runner.diagnosis import rewrites
from xla_runner.diagnosis.passes import passes
from xla_runner.hlo import loading
from xla_runner.reports.as_json import plain

pytestmark = pytest.mark.usefixtures("here")
GIVEN = "x = f32[8,8] parameter(0) y = f32[8,8] parameter(1) "
DOT = "lhs_contracting_dims={1}, rhs_contracting_dims={0}"


def layers(middle, last="r = f32[8,8] tanh(m)"):
    return hlo(f"{GIVEN} d = f32[8,8] dot(x, y), {DOT} e = f32[8,8] sine(d) {middle} {last}")


ORIGINAL = layers("n = f32[8,8] negate(y) m = f32[8,8] add(e, n)")
RIGHT = layers("m2 = f32[8,8] subtract(e, y)", "r = f32[8,8] tanh(m2)")
WRONG = layers("m3 = f32[8,8] subtract(y, e)", "r = f32[8,8] tanh(m3)")
UNKNOWN = layers('m = f32[8,8] custom-call(e, y), custom_call_target="mystery"')


def dump(original, *steps, stem="module_0001.test", folder="dump"):
    """Each step is a pass's name and the module that it left."""
    Path(folder).mkdir(exist_ok=True)
    Path(folder, f"{stem}.before_optimizations.txt").write_text(original)
    for number, (name, text) in enumerate(steps):
        Path(folder, f"{stem}.{number:04}.pipeline.after_{name}.before_next.txt").write_text(text)
    return Path(folder)


def test_the_first_wrong_pass_is_named_though_a_later_one_undoes_it():
    dump(ORIGINAL, ("same", ORIGINAL), ("good", RIGHT), ("bad", WRONG), ("undo", RIGHT))
    report = plain(passes(Path("dump"), output="change"))
    assert (report["verdict"], report["first_wrong_pass"]) == ("mismatch", "bad")
    assert [each["instruction"] for each in report["walks"][0]["change"]["places"]] == ["m2"]
    for name in ("before", "after"):
        opcodes = [each.opcode for each in loading.load(Path(f"change/{name}.hlo")).instructions()]
        assert sorted(opcodes) == ["parameter", "parameter", "subtract"]
    assert command(*report["walks"][0]["change"]["reproduce"].split()[1:]).returncode == 1


def test_only_what_a_pass_changed_is_evaluated(monkeypatch):
    fused = hlo(
        f"{GIVEN} d = f32[8,8]{{0,1}} dot(x, y), {DOT} c = f32[8,8] copy(d) r = f32[8,8] fusion(c, y), kind=kLoop, calls=f",
        "f { a = f32[8,8] parameter(0) b = f32[8,8] parameter(1) e = f32[8,8] sine(a) m = f32[8,8] subtract(e, b) r = f32[8,8] tanh(m) }",
    )
    lowered, lower = [], rewrites.Program
    monkeypatch.setattr(rewrites, "Program", lambda module: lowered.append(module) or lower(module))
    [walk] = passes(dump(ORIGINAL, ("good", RIGHT), ("back", ORIGINAL), ("again", RIGHT), ("fusion", fused))).walks
    assert (walk.verdict, walk.unchanged, walk.compared_in_part, walk.compared_whole) == ("match", 1, 3, 0)
    assert [sum(len(each.find(opcode)) for each in lowered) for opcode in ("dot", "tanh")] == [1, 0]


@pytest.mark.parametrize("unreadable", [UNKNOWN, "HloModule cut\nENTRY e { x = f32[8"])
def test_a_dump_that_cannot_be_evaluated_never_lets_a_later_pass_take_the_blame(unreadable):
    report = passes(dump(ORIGINAL, ("odd", unreadable), ("innocent", WRONG)))
    assert (report.verdict, report.first_wrong_pass, report.walks[0].suspects) == ("mismatch", "", ["odd", "innocent"])
    report = passes(dump(ORIGINAL, ("odd", unreadable), ("good", RIGHT), ("bad", WRONG), folder="later"))
    assert (report.first_wrong_pass, report.walks[0].unevaluated[0].after_pass) == ("bad", "odd")
    assert passes(dump(ORIGINAL, ("odd", unreadable), ("good", RIGHT), folder="fine")).verdict == "inconclusive"


def test_a_missing_or_filtered_dump_leaves_the_pass_open():
    folder = dump(ORIGINAL, ("good", RIGHT), ("bad", WRONG), ("innocent", WRONG))
    next(folder.glob("*after_bad*")).unlink()
    assert (passes(folder).verdict, passes(folder).first_wrong_pass) == ("mismatch", "")
    folder = dump(ORIGINAL, ("innocent", WRONG), folder="filtered")
    (folder / "module_0001.test.debug_options").write_text('xla_dump_hlo_pass_re: "next"')
    assert (passes(folder).verdict, passes(folder).first_wrong_pass) == ("mismatch", "")


def test_what_is_legal_follows_from_the_original():
    def scaled(steps):
        factor = np.float32(1.1) + steps * np.spacing(np.float32(1.1))
        return hlo(
            f"x = f32[4096] parameter(0) k = f32[] constant({factor:.9g}) b = f32[4096] broadcast(k), dimensions={{}} "
            "e = f32[4096] exponential(x) r = f32[4096] multiply(e, b)"
        )

    drifting = [(f"step{number}", scaled(number)) for number in range(1, 25)]
    assert passes(dump(scaled(0), *drifting)).first_wrong_pass not in ("", "step1")
    assert passes(dump(scaled(23), drifting[-1], folder="last")).verdict in ("match", "rounding")


def loop(update, trips=""):
    state = "(s32[], f32[8])"
    unpack = f"s = {state} parameter(0) i = s32[] get-tuple-element(s), index=0"
    return hlo(
        f"x = f32[8] parameter(0) zero = s32[] constant(0) t = {state} tuple(zero, x) w = {state} while(t), condition=more, body=step{trips}",
        f"more {{ {unpack.replace('s =', 'c =').replace('(s)', '(c)').replace('i =', 'k =')} n = s32[] constant(5) go = pred[] compare(k, n), direction=LT }}",
        f"""step {{ {unpack} v = f32[8] get-tuple-element(s), index=1 one = s32[] constant(1) j = s32[] add(i, one)
          a = f32[8] sine(v) {update} c2 = f32[8] cosine(u) next = {state} tuple(j, c2) }}""",
    )


def test_a_change_inside_a_loop_is_cut_out_of_it():
    report = passes(dump(loop("u = f32[8] add(a, v)"), ("bad", loop("u = f32[8] multiply(a, v)"))))
    assert [each.instruction for each in report.walks[0].change.places] == ["u"]
    assert "while" not in report.walks[0].change.after


@pytest.mark.parametrize(("count", "culprit"), [(5, ""), (4, "annotator")])
def test_a_known_trip_count_is_taken_at_its_word(count, culprit):
    annotated = loop("u = f32[8] add(a, v)", f', backend_config={{"known_trip_count":{{"n":"{count}"}}}}')
    report = passes(dump(loop("u = f32[8] add(a, v)"), ("annotator", annotated)))
    assert (report.first_wrong_pass, report.verdict) == (culprit, "mismatch" if culprit else "match")


@pytest.mark.parametrize(("layout", "culprit"), [("{0,1}", ""), ("{1,0}", "layouts")])
def test_a_bitcast_reads_its_operands_layout(layout, culprit):
    original = hlo("x = f32[2,3] parameter(0) t = f32[3,2] transpose(x), dimensions={1,0}")
    cast = hlo(f"x = f32[2,3] parameter(0) c = f32[2,3]{layout} copy(x) t = f32[3,2] bitcast(c)")
    assert passes(dump(original, ("layouts", cast))).first_wrong_pass == culprit


def test_elided_constants_are_followed_and_never_raise_an_alarm():
    def module(constant, rest):
        return hlo(f"x = f32[64] parameter(0) {constant} {rest}")

    original = module(
        "k = f32[64] constant({...}) n = f32[64] negate(k)",
        "a = f32[64] add(x, n) b = f32[64] abs(a) r = f32[64] sine(b)",
    )
    folded = module("f = f32[64] constant({...})", "a = f32[64] add(x, f) b = f32[64] abs(a) r = f32[64] sine(b)")
    steps = [("rename", original.replace("(k)", "(k2)").replace("k =", "k2 =")), ("folding", folded)]
    [walk] = passes(dump(original, *steps, ("same", folded))).walks
    assert (walk.verdict, [each.after_pass for each in walk.unevaluated]) == ("inconclusive", ["folding"])
    assert (
        passes(dump(original, *steps, ("bad", folded.replace("sine", "cosine")), folder="bad")).first_wrong_pass
        == "bad"
    )


@pytest.mark.parametrize(("reduction", "culprit"), [("add", ""), ("maximum", "spmd-partitioning")])
def test_a_partitioned_dump_is_compared_with_the_whole(reduction, culprit):
    summed = "x = s32[{}] parameter(0), sharding={{devices=[2]<=[2]}} z = s32[] constant(0) s = s32[] reduce(x, z), dimensions={{0}}, to_apply=add"
    whole = hlo(summed.format(8), binary("add", "s32"), header="num_partitions=2")
    across = " r = s32[] all-reduce(s), channel_id=1, replica_groups={{0,1}}, use_global_device_ids=true, to_apply=join"
    parts = hlo(
        summed.format(4) + across, binary("add", "s32"), binary(reduction, "s32", "join"), header="num_partitions=2"
    )
    report = passes(
        dump(
            whole,
            ("spmd-partitioning", parts),
            ("later", parts.replace("constant(0)", "constant(0) dead = s32[] negate(z)")),
        )
    )
    assert (report.first_wrong_pass, report.verdict) == (culprit, "mismatch" if culprit else "match")


def test_every_module_of_a_folder_is_walked():
    dump(ORIGINAL, ("good", RIGHT), stem="module_0001.fine")
    folder = dump(ORIGINAL, ("bad", WRONG), stem="module_0002.broken")
    assert [each.verdict for each in passes(folder).walks] == ["match", "mismatch"]
    assert passes(folder, patterns=["fine"]).verdict == "match"
    assert "no module's name fits" in passes(folder, patterns=["other"]).reason


def test_what_cannot_be_walked_is_an_error():
    assert "--xla_dump_hlo_pass_re" in passes(dump(ORIGINAL)).reason
    folder = dump(ORIGINAL, ("good", RIGHT))
    assert "nothing is compiled" in passes(folder, target="h100").reason
    assert passes(folder, arguments={"nobody": 1}).verdict == "error"
    assert "not an empty folder" in passes(ORIGINAL, keep=folder).reason
    Path("change").mkdir()
    Path("change/after.hlo").write_text("my notes")
    assert "is not replaced" in passes(folder, output="change").reason


def test_a_module_is_compiled_and_its_dump_walked():
    module = hlo(
        "x = f32[99] parameter(0) k = f32[] constant(3) ks = f32[99] broadcast(k), dimensions={} n = f32[99] negate(x) q = f32[99] divide(n, ks)"
    )
    report = passes(module, keep="kept")
    assert (report.verdict in ("match", "rounding"), list(report.walks[0].unevaluated)) == (True, [])
    # Under zero bounds, XLA's legal rewrite of a division as a product counts as a fault.
    strict = passes(Path("kept"), abs_error_bound=0)
    assert strict.first_wrong_pass == "algsimp"
    assert re.search("divide", strict.walks[0].change.before) and "negate" not in strict.walks[0].change.before


def test_a_sort_that_xla_has_made_stable_puts_nan_where_the_original_does():
    pair = "a = f32[] parameter(0) b = f32[] parameter(1) less = pred[] compare(a, b), direction=LT"
    original = hlo(
        "x = f32[10] parameter(0) s = f32[10] sort(x), dimensions={0}, is_stable=true, to_apply=order",
        f"order {{ {pair} }}",
    )
    expanded = hlo(
        """x = f32[10] parameter(0) n = s32[10] iota(), iota_dimension=0
        t = (f32[10], s32[10]) sort(x, n), dimensions={0}, to_apply=order s = f32[10] get-tuple-element(t), index=0""",
        f"""order {{ {pair} i = s32[] parameter(2) j = s32[] parameter(3) more = pred[] compare(b, a), direction=LT
        tie = pred[] compare(less, more), direction=EQ earlier = pred[] compare(i, j), direction=LT
        r = pred[] select(tie, earlier, less) }}""",
    )
    x = np.array([9, -1, 7, -5, -1, np.nan, 0, -9, np.nan, 1], np.float32)
    assert passes(dump(original, ("stable-sort-expander", expanded)), inputs=[[x]]).verdict == "match"
