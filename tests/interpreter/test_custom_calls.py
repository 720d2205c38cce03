import numpy as np
import pytest

import xla_runner
from tests.helpers import array, assert_same, command, evaluate, hlo, reports

SCALE = hlo(
    'x = f32[2] parameter(0)\n y = f32[2] custom-call(x), custom_call_target="{}", backend_config={{by = 3 : i32}}'
)


def calling(target):
    return SCALE.replace('"{}"', f'"{target}"').replace("{{by = 3 : i32}}", "{by = 3 : i32}")


def test_an_unknown_target_is_named_with_the_way_to_register_it():
    report = xla_runner.check(calling("mystery"), platform="interpreter")
    assert report.verdict == "error"
    assert "'mystery'" in report.reason and "register_custom_call" in report.reason and "--plugin" in report.reason


def test_a_registered_function_gets_attributes_and_its_result_is_checked():
    xla_runner.register_custom_call("scale")(lambda call, x: x * call.attributes["by"])
    assert_same(evaluate(calling("scale"), array([1, 2], "f32")), array([3, 6], "f32"))
    xla_runner.register_custom_call("widen")(lambda call, x: x.astype(np.float64))
    with pytest.raises(xla_runner.RunnerError, match=r"returned f64\[2\], not f32\[2\]"):
        evaluate(calling("widen"), array([1, 2], "f32"))


@pytest.mark.parametrize("name", ["mine", "mine.py"])
def test_a_plugin_registers_from_the_command_line(tmp_path, name):
    (tmp_path / "mine.py").write_text(
        "import numpy, xla_runner\nxla_runner.register_custom_call('mine')(lambda call, x: numpy.flip(x))\n"
    )
    (tmp_path / "m.hlo").write_text(calling("mine"))
    finished = command("run", "m.hlo", "--platform=interpreter", "--plugin", name, "--json", cwd=tmp_path)
    assert reports(finished)[0]["verdict"] == "match"


@pytest.mark.parametrize("target", ["Sharding", "annotate_device_placement", "MoveToHost", "LayoutConstraint"])
def test_annotations_change_nothing(target):
    assert_same(evaluate(calling(target), array([1, 2], "f32")), array([1, 2], "f32"))


def test_markers_hand_on_their_operands_and_a_cudnn_fusion_is_its_computation():
    module = hlo(
        """x = f32[2] parameter(0)
        before = (f32[2]) custom-call(x), custom_call_target="__xla_internal_call_marker_before"
        inside = f32[2] get-tuple-element(before), index=0
        fused = f32[2] custom-call(inside), custom_call_target="__cudnn$fusion", called_computations={twice}
        after = f32[2] custom-call(fused), custom_call_target="__xla_internal_call_marker_after"
        """,
        "twice { a = f32[2] parameter(0) b = f32[2] add(a, a) }",
    )
    assert_same(evaluate(module, array([1, 2], "f32")), array([2, 4], "f32"))


def test_top_k_prefers_the_earlier_of_equal_elements():
    module = hlo('x = f32[4] parameter(0)\n y = (f32[2], s32[2]) custom-call(x), custom_call_target="TopK"')
    assert_same(evaluate(module, array([1, 5, 2, 5], "f32")), (array([5, 5], "f32"), array([1, 3], "s32")))
