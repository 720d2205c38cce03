"""A converter with a fault on purpose, so that no test needs a bug of XLA's."""

from pathlib import Path

import pytest

import xla_runner
from tests.helpers import hlo
from xla_runner.hlo import round_trip

pytestmark = pytest.mark.usefixtures("here")
PROGRAM = """func.func @main(%x: tensor<8xf32>, %y: tensor<8xf32>) -> tensor<8xf32> {
  %a = stablehlo.sine %x : tensor<8xf32>
  %b = func.call @inner(%a, %y) : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  %c = chlo.erf %b : tensor<8xf32> -> tensor<8xf32>
  return %c : tensor<8xf32>
}
func.func private @inner(%x: tensor<8xf32>, %y: tensor<8xf32>) -> tensor<8xf32> {
  %a = stablehlo.multiply %x, %y : tensor<8xf32>
  %b = stablehlo.minimum %a, %y : tensor<8xf32>
  return %b : tensor<8xf32>
}
"""


@pytest.fixture
def converting(monkeypatch):
    """From then on, a minimum reaches XLA as a maximum: in the user's StableHLO, or else in HLO."""

    def break_it(of_hlo):
        honest = round_trip.program

        def program(module, *rest, **more):
            given = honest(module, *rest, **more)
            if given["is_hlo"] == of_hlo:
                given["code"] = given["code"].replace(b"minimum", b"maximum")
            return given

        monkeypatch.setattr(round_trip, "program", program)

    return break_it


def test_a_wrong_conversion_is_blamed_on_the_users_line_and_reduced_as_stablehlo(converting):
    Path("m.mlir").write_text(PROGRAM)
    converting(of_hlo=False)
    blame = xla_runner.blame("m.mlir")
    assert (blame.fault_in, blame.passes) == ("conversion", [])
    assert [(each.opcode, each.source) for each in blame.places] == [("minimum", "m.mlir:9")]
    assert xla_runner.reduce("m.mlir", "out").instructions_after == 3
    assert xla_runner.check("out/module.mlir", inputs="out/module.pb").verdict == "mismatch"
    [walk] = xla_runner.passes("m.mlir").walks
    assert (walk.first_wrong_pass, [each.source for each in walk.change.places]) == (
        blame.first_wrong_pass,
        ["m.mlir:9"],
    )


def test_a_wrong_trip_is_not_blamed_on_the_compiler(converting):
    converting(of_hlo=True)
    blame = xla_runner.blame(
        hlo("x = f32[8] parameter(0) s = f32[8] sine(x) least = f32[8] minimum(s, x) n = f32[8] negate(least)")
    )
    assert (blame.fault_in, blame.instructions, blame.passes) == ("trip", ["least"], [])
    assert "XLA's compiler is not" in blame.explanation
