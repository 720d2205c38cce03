"""The `check` ops of StableHLO's own tests."""

import pytest

import xla_runner
from tests.hlo.mlir import typed


def a_test(check):
    return typed(
        "func.func @inner() {\n%x = stablehlo.constant dense<[1.0, 2.0]> : f32[2]\n%y = stablehlo.exponential %x : f32[2]\n"
        f"%e = stablehlo.constant dense<[2.7182817, 7.389056]> : f32[2]\n{check}\nreturn }}\n"
        "func.func @main() {\ncall @inner() : () -> ()\nreturn }"
    )


@pytest.mark.parametrize("reference", ["interpreter", "none"])
@pytest.mark.parametrize(
    ("check", "holds"),
    [
        ("check.expect_almost_eq_const %y, dense<[2.7183,\n 7.3891]> : f32[2]", True),
        ("check.expect_almost_eq_const %y, dense<[2.7183, 7.39]> : f32[2]", False),
        ("check.expect_almost_eq_const %y, dense<[2.7, 7.39]> : f32[2] {tolerance = 0.1 : f64}", True),
        ("check.expect_eq_const %y, dense<[2.7183, 7.3891]> : f32[2]", False),
        ("check.expect_close %y, %e, max_ulp_difference = 3 : f32[2], f32[2]", True),
        ('"check.expect_almost_eq_const"(%y) <{value = dense<2.7183> : f32[2]}> : (f32[2]) -> ()', False),
        ("check.expect_eq %y, %x : f32[2]", False),
        ("%n = stablehlo.negate %e : f32[2]\ncheck.expect_almost_eq %y, %n, tolerance = 0.5 : f32[2]", False),
        ("stablehlo.custom_call @check.expect_close(%y, %e) {has_side_effect = true} : (f32[2], f32[2]) -> ()", True),
        ("%p = stablehlo.custom_call @check.eq(%x, %y) : (f32[2], f32[2]) -> i1[]", False),
    ],
)
def test_a_tests_checks_are_the_expected_answer(check, holds, reference):
    report = xla_runner.check(a_test(check), reference_platform=reference)
    assert report.verdict in (("match", "rounding") if holds else ("mismatch",)), report.reason
