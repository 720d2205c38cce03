"""Running cases on a Dask cluster. Their files travel with them, so no shared file system is needed."""

import logging
import tempfile
import threading
from collections.abc import Generator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from xla_runner.errors import RunnerError
from xla_runner.suites.cases import Case, Result
from xla_runner.suites.jobs import Job

_IN_FLIGHT = 256
_local = threading.local()


def _run_remotely(case: Case, contents: dict[Path, bytes], timeout: float | None) -> Result:
    if not hasattr(_local, "job"):
        _local.job = Job(threads=1)
    with tempfile.TemporaryDirectory(prefix="xla-runner-") as root:
        places = {
            folder: Path(root, f"{number}.d")
            for number, folder in enumerate({case.module.parent, *(path.parent for path in contents)})
        }
        for place in places.values():
            place.mkdir()
        for path, data in contents.items():
            (places[path.parent] / path.name).write_bytes(data)
        result: Result = _local.job.run(case.moved(places), timeout)
    for folder, place in places.items():
        for field in ("module", "reason", "reproduce"):
            original = "" if folder == Path() else f"{folder}/"
            setattr(result.report, field, getattr(result.report, field).replace(f"{place}/", original))
    return result


def run_on_cluster(cases: Sequence[Case], address: str, timeout: float | None) -> Generator[Result, None, None]:
    """The results in the order of the cases. Dask runs a case again if its worker dies."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise RunnerError("--scheduler needs Dask; run: pip install distributed") from None
    logging.getLogger("distributed").setLevel(logging.ERROR)
    try:
        client = Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RunnerError(f"cannot reach the Dask scheduler at {address}: {error}") from None

    def submit(case: Case) -> Any:
        contents = {path: path.read_bytes() for path in case.needed_files()}
        return client.submit(_run_remotely, case, contents, timeout, pure=False)

    with client:
        waiting = iter(cases)
        futures = [submit(case) for case in islice(waiting, _IN_FLIGHT)]
        for case in cases:
            futures += map(submit, islice(waiting, 1))
            try:
                yield futures.pop(0).result()
            except KilledWorker:
                yield case.failed("crash", "every Dask worker that took it died")
            except Exception as error:
                yield case.failed("", f"Dask could not run it: {type(error).__name__}: {error}")
