"""An execution plan: saved, loaded and compared."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from google.protobuf import json_format

from xla_runner import files
from xla_runner.errors import InputError, located
from xla_runner.proto.plan_pb2 import Plan, PlanNode
from xla_runner.reports import as_json
from xla_runner.verdicts.verdict import Verdict

SCHEMA_VERSION = 1
# Nodes that cost nothing, and whose number says nothing about a change.
PLUMBING = ("parameter", "constant", "tuple", "get-tuple-element", "bitcast")


def walk(nodes: Sequence[PlanNode], depth: int = 0) -> Iterator[tuple[int, PlanNode]]:
    """Each node with its depth, and after it those nested in it."""
    for node in nodes:
        yield depth, node
        for graph in node.graphs:
            yield from walk(graph.nodes, depth + 1)


class ExecutionPlan:
    def __init__(self, message: Plan) -> None:
        self.message = message
        self.schema_version, self.model, self.nodes, self.edges = (
            message.schema_version,
            message.model,
            message.nodes,
            message.edges,
        )

    def to_json(self, indent: int = 2) -> str:
        """One line for a negative indent."""
        return as_json.to_json(self.message, indent)

    @classmethod
    def load(cls, path: Path | str) -> "ExecutionPlan | None":
        """The plan saved in a file; None if the file holds something else."""
        with located(path):
            data = files.read_expanded(Path(path))
            if b'"schema_version"' not in bytes(data[:200]) + bytes(data[-200:]) or not files.is_text(data):
                return None
            try:
                saved = json.loads(files.as_text(data))
                if saved["schema_version"] != SCHEMA_VERSION:
                    raise InputError(f"it has schema version {saved['schema_version']}; upgrade xla-runner to read it")
                return cls(json_format.ParseDict(saved, Plan(), max_recursion_depth=400))
            except (json.JSONDecodeError, json_format.ParseError, KeyError, TypeError, RecursionError) as error:
                raise InputError(f"it is not a valid plan: {error}") from None

    def _kernels(self) -> Counter[tuple[str, str, str]]:
        return Counter(
            (node.kernel, node.settings.get("fused", node.kind), node.shape)
            for _, node in walk(self.nodes)
            if node.kind not in PLUMBING
        )

    def _figures(self) -> dict[str, int]:
        memory = {field.name: getattr(self.model.memory, field.name) for field in self.model.memory.DESCRIPTOR.fields}
        kinds = Counter(node.kind for _, node in walk(self.nodes) if node.kind not in PLUMBING)
        return {**memory, "flops": self.model.flops, "nodes": kinds.total(), "fusions": kinds["fusion"]}

    def diff(self, other: "ExecutionPlan") -> dict[str, Any]:
        """What changed from this plan to `other`. Names, source lines and times do not count."""
        before, after = self._figures(), other._figures()
        changed = {
            name: {"before": before[name], "after": after[name]} for name in before if before[name] != after[name]
        }
        removed, added = (
            [
                {"kernel": kernel, "ops": ops, "shape": shape, "count": count}
                for (kernel, ops, shape), count in (first - second).items()
            ]
            for first, second in ((self._kernels(), other._kernels()), (other._kernels(), self._kernels()))
        )
        return {
            "verdict": Verdict.MISMATCH if changed or removed or added else Verdict.MATCH,
            "changed": changed,
            "removed": removed,
            "added": added,
        }
