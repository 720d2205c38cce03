"""Which keys each query sees. Causal masks, windows, padding and packed sequences all leave it one run of them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from xla_runner.errors import RunnerError
from xla_runner.interpreter.graph import Val
from xla_runner.interpreter.lowering import Lowering
from xla_runner.literals.types import S32


class Band(NamedTuple):
    """How many keys a query sees on each side of the diagonal; None for all."""

    before: int | None = None
    after: int | None = None
    # The diagonal ends at the last query and key, and does not start at the first ones.
    from_the_end: bool = False


class Sequences(NamedTuple):
    """Vectors with an element for each sequence. Without starts, each row of the batch holds one."""

    query_lengths: Val
    key_lengths: Val
    # In tokens, counted through the whole batch.
    query_starts: Val | None = None
    key_starts: Val | None = None


def places(lengths: Any, starts: Any, batch: int, tokens: int) -> Iterator[tuple[int, int, int]]:
    """The row, first token and length of each sequence."""
    if starts is None:
        for row in range(batch):
            yield row, 0, min(max(int(lengths[row]), 0), tokens)
        return
    for length, start in zip(lengths.tolist(), starts.tolist(), strict=False):
        row, first = divmod(start, tokens)
        if length > 0 and not (0 <= row < batch and first + length <= tokens):
            raise RunnerError(f"a packed sequence of {length} tokens at {start} lies in no row of the batch")
        yield (row, first, length) if length > 0 else (0, 0, 0)


def visible_keys(b: Lowering, band: Band, sequences: Sequences | None, batch: int, queries: int, keys: int) -> Val:
    """[batch, 1, query, 2]: the first key that a query sees, and the one after the last."""
    if sequences is None:
        batch = 1
        sequences = Sequences(b.filled(S32, (1,), queries), b.filled(S32, (1,), keys))
    dims = (batch, 1, queries, 2)

    def runs(query_lengths: Any, key_lengths: Any, query_starts: Any = None, key_starts: Any = None) -> Any:
        result = np.zeros(dims, S32.dtype)
        for (row, first_query, query_count), (key_row, first_key, key_count) in zip(
            places(query_lengths, query_starts, batch, queries),
            places(key_lengths, key_starts, batch, keys),
            strict=True,
        ):
            if query_count and key_count and row != key_row:
                raise RunnerError("the queries and keys of a packed sequence lie in different rows of the batch")
            diagonal = np.arange(query_count) + (key_count - query_count if band.from_the_end else 0)
            own = result[row, 0, first_query : first_query + query_count]
            own[:, 0] = 0 if band.before is None else np.clip(diagonal - band.before, 0, key_count)
            own[:, 1] = key_count if band.after is None else np.clip(diagonal + band.after + 1, 0, key_count)
            own += first_key
        return result

    return Val(S32, dims, b.emit(runs, [b.dense(each) for each in sequences if each], dims, S32.dtype))
