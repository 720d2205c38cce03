"""Random numbers. The bit generators match XLA's exactly; what `rng` draws is left open."""

import math
from typing import Any

import numpy as np

from xla_runner.interpreter import devices
from xla_runner.interpreter.builder import require
from xla_runner.interpreter.choices import Choice
from xla_runner.interpreter.graph import Tree, Val
from xla_runner.interpreter.lowering import Lowering, Op, rule
from xla_runner.interpreter.numerics import cast
from xla_runner.interpreter.ops import distributions
from xla_runner.literals.shapes import ArrayShape, Dims
from xla_runner.literals.types import F64, U64
from xla_runner.proto.xla_data_pb2 import RNG_NORMAL, RNG_THREE_FRY

OPEN_DRAWS = "the numbers that rng draws"
_THREEFRY_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_INITIAL_STATE = 0x7012395
# So many different draws do not come again by chance.
_NO_COINCIDENCE = 16
# In deviations. One draw in 10**9 lies further out.
_EXTREME_NORMAL = 6.0
_MASK = (1 << 32) - 1


def _halves(words: Any) -> tuple[Any, Any]:
    return words.astype(np.uint32), (words >> 32).astype(np.uint32)


def _join(low: Any, high: Any) -> Any:
    return low.astype(np.uint64) | high.astype(np.uint64) << 32


def _threefry(key: int, counters: Any) -> tuple[Any, Any]:
    """Threefry-2x32 with 20 rounds (Salmon et al., 2011)."""
    keys = [key & _MASK, key >> 32, key & _MASK ^ key >> 32 ^ 0x1BD11BDA]
    x, y = _halves(counters)
    for block in range(6):
        x += keys[block % 3]
        y += keys[(block + 1) % 3] + block & _MASK
        for rotation in _THREEFRY_ROTATIONS[block % 2] if block < 5 else ():
            x += y
            y = (y << rotation | y >> 32 - rotation) ^ x
    return x, y


