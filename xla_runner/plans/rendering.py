"""A plan as a table, and as a graph for Graphviz."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from xla_runner.plans.plan import PLUMBING, ExecutionPlan, walk
from xla_runner.proto.plan_pb2 import PlanEdge, PlanNode, PlanTensor
from xla_runner.reports.terminal import Terminal, harmless
from xla_runner.verdicts.verdict import Verdict

# A drawing with more nodes than this leaves out the cheapest.
_MOST_DRAWN = 150
_COLOURS = {
    "dot": "#cfe3fa",
    "convolution": "#cfe3fa",
    "fusion": "#e2f3d9",
    "while": "#fde9c4",
    "conditional": "#fde9c4",
}


def scaled(number: float, unit: str = "") -> str:
    step, prefixes = (1024, ("", "Ki", "Mi", "Gi", "Ti")) if unit == "B" else (1000, ("", "k", "M", "G", "T"))
    power = min(sum(number >= step**at for at in range(1, 5)), 4)
    return f"{number / step**power:.{1 if power else 0}f} {prefixes[power]}{unit}".strip()


def show(terminal: Terminal, plan: ExecutionPlan) -> None:
    model = plan.model
    batch = f", batch size {model.batch_size}" * model.HasField("batch_size")
    terminal.line((model.name, "bold"), f" on {model.platform}{batch}, {scaled(model.flops, 'FLOP')}")
    if model.HasField("run_seconds"):
        terminal.line(f"compiled in {model.compile_seconds:.3g} s, ran in {model.run_seconds:.3g} s")
    if not model.HasField("memory"):
        return
    names = [field.name for field in model.memory.DESCRIPTOR.fields]
    memories = [("in total", model.memory), ("per batch element", model.memory_per_batch_element)][: 1 + bool(batch)]
    rows = [[title, *(scaled(getattr(memory, name), "B") for name in names)] for title, memory in memories]
    terminal.table(("memory", *(name.removesuffix("_bytes") for name in names)), rows)
    terminal.line()
    nodes = [(depth, node) for depth, node in walk(plan.nodes) if node.kind not in PLUMBING]
    timed = any(node.HasField("seconds") for _, node in nodes)
    rows = [
        [
            "  " * depth + node.id,
            node.kernel + (f": {node.settings['fused'][:50]}" if "fused" in node.settings else ""),
            node.shape if len(node.shape) < 40 else f"{node.shape[:36]}...",
            *(scaled(node.flops), scaled(node.bytes, "B"), *[f"{node.seconds * 1000:.3f}"] * timed, node.source),
        ]
        for depth, node in nodes
    ]
    terminal.table(("node", "kernel", "shape", "FLOPs", "bytes", *["ms"] * timed, "source"), rows)


def show_diff(terminal: Terminal, diff: dict[str, Any]) -> None:
    terminal.line(
        ("the plans are the same", "bold green")
        if diff["verdict"] == Verdict.MATCH
        else ("the plans differ", "bold red")
    )
    if diff["changed"]:
        rows = [
            [name, f"{each['before']:,}", f"{each['after']:,}", f"{each['after'] - each['before']:+,}"]
            for name, each in diff["changed"].items()
        ]
        terminal.table(("", "before", "after", "change"), rows)
    for sign, key, style in (("-", "removed", "red"), ("+", "added", "green")):
        for each in diff[key]:
            terminal.line(
                (
                    f"{sign} {each['kernel']}: {each['ops']} -> {each['shape']}"
                    + f" (x{each['count']})" * (each["count"] > 1),
                    style,
                )
            )


def _quoted(*lines: str) -> str:
    escaped = (
        harmless(" ".join(line.split())).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
        for line in lines
        if line
    )
    return '"' + "\\n".join(escaped) + '"'


def to_dot(plan: ExecutionPlan) -> str:
    """Edges skip what is not drawn: parameters, constants, views and, in a large plan, the cheapest nodes."""
    working = [node for _, node in walk(plan.nodes) if node.kind not in PLUMBING and (node.bytes or node.graphs)]
    working.sort(key=lambda node: (not node.graphs, -node.flops, -node.bytes))
    drawn, numbers = {node.id for node in working[:_MOST_DRAWN]}, count()

    def statements(nodes: Sequence[PlanNode], edges: Sequence[PlanEdge]) -> Iterator[str]:
        incoming: dict[str, list[PlanEdge]] = {}
        for edge in edges:
            incoming.setdefault(edge.to, []).append(edge)
        # For each node, the nearest drawn nodes that it depends on, itself included.
        nearest: dict[str, dict[str, PlanTensor | None]] = {}
        for node in nodes:
            sources = {
                name: tensor or edge.tensors[0]
                for edge in incoming.get(node.id, ())
                for name, tensor in nearest.get(getattr(edge, "from"), {}).items()
            }
            if node.id not in drawn:
                nearest[node.id] = dict(list(sources.items())[-2:])
                continue
            name = f"n{next(numbers)}"
            nearest[node.id] = {name: None}
            label = _quoted(
                node.id, node.settings.get("fused", node.kernel)[:40], scaled(node.flops, "FLOP") * bool(node.flops)
            )
            yield f'{name} [label={label}, fillcolor="{_COLOURS.get(node.kind, "#f2f2f2")}"];'
            for source, tensor in sources.items():
                yield f"{source} -> {name} [label={_quoted(f'{tensor.dtype}{list(tensor.shape)}')}];"
            for graph in node.graphs:
                anchor = f"n{next(numbers)}"
                yield f"subgraph cluster_{anchor} {{ label={_quoted(graph.name)}; style=dashed; {anchor} [shape=point];"
                yield from statements(graph.nodes, graph.edges)
                yield f"}}\n  {name} -> {anchor} [style=dashed];"

    omitted = f"the {len(working) - _MOST_DRAWN:,} cheapest nodes are not drawn" * (len(working) > _MOST_DRAWN)
    title = _quoted(f"{plan.model.name} on {plan.model.platform}", omitted)
    header = [
        f'graph [label={title}, labelloc=t, fontname="Helvetica", ranksep=0.25];',
        'node [shape=box, style="filled,rounded", fontname="Helvetica", fontsize=11];',
        'edge [fontname="Helvetica", fontsize=9, color="#777777"];',
    ]
    return (
        "digraph plan {\n" + "".join(f"  {line}\n" for line in (*header, *statements(plan.nodes, plan.edges))) + "}\n"
    )
