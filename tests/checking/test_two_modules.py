"""A module checked against another, answers made elsewhere, and kernels that only the target can run."""

import sys

import numpy as np
import pytest

import xla_runner
from xla_runner.checking import stored
from xla_runner.literals import formats
from xla_runner.literals.formats import LiteralFile
from xla_runner.literals.records import Iteration, Literal

DOT = "lhs_contracting_dims={1}, rhs_contracting_dims={0}"
SUM = "sum {\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT s = f32[] add(a, b)\n}\n"


def module(*lines, header="", name="e"):
    return f"HloModule m{header}\n{SUM}ENTRY {name} {{\n" + "\n".join(lines) + "\n}\n"


def verdict(after, before, **options):
    report = xla_runner.check(after, reference_module=before, platform="interpreter", **options)
    return report.reason if report.verdict == "error" else report.verdict


MATRICES = [f"{name} = f32[64,64] parameter({at})" for at, name in enumerate("abc")]
DISTRIBUTED = module(
    *MATRICES, f"x = f32[64,64] dot(a, b), {DOT}", f"y = f32[64,64] dot(a, c), {DOT}", "ROOT r = f32[64,64] add(x, y)"
)


def test_what_is_legal_follows_from_the_reference_module():
    added = "s = f32[64,64] add(b, c)"
    factored = module(*MATRICES, added, f"ROOT r = f32[64,64] dot(a, s), {DOT}")
    coarse = module(*MATRICES, added, "h = f16[64,64] convert(s)", "w = f32[64,64] convert(h)", f"ROOT r = f32[64,64] dot(a, w), {DOT}")  # fmt: skip
    assert verdict(factored, DISTRIBUTED) == "rounding"
    assert verdict(coarse, DISTRIBUTED) == "mismatch"
    assert verdict(factored, coarse) == "rounding"


def test_layouts_and_tuples_may_differ_but_arrays_may_not():
    before = module("a = f32[2,3] parameter(0)", "b = f32[2,3] parameter(1)", "ROOT r = f32[2,3] subtract(a, b)")
    tupled = module(
        "p = (f32[2,3]{0,1}, f32[2,3]) parameter(0)",
        *(f"{name} = f32[2,3] get-tuple-element(p), index={at}" for at, name in enumerate("ab")),
        "d = f32[2,3]{0,1} subtract(a, b)",
        "ROOT r = (f32[2,3]{0,1}) tuple(d)",
    )
    assert verdict(tupled, before) == verdict(before, tupled) == "match"
    assert verdict(tupled.replace("(a, b)\nROOT", "(b, a)\nROOT"), before) == "mismatch"
    assert "its parameter 0 is f32[3,2], but the reference module's is f32[2,3]" in verdict(before.replace("2,3", "3,2"), before)  # fmt: skip
    assert "it has 1 parameters, but the reference module has 2" in verdict(module("ROOT a = f32[2,3] parameter(0)"), before)  # fmt: skip


@pytest.mark.parametrize("sharding", ["", ", sharding={devices=[2,1]<=[2]}"])
def test_a_partitioned_module_is_compared_with_the_whole(sharding):
    header, reduced = ", num_partitions=2", "t = f32[3] reduce(a, z), dimensions={0}, to_apply=sum"
    before = module(
        f"a = f32[8,3] parameter(0){sharding}", "z = f32[] constant(0)", reduced, "n = f32[8,3] negate(a)",
        "ROOT r = (f32[3], f32[8,3]) tuple(t, n)", header=header * bool(sharding),
    )  # fmt: skip
    after = module(
        f"a = f32[4,3] parameter(0){sharding}", "z = f32[] constant(0)", reduced, "n = f32[4,3] negate(a)",
        "all = f32[3] all-reduce(t), channel_id=1, replica_groups={{0,1}}, use_global_device_ids=true, to_apply=sum",
        "ROOT r = (f32[3], f32[4,3]) tuple(all, n)", header=header, name="e_spmd",
    )  # fmt: skip
    assert verdict(after, before) in ("match", "rounding")
    assert verdict(after.replace("tuple(all", "tuple(t"), before) == "mismatch"


