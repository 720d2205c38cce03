from pathlib import Path

import pytest

from tests.helpers import ADD, FUSED, array, command, hlo, unary, write_files, write_record
from xla_runner.hlo import loading, saving
from xla_runner.literals.formats import LiteralFile
from xla_runner.literals.records import Iteration, Literal

pytestmark = pytest.mark.usefixtures("here")
CLOSE = "** Results on Host and Interpreter are close enough. **"
DOUBLE = hlo("x = f32[2,2] parameter(0)\n y = f32[2,2] add(x, x)")


def tool(*words):
    return command("--platform=Host", *words, program="run_hlo_module")


@pytest.mark.parametrize("form", ["hlo", "stablehlo", "mhlo", "aliased"])
def test_modules_pass_in_upstreams_words(form):
    mlir = saving.stablehlo_text(loading.load(ADD))
    aliased = ADD.replace("HloModule test", "HloModule test, input_output_alias={ {}: (0, {}, must-alias) }")
    Path("m").write_text(
        {"hlo": ADD, "stablehlo": mlir, "mhlo": mlir.replace("stablehlo.", "mhlo."), "aliased": aliased}[form]
    )
    finished = tool("m", f"--input_format={form.replace('aliased', 'txt')}")
    assert (finished.returncode, finished.stdout, finished.stderr) == (
        0,
        "\n ** Running m** \n",
        f"\n{CLOSE}\n0/1 runs failed.\n",
    )


def test_input_literals_are_printed_and_a_skipped_reference_is_not_close_enough():
    write_files(
        m_hlo=DOUBLE,
        in_pbtxt="arguments { shape { element_type: F32 dimensions: [2, 2] layout { minor_to_major: [1, 0] } } f32s: [0.1, 0.2, 0.3, 0.4] }",
    )
    finished = tool("m.hlo", "--print_literals=true", "--reference_platform=", "--input_literals_file=in.pbtxt")
    assert finished.returncode == 0 and "close enough" not in finished.stderr
    assert "{ 0.1, 0.2 }," in finished.stdout and "{ 0.2, 0.4 }," in finished.stdout


def test_recording_keeps_a_snapshots_arguments():
    ones = array([[1, 1], [1, 1]], "f32")
    Path("s.pb").write_bytes(
        saving.contents(loading.load(DOUBLE), Path("s.pb"), "snapshot", Iteration([Literal.of(ones)]))
    )
    finished = tool("s.pb", "--print_literals", "--output_literals_file=out.pb")
    assert "** Result with test runner HloRunner **\nf32[2,2] {\n  { 2, 2 },\n  { 2, 2 }\n}" in finished.stdout
    assert (LiteralFile(Path("out.pb"))[0].arguments[0].value == 1).all()


def test_debug_options_are_dumped_and_read_back_under_the_command_line():
    write_files(m_hlo=hlo("x = s32[12] constant({1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12})"))
    tool("m.hlo", "--xla_dump_to=one", "--xla_dump_large_constants=true", "--xla_gpu_dot_merger_threshold_mb=1234")
    [first] = Path("one").glob("module*debug_options")
    assert "threshold_mb: 1234" in first.read_text()
    tool("m.hlo", "--xla_dump_to=two", f"--debug_options_file={first}", "--xla_gpu_dot_merger_threshold_mb=3253")
    [second], [dump] = (Path("two").glob(each) for each in ("module*debug_options", "*cpu_after_optimizations.txt"))
    assert "threshold_mb: 3253" in second.read_text() and "10, 11, 12}" in dump.read_text()
    tool("m.hlo", "--xla_dump_to=three", "--xla_dump_hlo_as_html")
    assert "</html>" in next(Path("three").glob("module*.html")).read_text()


def test_failures_exit_with_255_and_bad_flags_with_1(faulty):
    write_files(wrong_hlo=FUSED, unknown_hlo=hlo('x = f32[] custom-call(), custom_call_target="nothing"'))
    finished = tool("wrong.hlo", f"--platform={faulty}", "--iterations=2")
    assert finished.returncode == 255
    assert all(
        each in finished.stderr
        for each in ("=== Iteration 2", "Mismatch count 4 (100.0000%) in shape f32[4]", "2/2 runs failed.")
    )
    finished = tool("unknown.hlo")
    assert (finished.returncode, "Failed to execute on HloRunner" in finished.stderr) == (255, True)
    assert [tool("wrong.hlo", flag).returncode for flag in ("--iterations=x", "--print_literals=maybe", "--help")] == [
        1
    ] * 3


def test_generated_data_flags():
    write_files(m_hlo=unary("negate", "500"))
    write_record("one.pb", ([array([7] * 500, "f32")],))
    tool(
        "m.hlo",
        "--random_init_input_literals=false",
        "--input_literals_file=one.pb",
        "--iterations=2",
        "--output_literals_file=zero.pb",
    )
    assert [each.arguments[0].value.max() for each in LiteralFile(Path("zero.pb"))] == [7, 0]
    tool("m.hlo", "--use_large_float_range", "--output_literals_file=wide.pb")
    magnitudes = abs(LiteralFile(Path("wide.pb"))[0].arguments[0].value)
    assert magnitudes.min() < 1e-30 and 1e30 < magnitudes.max() < float("inf")


def test_isolated_instructions_and_skipped_passes(faulty):
    write_files(
        m_hlo=FUSED.replace("subtract(product, x)", "subtract(product, x)\n again = f32[4] multiply(rest, x)"),
        add_hlo=ADD,
    )
    finished = tool("m.hlo", "--isolate_instructions", f"--platform={faulty}")
    assert finished.returncode == 0
    assert [line.split() for line in finished.stdout.splitlines()[-2:]] == [["product", "OK"], ["rest", "OK"]]
    assert tool("add.hlo", "--run_test_hlo_passes=false").returncode == 0
