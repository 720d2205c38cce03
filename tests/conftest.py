import os
import shutil
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

_common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck), "derandomize": True}
settings.register_profile("quick", max_examples=25, **_common)
settings.register_profile("long", max_examples=500, **_common)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))
# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def faulty(tmp_path_factory):
    """Installs the platform `faulty` by entry point, for this process and its children."""
    site = tmp_path_factory.mktemp("site")
    (site / "faulty-1.dist-info").mkdir()
    (site / "faulty-1.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: faulty\nVersion: 1\n")
    (site / "faulty-1.dist-info/entry_points.txt").write_text(
        "[xla_runner.platforms]\nfaulty = faulty_platform:Faulty\n"
    )
    shutil.copy(Path(__file__).with_name("faulty_platform.py"), site)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        patch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
        yield "faulty"


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty folder that is the current one."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