PRODUCT = module(*MATRICES[:2], f"ROOT r = f32[64,64] dot(a, b), {DOT}")


def product_in_tf32(path, scale=1.0, **origin):
    factors = np.random.default_rng(0).normal(size=(2, 64, 64)).astype(np.float32)
    cut = ((factors.view(np.uint32) + (1 << 12)) >> 13 << 13).view(np.float32)
    result, exact = np.float32(scale) * (cut[0] @ cut[1]), factors[0] @ factors[1]
    with formats.recording(path) as keep:
        keep(Iteration(list(map(Literal.of, factors)), Literal.of(result), **origin))
    np.save(path.with_name("exact.npy"), exact)
    return path


@pytest.mark.parametrize("suffix", [".pb", ".pbtxt", ".json", ".npz"])
def test_a_record_says_where_it_was_made(tmp_path, suffix):
    record = product_in_tf32(tmp_path / f"r{suffix}", recorded_on="gpu")
    assert LiteralFile(record)[0].recorded_on == "gpu"
    assert xla_runner.replay(PRODUCT, record, platform="interpreter").verdict == "rounding"
    assert xla_runner.replay(PRODUCT, record, platform="interpreter", recorded_on="cpu").verdict == "mismatch"
    if suffix == ".pbtxt":
        assert '  # recorded_on: "gpu"\n' in record.read_text()


def test_an_origin_excuses_only_its_own_precision(tmp_path):
    def verdicts(record, **origin):
        [compared] = stored.compare(record, tmp_path / "exact.npy", **origin)
        return xla_runner.replay(PRODUCT, record, platform="interpreter", **origin).verdict, compared.verdict

    record = product_in_tf32(tmp_path / "r.pb")
    assert verdicts(record) == ("mismatch", "mismatch")
    assert verdicts(record, recorded_on="gpu") == ("rounding", "rounding")
    assert verdicts(product_in_tf32(record, scale=1.02), recorded_on="gpu") == ("mismatch", "mismatch")
    with pytest.raises(xla_runner.RunnerError, match="choose from"):
        verdicts(record, recorded_on="h100")


# A back end that knows one kernel more than the reference, and may be wrong about `negate`.
BACK_END = """
import sys
import numpy as np
import xla_runner
from xla_runner.cli import main
from xla_runner.interpreter.ops.custom_calls import register_custom_call
register_custom_call("mystery")(lambda call, x: np.roll(x, 1) * np.float32(3))
path = next(word for word in sys.argv if word.startswith("--module=")).partition("=")[2]
if sys.argv.pop(1) == "faulty":
    text = open(path).read().replace(" negate(", " abs(")
    open(path, "w").write(text)
sys.argv[1:1] = ["exec", "--platform=interpreter"]
main.main()
"""
AROUND_A_KERNEL = module(
    "a = f32[16] parameter(0)",
    "n = f32[16] add(a, a)",
    'k = f32[16] custom-call(n), custom_call_target="mystery"',
    "after = f32[16] negate(k)",
    "moved = f32[4,4] reshape(k)",
    "ROOT r = (f32[16], f32[4,4]) tuple(after, moved)",
)


def test_the_reference_takes_an_opaque_kernels_result_from_the_target(tmp_path):
    (script := tmp_path / "back_end.py").write_text(BACK_END)
    honest, faulty = (
        # Each sample of a mismatch would start the back end again.
        xla_runner.check(AROUND_A_KERNEL, platform=f"exec:{sys.executable} {script} {kind}", abs_error_bound=0)
        for kind in ("honest", "faulty")
    )
    assert [each.verdict for each in honest.outputs] == ["match", "inconclusive"]
    assert "k (mystery)" in honest.outputs[1].reason
    assert any("k (mystery)" in note for note in honest.notes)
    assert faulty.outputs[0].verdict == "mismatch"
    assert "'mystery'" in xla_runner.check(AROUND_A_KERNEL, platform="interpreter").reason
