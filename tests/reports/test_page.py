import os
import shutil
import subprocess

import pytest

from tests.helpers import FUSED, command, write_files

HOSTILE = "<script>document.title='ran'</script><img src=x onerror=document.title='ran'>"


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_page_shows_the_findings_and_text_stays_text(here, faulty):
    write_files(
        m_hlo=FUSED.replace("[4]", "[6,40]").replace(
            "(product, x)", f'(product, x), metadata={{op_name="{HOSTILE}" source_file="f.py" source_line=1}}'
        )
    )
    assert command("blame", "m.hlo", "--platform", faulty, "--html=page.html").returncode == 1
    quiet = [
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]
    words = [
        "chromium",
        "--headless",
        *quiet,
        *["--no-sandbox"] * (os.geteuid() == 0),
        f"--user-data-dir={here}/profile",
        "--dump-dom",
        f"file://{here}/page.html",
    ]
    page = subprocess.run(words, capture_output=True, text=True, timeout=120).stdout
    assert "<title>xla-runner: 1 module: 1 mismatch</title>" in page
    assert "&lt;script&gt;" in page and "<script" not in page and "<img" not in page
    assert (page.count("<mark>"), page.count("<rect")) == (2, 240)
    assert "relative error up to" in page and "http" not in page.replace("http-equiv", "")
