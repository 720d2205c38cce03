import pytest
from hypothesis import given, note
from hypothesis import strategies as st

import xla_runner
from tests.helpers import assert_same
from tests.interpreter import random_modules
from xla_runner.checking.options import Options
from xla_runner.checking.trial import Trial
from xla_runner.hlo import loading
from xla_runner.inputs.generator import Generator
from xla_runner.literals import shapes
from xla_runner.reports.as_json import to_json

seeds = st.integers(0, 1000)


def by_name(families):
    return pytest.mark.parametrize("family", families, ids=lambda family: family.__name__)


@by_name(random_modules.FAMILIES)
@given(data=st.data(), seed=seeds)
def test_the_reference_agrees_with_xla(family, data, seed):
    note(text := data.draw(family())(False))
    module = loading.load(text)
    # Edge cases bring indices out of range and extreme integers.
    edge_cases = family is not random_modules.argmax and family is not random_modules.select_and_scatter
    report = xla_runner.check(module, seed=seed, iterations=3, edge_cases=edge_cases)
    compared_nothing = report.verdict == "inconclusive" and all(
        each.elements == each.nonfinite for each in report.outputs
    )
    assert report.verdict in ("match", "rounding") or compared_nothing, to_json(report)


@by_name(random_modules.WITH_FAST_PATHS)
@given(data=st.data(), seed=seeds)
def test_each_fast_path_agrees_with_the_general_path(family, data, seed):
    make = data.draw(family())
    fast, general = (xla_runner.compile(make(opaque), "interpreter") for opaque in (False, True))
    arguments = Generator(fast.module, seed, edge_cases=family is not random_modules.argmax).arguments(0)
    actual, expected = general.run(*arguments[0]), fast.run(*arguments[0])
    rounds = any(f"[] {opcode}(" in make(False) for opcode in ("add", "multiply"))
    if rounds and shapes.leaves(fast.module.result_shape)[0].type.is_inexact:
        with Trial(fast.module, Options(platform="interpreter")) as trial:
            assert trial.judged(arguments, [actual], [expected]).verdict in ("match", "rounding"), make(False)
    else:
        assert_same(actual, expected)
