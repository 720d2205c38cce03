"""`make bench`, or `make bench ONLY="timed overheads"`. It needs ../shared, and prints Markdown."""

import compileall
import sys

from tests.benchmarks import (
    alarms,
    calibration,
    diagnosis,
    from_jax,
    functions,
    passes,
    pieces,
    reading,
    speed,
    verdicts,
)
from tests.helpers import ROOT

DEFAULT = [speed.timed, speed.unseen, speed.lowering, speed.overheads, speed.scaling, speed.large, speed.commands]
ON_REQUEST = [
    alarms.alarms,
    calibration.calibration,
    calibration.cost,
    verdicts.faults,
    functions.functions,
    functions.accuracy,
    functions.expansions,
    diagnosis.diagnosis,
    reading.reading,
    passes.walks,
    passes.corpus_walks,
    from_jax.watch,
    from_jax.one_line,
    pieces.every_dump,
    pieces.faulty_pieces,
    pieces.buried_pieces,
]

sections = {section.__name__: section for section in DEFAULT + ON_REQUEST}
if unknown := set(sys.argv[1:]) - sections.keys():
    sys.exit(f"there is no section {unknown.pop()}; choose from {', '.join(sections)}")
# As an installed wheel has it.
for folder in ("xla_runner", "cli"):
    compileall.compile_dir(ROOT / folder, quiet=1)
for section in [sections[name] for name in sys.argv[1:]] or DEFAULT:
    section()
