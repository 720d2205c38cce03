"""Spreading numpy work, which releases the GIL, over the machine's cores."""

import math
import os
import threading
from collections.abc import Callable, Sequence
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# Elements per block: a few f32 arrays of this size fit a core's L2 cache.
BLOCK = 1 << 17

# glibc hands freed memory back to the system, to be faulted in again, until it has seen a larger block freed.
np.empty(30 << 20, np.uint8)

_state = threading.local()
_blas_limit = threading.Lock()


@cache
def _pool() -> Any:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(THREADS - 1, "xla-runner")


os.register_at_fork(after_in_child=_pool.cache_clear)


def parallel_map(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` applied to each item, with results in order. A nested call stays on its thread."""
    if len(items) < 2 or THREADS == 1 or getattr(_state, "busy", False):
        return [work(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = list(range(len(items)))[::-1]

    def drain() -> None:
        _state.busy = True
        try:
            while True:
                try:
                    position = waiting.pop()
                except IndexError:
                    return
                results[position] = work(items[position])
        finally:
            waiting.clear()
            _state.busy = False

    # The context carries numpy's error state.
    helpers = [_pool().submit(copy_context().run, drain) for _ in range(min(THREADS, len(items)) - 1)]
    drain()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return results


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def parallel_products(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`parallel_map` for work that calls BLAS, which slows down badly if it adds threads of its own to ours."""
    if len(items) < 2 or not _blas_limit.acquire(blocking=False):
        return [work(item) for item in items]
    try:
        with _blas().limit(limits=1):
            return parallel_map(work, items)
    finally:
        _blas_limit.release()


def spans(length: int, step: int = BLOCK) -> list[slice]:
    """Consecutive slices of at most `step` that cover `length`."""
    step = max(step, 1)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def blockwise(work: Callable[..., Any], arrays: Sequence[Any], dtype: Any) -> Any:
    """An elementwise function of scalars and of arrays of one shape, in cache and on all cores."""
    shape = next((np.shape(each) for each in arrays if np.ndim(each)), ())
    if math.prod(shape) <= BLOCK:
        return np.asarray(work(*arrays), dtype)
    result, flat = np.empty(math.prod(shape), dtype), [np.ravel(each) if np.ndim(each) else each for each in arrays]

    def fill(span: slice) -> None:
        result[span] = work(*(each[span] if np.ndim(each) else each for each in flat))

    parallel_map(fill, spans(len(result), BLOCK // 4))
    return result.reshape(shape)
