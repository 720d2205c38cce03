"""The state of a running program: its deadline, its host queues and its peers. Each device is a thread."""

import itertools
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from xla_runner.errors import RunnerError, TimeLimitError
from xla_runner.interpreter.choices import Choice, Choices, Journal
from xla_runner.literals.shapes import Value
from xla_runner.rounding.sample import Sample


@dataclass
class Host:
    """What infeed and host receives take, and what outfeed and host sends leave, on one device."""

    infeed: deque[Value] = field(default_factory=deque)
    outfeed: list[Value] = field(default_factory=list)


@dataclass(frozen=True)
class Variation:
    """How one run departs from the usual. A program heeds only what its Numerics asked for."""

    sample: Sample = field(default_factory=lambda: Sample(0))
    choices: Choices = field(default_factory=Choices)
    # The run writes to it.
    journal: Journal = field(default_factory=Journal)


class _PeerFailedError(Exception):
    pass


class World:
    """The devices of one execution, and the messages between them."""

    def __init__(self, count: int, timeout: float) -> None:
        self.timeout = timeout
        self.deadline = time.monotonic() + timeout
        self.failure: BaseException | None = None
        self._mail: defaultdict[Hashable, deque[Any]] = defaultdict(deque)
        self._changed = threading.Condition() if count > 1 else None
        self._running = count
        self._awaited: list[Hashable] = []

    def post(self, address: Hashable, message: Any) -> None:
        if self._changed is None:
            self._mail[address].append(message)
            return
        with self._changed:
            self._mail[address].append(message)
            self._changed.notify_all()

    def collect(self, address: Hashable, name: str) -> Any:
        stuck = f"{name} waits for a device that never gets there"
        if self._changed is None:
            if not self._mail[address]:
                raise RunnerError(stuck)
            return self._mail[address].popleft()
        with self._changed:
            self._awaited.append(address)
            while not self._mail[address]:
                if self.failure:
                    raise _PeerFailedError
                if len(self._awaited) == self._running and not any(self._mail[each] for each in self._awaited):
                    raise RunnerError(stuck)
                self._changed.wait()
            self._awaited.remove(address)
            return self._mail[address].popleft()

    def leave(self, failure: BaseException | None) -> None:
        assert self._changed
        with self._changed:
            self.failure = self.failure or failure
            self._running -= 1
            self._changed.notify_all()


@dataclass
class Device:
    number: int
    world: World
    host: Host
    variation: Variation
    # Counters of the random number ops, by name.
    counters: dict[str, int] = field(default_factory=dict)


_current: ContextVar[Device] = ContextVar("device")
current = _current.get


def sample() -> Sample:
    return _current.get().variation.sample


def choice(site: int) -> Choice:
    """Call it once for each execution of the instruction."""
    device = _current.get()
    return Choice(device.variation.choices, device.variation.journal, site, device.number)


def check_time(place: str = "") -> None:
    device = _current.get(None)
    if device and device.world.failure:
        raise _PeerFailedError
    if device and time.monotonic() > device.world.deadline:
        raise TimeLimitError(f"the interpreter was still running{place} after {device.world.timeout:g} s")


def trips(loop: str) -> Iterator[None]:
    """An endless iterator that looks at the clock about a hundred times a second."""

    def batches() -> Iterator[Iterator[None]]:
        count = 8
        while True:
            start = time.monotonic()
            yield itertools.repeat(None, count)
            check_time(f" loop {loop}")
            count = count * 2 if time.monotonic() - start < 0.01 else max(count // 2, 1)

    return itertools.chain.from_iterable(batches())


def run_on_devices(
    work: Callable[[int], Any], hosts: Sequence[Host], timeout: float, variation: Variation
) -> list[Any]:
    """The result of `work(device number)` on one device for each host."""
    world = World(len(hosts), timeout)
    results: list[Any] = [None] * len(hosts)

    def run(number: int) -> None:
        _current.set(Device(number, world, hosts[number], variation))
        with np.errstate(all="ignore"):
            results[number] = work(number)

    def run_among_peers(number: int) -> None:
        try:
            run(number)
        except BaseException as failure:
            world.leave(failure)
        else:
            world.leave(None)

    if len(hosts) == 1:
        copy_context().run(run, 0)
        return results
    threads = [threading.Thread(target=run_among_peers, args=[each], daemon=True) for each in range(len(hosts))]
    for thread in threads:
        thread.start()
    try:
        for thread in threads:
            thread.join()
    except BaseException as interruption:
        world.leave(interruption)
    if world.failure:
        raise world.failure
    return results
