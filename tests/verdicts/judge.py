"""Judging a result that a test makes up, as if a back end had given it."""

from functools import cached_property

import numpy as np

import xla_runner
from xla_runner.checking.options import Options
from xla_runner.checking.trial import Trial
from xla_runner.hlo import loading
from xla_runner.inputs.generator import Generator
from xla_runner.interpreter.numerics import Numerics
from xla_runner.interpreter.program import Program
from xla_runner.platforms.interpreter import InterpreterExecutable
from xla_runner.rounding.precision import Hardware

PASSES = ("match", "rounding")


class Judge:
    def __init__(self, text, *arguments, hardware=Hardware.CPU):
        self.module = loading.load(text)
        self.arguments = [list(arguments)] if arguments else Generator(self.module).arguments(0)
        self._trial = Trial(self.module, Options(platform="interpreter"))
        self._trial.target = type("OnHardware", (InterpreterExecutable,), {"hardware": hardware})(
            self.module, Options().settings
        )
        self._expected = self._trial.reference.start(self.arguments)()
        self.reference = self._expected[0]

    @cached_property
    def exact(self):
        return Program(self.module, Numerics("f64")).run(self.arguments)[0]

    def on_xla(self, text=None, **flags):
        """What XLA:CPU gives for this module, or for another on the same arguments."""
        return xla_runner.compile(text or self.module, xla_flags=flags).run(*self.arguments[0])

    def outputs(self, result):
        return self._trial.judged(self.arguments, [result], self._expected, measures=True).outputs

    def verdict(self, result):
        return self._trial.judged(self.arguments, [result], self._expected).verdict

    def passes(self, result):
        return self.verdict(result) in PASSES

    def reason(self, result):
        """That of the first output that mismatches."""
        return next(each.reason for each in self.outputs(result) if each.verdict == "mismatch")


def changed(array, change):
    """`change` of the values in f64, rounded to their type again."""
    return np.asarray(change(array.astype(np.float64))).astype(array.dtype)


def with_element(array, index, value):
    result = array.copy()
    result[index] = value
    return result


def rms(values):
    return float(np.sqrt(np.mean(np.square(np.asarray(values, np.float64)))))
