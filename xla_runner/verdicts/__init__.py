"""From two results to a verdict for each output. docs/verdicts.md explains the method."""
