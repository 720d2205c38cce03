"""Names that both a worker and its client know. This imports no jaxlib."""

import re

# The custom calls by which a JAX program calls back into Python.
PYTHON_CALLBACK = re.compile(r"xla_\w*python_[a-z]pu_callback")
