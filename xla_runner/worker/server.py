"""The worker's request loop. It needs only what jaxlib itself needs, so any environment can host it."""

import os
import queue
import resource
import socket
import sys
import threading
from typing import Any


def serve(descriptor: int, backend: str, devices: int) -> None:
    # jaxlib would otherwise import jax, where that is installed, on the first run.
    sys.modules["jax"] = None  # type: ignore[assignment]
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        from xla_runner.worker import messages
        from xla_runner.worker.adapter import Adapter
        from xla_runner.worker.iree import IreeAdapter
    except ImportError as error:
        sys.exit(f"{sys.executable} has no usable jaxlib: {error}")
    connection = socket.socket(fileno=descriptor)
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        # Reading goes on while XLA works, so the client never blocks and its death is seen at once.
        try:
            while True:
                requests.put(messages.receive(connection))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    adapter = (IreeAdapter if backend == "iree" else Adapter)(backend, devices)
    while True:
        messages.send(connection, adapter.answer(*requests.get()))
