"""Special functions, which reach the reference as custom calls."""

from typing import Any

import numpy as np

from xla_runner.interpreter.graph import Tree, Val
from xla_runner.interpreter.lowering import Lowering, Op
from xla_runner.interpreter.ops.custom_calls import target
from xla_runner.literals import shapes
from xla_runner.rounding.behaviour import Accuracy


@target(*(f"{maker}_{function}_ffi" for maker in ("cpu", "cu", "hip") for function in ("lgamma", "digamma")))
def _gamma_function(b: Lowering, op: Op, x: Val) -> Tree:
    from scipy import special

    def log_gamma(values: Any) -> Any:
        # As in C; scipy gives -inf.
        return special.gammaln(np.where(values == -np.inf, -values, values))

    kernel = log_gamma if "lgamma" in op.proto.custom_call_target else special.digamma
    result = b.elementwise(kernel, [b.wide(x)], b.numerics.compute(x.type))
    return shapes.unflatten(op.shape, [b.rounded(x.type, x.dims, result, Accuracy.APPROXIMATE)])