def _threefry_bits(state: list[int], dims: Dims, width: int) -> tuple[list[int], Any]:
    key, counter = state[:2]
    dims = dims or (1,)
    # A counter gives 64 bits: one wide element, or two neighbours along the first even axis, else the longest.
    axis = next((at for at, size in enumerate(dims) if size % 2 == 0), dims.index(max(dims)))
    pairs = dims if width == 64 else (*dims[:axis], -(-dims[axis] // 2), *dims[axis + 1 :])
    count = math.prod(pairs)
    x, y = _threefry(key, (np.arange(count, dtype=np.uint64) + np.uint64(counter)).reshape(pairs))
    if width == 64:
        bits = _join(x, y)
    else:
        bits = np.stack([x, y], axis + 1).reshape(*dims[:axis], 2 * pairs[axis], *dims[axis + 1 :])
        bits = bits.take(range(dims[axis]), axis)
    return [key, (counter + count) % (1 << 64), *state[2:]], bits


def _philox_bits(state: list[int], dims: Dims, width: int) -> tuple[list[int], Any]:
    """Philox-4x32 with 10 rounds. A state of two words uses its key as the counter's upper half."""
    key, low, high = (*state, state[0])[:3]
    size = math.prod(dims)
    count = -(-size // (2 if width == 64 else 4))
    lows = np.arange(count, dtype=np.uint64) + np.uint64(low)
    a, b, c, d = *_halves(lows), *_halves(np.uint64(high) + (lows < low))
    for step in range(10):
        first = _halves(a.astype(np.uint64) * 0xD2511F53)
        second = _halves(c.astype(np.uint64) * 0xCD9E8D57)
        keys = key + step * 0x9E3779B9 & _MASK, (key >> 32) + step * 0xBB67AE85 & _MASK
        a, b, c, d = second[1] ^ b ^ keys[0], second[0], first[1] ^ d ^ keys[1], first[0]
    bits = np.stack([_join(a, b), _join(c, d)] if width == 64 else [a, b, c, d], 1).ravel()[:size]
    carry, low = divmod(low + count, 1 << 64)
    return [key, low, (high + carry) % (1 << 64)][: len(state)], bits


@rule("rng-bit-generator")
def _rng_bit_generator(b: Lowering, op: Op, state: Val) -> Tree:
    require(state.type is U64 and state.dims in ((2,), (3,)), "its state must be u64[2] or u64[3]")
    data = op.leaves[1]
    # The default algorithm is the back end's choice; Philox is XLA's on CPU and GPU.
    generate = _threefry_bits if op.proto.rng_algorithm == RNG_THREE_FRY else _philox_bits
    storage = b.numerics.storage(data.type)

    def random_bits(words: Any) -> list[Any]:
        following, bits = generate(words.tolist(), data.dims, data.type.bits)
        bits = bits.astype(f"u{data.type.dtype.itemsize}") & (1 << data.type.bits) - 1
        return [
            np.array(following, np.uint64),
            bits.view(data.type.dtype).reshape(data.dims).astype(storage, copy=False),
        ]

    return tuple(b.emit_vals(random_bits, [b.dense(state)], [state, data]))


@rule("rng")
def _rng(b: Lowering, op: Op, first: Val, second: Val) -> Val:
    element, dims, site = op.type, op.dims, b.site
    normal = op.proto.distribution == RNG_NORMAL
    storage = b.numerics.storage(element)

    def draw(choice: Choice, low: Any, high: Any) -> Any:
        generator = choice.generator(choice.seed)
        # The first two extreme runs go the same way at every rng, and later ones mix.
        highest = choice.extreme and (choice.seed == 1 or (choice.seed != 0 and generator.random() < 0.5))
        if not element.is_inexact:
            low, high = int(low), max(int(high), int(low) + 1)
            if choice.extreme:
                return np.full(dims, high - 1 if highest else low, element.compute)
            return np.asarray(generator.integers(low, high, dims, element.compute))
        narrow = cast(F64.dtype, element.dtype)
        if normal:
            units = (
                np.full(dims, _EXTREME_NORMAL * (1 if highest else -1))
                if choice.extreme
                else generator.normal(size=dims)
            )
            return narrow(np.asarray(units * float(high) + float(low))).astype(element.compute)
        units = np.full(dims, (1 - element.eps) * highest) if choice.extreme else generator.random(dims)
        values = narrow(np.asarray(units * (float(high) - float(low)) + float(low))).astype(element.compute)
        # Rounding must not reach the open end of the interval.
        return np.where(values < high, values, narrow(np.asarray(low, np.float64)).astype(element.compute))

    def objection(draws: Any, low: Any, high: Any) -> str:
        draws, low, high = draws.astype(element.compute).astype(np.float64), float(low), float(high)
        spacing = element.eps * np.maximum(np.abs(draws), max(abs(low), abs(high))) if element.is_inexact else 0
        if normal:
            return distributions.against_normal(draws, low, high, spacing)
        return distributions.against_uniform(draws, low, high, spacing, whole=not element.is_inexact)

    def rng(low: Any, high: Any) -> list[Any]:
        choice = devices.choice(site)
        values = draw(choice, low, high).astype(storage)
        if guide := choice.guide(0, values):
            choice.object(objection(guide.values[guide.known], low, high))
            values = np.where(guide.known, guide.values.astype(element.compute).astype(storage), values)
            if len(np.unique(values)) >= _NO_COINCIDENCE and choice.repeats(OPEN_DRAWS, values):
                choice.object("rng gives the same numbers twice")
        return choice.made(OPEN_DRAWS, [values]) if choosing else [values]

    choosing = b.numerics.choosing
    return b.emit_vals(rng, [b.wide(first), b.wide(second)], [ArrayShape(element, dims)], effect=True)[0]


@rule("rng-get-and-update-state")
def _rng_state(b: Lowering, op: Op) -> Val:
    delta, name = op.proto.delta, op.proto.name

    def advance() -> list[Any]:
        counters = devices.current().counters
        state = counters.get(name, _INITIAL_STATE)
        counters[name] = state + delta
        return [np.array([state % (1 << 64), (state >> 64) % (1 << 64)], np.uint64)]

    return b.emit_vals(advance, [], [ArrayShape(U64, (2,))], effect=True)[0]
