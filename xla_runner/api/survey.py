"""Which platforms work on this machine, found by running a small module on each."""

from importlib.metadata import entry_points
from typing import Any

import numpy as np

from xla_runner.api.compiled import compile
from xla_runner.errors import RunnerError
from xla_runner.platforms import registry

_PROBE = "HloModule probe\nENTRY main {\n x = f32[2] parameter(0)\n y = f32[2] negate(x)\n}"
# These take a detail, so there is nothing to try.
_FORMS = {
    "cpu@PYTHON": "XLA from another environment, which needs only jaxlib",
    "pjrt:PATH": "any PJRT plugin library",
    "exec:COMMAND": "any program that speaks the runner protocol",
}


def survey() -> list[dict[str, Any]]:
    names = ["interpreter", "cpu", "gpu", "tpu", "iree", *sorted(entry_points(group=registry.ENTRY_POINTS).names)]
    return [
        *map(_probe, names),
        *({"platform": form, "available": None, "detail": text} for form, text in _FORMS.items()),
    ]


def _probe(name: str) -> dict[str, Any]:
    try:
        function = compile(_PROBE, name, timeout=60)
        function.run(np.ones(2, np.float32))
    except RunnerError as error:
        return {"platform": name, "available": False, "detail": str(error).removeprefix("probe: ")}
    detail = ", ".join(filter(None, [function.device, function.executable.version]))
    return {"platform": name, "available": True, "detail": detail}
