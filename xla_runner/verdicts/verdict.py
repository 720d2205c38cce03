"""The verdicts, and how they rank."""

from collections.abc import Iterable
from enum import StrEnum


class Verdict(StrEnum):
    """From the mildest to the one that outranks all others."""

    RAN = "ran"
    MATCH = "match"
    ROUNDING = "rounding"
    INCONCLUSIVE = "inconclusive"
    MISMATCH = "mismatch"
    ERROR = "error"

    @property
    def rank(self) -> int:
        return list(Verdict).index(self)

    @property
    def exit_status(self) -> int:
        return {Verdict.MISMATCH: 1, Verdict.ERROR: 2, Verdict.INCONCLUSIVE: 3}.get(self, 0)

    @property
    def passes(self) -> bool:
        return self.exit_status == 0

    @property
    def agrees(self) -> bool:
        """Two results were compared, and passed."""
        return self in (Verdict.MATCH, Verdict.ROUNDING)


def gravest(verdicts: Iterable[str]) -> Verdict:
    return max(map(Verdict, verdicts), key=lambda verdict: verdict.rank, default=Verdict.MATCH)
