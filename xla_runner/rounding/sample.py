"""One legal way, or nearly legal way, to round a whole evaluation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

_WORD = (1 << 64) - 1


def _mixed(number: int) -> int:
    """The finaliser of SplitMix64: each bit of the result depends on each bit of `number`."""
    number = (number + 0x9E3779B97F4A7C15) & _WORD
    number = ((number ^ (number >> 30)) * 0xBF58476D1CE4E5B9) & _WORD
    number = ((number ^ (number >> 27)) * 0x94D049BB133111EB) & _WORD
    return number ^ (number >> 31)


@dataclass(frozen=True)
class Sample:
    """A site is the id of an instruction. All that is random follows from `number` and the site."""

    number: int
    # The size of the errors, in units of the real ones: 0, or a power of two.
    amplitude: int = 1
    # The share of the sites whose result then lands on a value of its declared type, with ties and overflow.
    landing: float = 0.0
    # Subnormal results become zero.
    flushes: bool = False
    # Sums take their terms one at a time, from first to last.
    in_order: bool = False

    @cached_property
    def _key(self) -> int:
        return _mixed(self.number)

    @cached_property
    def multiplier(self) -> np.int64:
        """An odd number, for hashing the bits of values."""
        return np.uint64(self._key | 1).view(np.int64)

    def fraction(self, site: int, purpose: int = 0) -> float:
        """Uniform from 0 up to 1."""
        return _mixed(self._key ^ _mixed(site) ^ purpose) / (_WORD + 1)

    def coin(self, site: int) -> bool:
        """Samples 2n and 2n + 1 disagree at every site, so that two of them already show both of its outcomes."""
        pair, is_second = divmod(self.number, 2)
        return bool(_mixed(_mixed(pair) ^ _mixed(site)) & 1 ^ is_second)

    def lands(self, site: int) -> bool:
        return self.landing == 1 or (self.landing > 0 and self.fraction(site, purpose=1) < self.landing)

    def generator(self, site: int) -> "np.random.Generator":
        return np.random.default_rng([self.number, site & _WORD])
