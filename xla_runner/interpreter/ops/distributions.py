"""Whether numbers could have been drawn, independently, from the distribution that `rng` asks for."""

import math
from typing import Any

import numpy as np

# The chance that honest draws fail one of the tests here. A check may hold thousands of them.
_CHANCE = 1e-9
# A normal number lies further out than this, in deviations, once in 10**18.
_FURTHEST = 8.8
# A normal statistic passes this many deviations with a chance of _CHANCE.
_DEVIATIONS = 6.2
_LAGS = (1, 2, 4)


def _objection(lower: Any, upper: Any) -> str:
    """`lower` and `upper` are the chances of a draw below each number, and of one up to it."""
    count = len(lower)
    steps = np.arange(count + 1) / count
    distance = max((np.sort(lower) - steps[:-1]).max(), (steps[1:] - np.sort(upper)).max())
    # The inequality of Dvoretzky, Kiefer and Wolfowitz.
    if distance > math.sqrt(math.log(2 / _CHANCE) / (2 * count)):
        return "rng's draws do not follow their distribution"
    centred = (lower + upper) / 2 - np.mean(lower + upper) / 2
    energy = float(centred @ centred)
    for lag in (*_LAGS, count // 2):
        if 0 < lag < count and abs(centred[lag:] @ centred[:-lag]) * math.sqrt(count) > _DEVIATIONS * energy:
            return "rng's draws are not independent"
    return ""


def against_uniform(draws: Any, low: float, high: float, spacing: Any, whole: bool) -> str:
    """Rounding may have moved each draw by its `spacing`. A `whole` number stands for the unit above it."""
    below_high = (draws < high) | (draws == low) if whole else draws <= high
    if not ((draws >= low) & below_high).all():
        return f"rng's draws are not all from {low:g} up to {high:g}"
    if high <= low:
        return ""
    below, above = (draws, draws + 1) if whole else (draws - spacing, draws + spacing)
    return _objection((below - low) / (high - low), (above - low) / (high - low))


def against_normal(draws: Any, mean: float, deviation: float, spacing: Any) -> str:
    from scipy.special import ndtr

    if not (np.abs(draws - mean) <= _FURTHEST * abs(deviation) + spacing).all():
        return f"rng's draws are not all within reach of a normal distribution about {mean:g}"
    if not deviation:
        return ""
    return _objection(*(ndtr((each - mean) / abs(deviation)) for each in (draws - spacing, draws + spacing)))
