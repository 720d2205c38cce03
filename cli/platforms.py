"""`xla-runner platforms`."""

from xla_runner.api.survey import survey
from xla_runner.reports.as_json import to_json
from xla_runner.reports.terminal import Terminal


def platforms(as_json: bool) -> None:
    found = survey()
    if as_json:
        print("\n".join(map(to_json, found)))
        return
    states = {True: "works", False: "missing", None: ""}
    Terminal().table(
        ("platform", "state", ""), [[each["platform"], states[each["available"]], each["detail"]] for each in found]
    )
