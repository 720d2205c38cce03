"""How far out a statistic must lie, given the chance of a false alarm that it may spend."""

import math
from functools import lru_cache

# For a whole check, whatever its size. Iterations, outputs, statistics and elements each get a share.
FALSE_ALARMS = 1e-4


@lru_cache(maxsize=1024)
def normal(chance: float) -> float:
    """The deviations that a normal number passes, either way, with this chance."""
    low, high = 0.0, 38.0
    while high - low > 1e-3:
        middle = (low + high) / 2
        low, high = (middle, high) if math.erfc(middle / math.sqrt(2)) > chance else (low, middle)
    return high


def student(chance: float, count: int) -> float:
    """Likewise, where the deviation is known only from `count` draws. It is Wallace's upper bound (1959)."""
    if count < 1:
        return math.inf
    return math.sqrt(count * math.expm1(min(normal(chance) ** 2 / (count - 0.5), 60)))


def of_a_sum(chance: float) -> float:
    """Likewise for the error of a long sum, whose deviation hangs on how far its partial sums happen to stray.

    The integral of a squared Brownian bridge has an exponential tail, which makes that of the error fall as
    exp(-pi * z / sqrt(6)).
    """
    return -math.log(chance) * math.sqrt(6) / math.pi
