"""The smallest piece of the user's StableHLO that fails, for a fault that no HLO of it has."""

import re
from contextlib import suppress
from itertools import product

from xla_runner.diagnosis.failures import Failure
from xla_runner.errors import RunnerError
from xla_runner.hlo import loading
from xla_runner.hlo.module import Module
from xla_runner.literals import shapes
from xla_runner.platforms.base import Arguments
from xla_runner.verdicts.verdict import Verdict
from xla_runner.worker import client

_MOST_EXPOSED_BYTES = 1 << 28
_MOST_SUSPECTS = 8
# How many ops back a piece reaches. A fold may look through several.
_DEPTHS = (0, 1, 2, 4)
# How MLIR locates an op in the text that it read.
_IN_THE_TEXT = b'loc("-":'


def smallest(failure: Failure) -> tuple[Module, Arguments] | None:
    """Every value becomes a result, and the first ones that are wrong are tried alone, on their real operands."""
    module = failure.module
    if failure.kind != "mismatch" or not module.stablehlo or module.devices > 1:
        return None
    source = _located(module.stablehlo, module.name)
    with suppress(RunnerError):
        exposed = loading.load(bytes(client.call("mlir", "cutting the StableHLO", action="exposed", source=source)))
        if sum(leaf.nbytes for leaf in shapes.leaves(exposed.result_shape)) > _MOST_EXPOSED_BYTES:
            return None
        outcome = failure.outcome(exposed, failure.arguments)
        assert outcome.expected
        values = [*failure.arguments[0], *shapes.leaves(outcome.expected[0])]
        suspects = [next(iter(each.index), 0) for each in outcome.outputs if not Verdict(each.verdict).agrees]
        for result, depth in product(suspects[:_MOST_SUSPECTS], _DEPTHS):
            found = client.call(
                "mlir", "cutting the StableHLO", action="piece", source=source, result=result, depth=depth
            )
            piece, arguments = loading.load(bytes(found["source"])), [[values[at] for at in found["inputs"]]]
            if failure.persists(piece, arguments):
                return piece, arguments
    return None


def _located(source: bytes, name: str) -> bytes:
    """A piece is another text, so its ops must name the user's file."""
    escaped = re.sub(rb"[^\w./-]", lambda found: b"\\%02X" % found[0][0], name.encode(errors="replace"))
    return source.replace(_IN_THE_TEXT, b'loc("' + escaped + b'":')
