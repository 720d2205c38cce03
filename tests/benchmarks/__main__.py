"""`make bench`, or `make bench ONLY="timed overheads"`. It needs ../shared, and prints Markdown."""

import compileall
import sys
from importlib import import_module

from tests.helpers import ROOT

# The sections of each file. Those of `speed` run by default.
SECTIONS = {
    "speed": ("timed", "unseen", "lowering", "overheads", "scaling", "large", "commands"),
    "alarms": ("alarms",),
    "calibration": ("calibration", "cost"),
    "verdicts": ("faults",),
    "functions": ("functions", "accuracy", "expansions"),
    "coverage": ("mutations", "watching"),
    "diagnosis": ("diagnosis",),
    "loops": ("loops",),
    "reading": ("reading",),
    "libraries": ("gpu_programs", "attention"),
    "passes": ("walks", "corpus_walks"),
    "from_jax": ("watch", "one_line"),
    "pieces": ("every_dump", "faulty_pieces", "buried_pieces"),
}

homes = {name: home for home, names in SECTIONS.items() for name in names}
if unknown := set(sys.argv[1:]) - homes.keys():
    sys.exit(f"there is no section {unknown.pop()}; choose from {', '.join(homes)}")
# As an installed wheel has it.
for folder in ("xla_runner", "cli"):
    compileall.compile_dir(ROOT / folder, quiet=1)
for name in sys.argv[1:] or SECTIONS["speed"]:
    getattr(import_module(f"tests.benchmarks.{homes[name]}"), name)()
