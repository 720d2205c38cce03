"""The worker's request loop. It needs only what jaxlib itself needs, so any environment can host it."""

import os
import queue
import resource
import socket
import sys
import threading
from importlib import import_module
from typing import Any


def _adapter(backend: str, devices: int) -> Any:
    if backend == "cpu":
        return import_module("xla_runner.worker.adapter").Adapter(devices)
    if backend == "iree":
        return import_module("xla_runner.worker.iree").IreeAdapter()
    return import_module("xla_runner.worker.pjrt_adapter").PluginAdapter(backend, devices)


def _answer(adapter: Any, request: str, arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        return {"value": getattr(adapter, request)(**arguments)}
    except Exception as error:
        return {"error": adapter.describe(error) or type(error).__name__}


def serve(descriptor: int, backend: str, devices: int) -> None:
    # jaxlib would otherwise import jax, where that is installed, on the first run.
    sys.modules["jax"] = None  # type: ignore[assignment]
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        from xla_runner.worker import messages

        adapter = _adapter(backend, devices)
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
    while True:
        messages.send(connection, _answer(adapter, *requests.get()))
