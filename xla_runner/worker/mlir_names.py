"""Names that both a worker and its client know. This imports no jaxlib."""

import re

# The custom calls by which a JAX program calls back into Python.
PYTHON_CALLBACK = re.compile(r"xla_\w*python_[a-z]pu_callback")
# The custom call that stands for a constant whose values the text left out.
ELIDED = "xla_runner.elided_constant"
BYTECODE = b"ML\xefR"
