"""A loop that XLA:CPU of jaxlib 0.10.2 runs once too seldom. With a file's name, the report is also saved as a page."""

import sys
from pathlib import Path

import jax
import numpy as np

import xla_runner


def double_twice(x):
    return jax.lax.while_loop(lambda s: s[0] < 0, lambda s: (s[0] + 5, s[1] + s[1]), (-7, x))[1]


found = xla_runner.blame(double_twice, np.array([1, 2, 3]))
print(found)
for name in sys.argv[1:]:
    Path(name).write_text(found._repr_html_())
