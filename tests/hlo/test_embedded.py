"""Modules inside other text, and HLO as newer releases write it."""

import pytest

import xla_runner
from tests.helpers import array, assert_same, evaluate
from xla_runner.errors import InputError
from xla_runner.hlo import finding, loading

BODY = " x = f32[2] parameter(0) // the input\n ROOT y = f32[2] OP(x, x)\n}\n"
HLO = "HloModule m\nENTRY main {\n" + BODY
MLIR = "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {\n  %y = stablehlo.OP %x, %x : tensor<2xf32>\n  return %y : tensor<2xf32>\n}\n"
WRAPPERS = {
    "fence": "It is wrong:\n\n```hlo\n" + HLO + "```\nI ran\n```sh\nrun_hlo_module m.hlo\n```\n",
    "fence of MLIR": "# Report\n~~~\n" + MLIR + "~~~\n",
    "raw string": 'TEST(A, B) {\n  const char* text = R"hlo(\n'
    + HLO
    + ')hlo";\n  Match(R"(\n; CHECK: ENTRY\n)");\n}\n',
    "Python string": '#!/usr/bin/env python\nmodule = """\\\n' + HLO + '"""\n',
    "PyTorch": "[Sync]\nHashes: (1)\n\n## BEGIN_GRAPH\n" + HLO + "\nGraph Hash: 5d\n\n## END_GRAPH\n\n",
    "IR dump": "warning: so on\n// -----// IR Dump After CSE (cse) //----- //\n" + MLIR + "\nremark: so forth\n",
    "one after another": HLO,
    "CR": HLO.replace("\n", "\r"),
}


@pytest.mark.parametrize("wrapper", WRAPPERS.values(), ids=WRAPPERS)
def test_each_module_in_a_text_is_found(tmp_path, wrapper):
    (path := tmp_path / "text").write_bytes((wrapper.replace("OP", "add") + wrapper.replace("OP", "multiply")).encode())
    x = array([1, 3], "f32")
    assert_same(tuple(evaluate(each, x) for each in finding.expand([path])), (x + x, x * x))


def test_a_computation_alone_is_a_module():
    x = array([1, 3], "f32")
    assert_same(evaluate("%fused.3 (x: f32[2]) -> f32[2]{0} {\n" + BODY.replace("OP", "add"), x), x + x)
    with pytest.raises(InputError, match="line 3, "):
        loading.load("%fused.3 (x: f32[2]) -> f32[2] {\n" + BODY)


def test_errors_have_the_line_in_the_file_and_name_their_cause():
    with pytest.raises(InputError, match=r"line 7, .*pip install 'jaxlib>"):
        loading.load(WRAPPERS["fence"].replace("OP(x, x)", "add(x, x), from_the_future=true"))
    with pytest.raises(InputError, match="XLA_SAVE_TENSORS_FMT=hlo"):
        loading.load("## BEGIN_GRAPH\nIR {\n  %0 = f32[] xla::device_data()\n}\n## END_GRAPH\n")


def test_elements_of_tuples_may_be_written_with_a_hash():
    text = """HloModule m
    first {
      %p = (f32[], f32[]) parameter(0)
      ROOT %r = f32[] subtract(%p#0, %p#1), metadata={op_name="p#7"}
    }
    ENTRY e {
      %p = ((f32[], f32[]), f32[]) parameter(0)
      %d = f32[] call((f32[], f32[]) %p#0), to_apply=first
      ROOT %r = (f32[], f32[], f32[]) tuple(%d,
        /*index=1*/p#0#1, %p#1)
    }"""
    five, three, seven = (array(each, "f32") for each in (5, 3, 7))
    assert_same(evaluate(text, ((five, three), seven)), (array(2, "f32"), three, seven))
    assert "line 8," in xla_runner.check(text.replace("%p#0)", "%q#0)")).reason
