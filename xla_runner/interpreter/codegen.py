"""Turning nodes into one straight-line Python function.

The source holds only names made here. Kernels and constants reach it as objects, so no text of a
module ever becomes code.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np

from xla_runner.interpreter import buffers, devices, watching
from xla_runner.interpreter.graph import Function, Kernel, Node, Scope, Var, leave_loop
from xla_runner.interpreter.watching import GateNode, TappedNode

# On numpy scalars an operator takes a twentieth of the time of the ufunc.
_OPERATORS: dict[Any, str] = {
    np.add: "+",
    np.subtract: "-",
    np.multiply: "*",
    np.divide: "/",
    np.bitwise_and: "&",
    np.bitwise_or: "|",
    np.bitwise_xor: "^",
    np.left_shift: "<<",
    np.right_shift: ">>",
    np.equal: "==",
    np.not_equal: "!=",
    np.less: "<",
    np.less_equal: "<=",
    np.greater: ">",
    np.greater_equal: ">=",
}
_SIGHTINGS = watching.current.get
_FREE_FROM_BYTES = 1 << 12
_CHECK_TIME_FROM_BYTES = 1 << 20


def generate(
    scope: Scope,
    nodes: list[Node],
    results: Sequence[Var],
    *,
    donated: Collection[int] = (),
    unshared: Collection[int] = (),
    loop: str | None = None,
    instrument: Callable[[Node], Kernel] | None = None,
) -> Function:
    """Compile `nodes`. The results of the loop named `loop` are its parameters for the next trip."""
    gate = nodes[0] if nodes and isinstance(nodes[0], GateNode) else None
    plan = buffers.BufferPlan(scope, nodes[1:] if gate else nodes, results, donated)
    plan.unshare(unshared)
    used = [*(var for node in plan.nodes for var in node.inputs), *plan.results]
    captures = list(dict.fromkeys(var for var in used if var.scope is not None and var.scope is not scope))
    source = _Source(instrument)
    header = f"def function({source.names([*scope.parameters, *captures])}):"
    body = source.watching(gate, plan.nodes) + source.statements(plan.nodes, keep={*captures, *plan.results})
    if loop is None:
        lines = [*body, f"return ({source.names(plan.results)})"]
    else:
        body.append(f"({source.names(scope.parameters)}) = ({source.names(plan.results)})")
        lines = [
            f"for _ in {source.name(devices.trips)}({source.name(loop)}):",
            *(f" {line}" for line in body),
        ]
    exec(compile("\n ".join([header, *lines]), "<lowered>", "exec"), source.objects)
    call = source.objects.pop("function")
    return Function(call, scope.parameters, captures, plan.nodes, plan.results, list(donated), plan.fresh_results())


class _Source:
    def __init__(self, instrument: Callable[[Node], Kernel] | None) -> None:
        self.objects: dict[str, Any] = {}
        self._names: dict[int, str] = {}
        self._instrument = instrument

    def name(self, item: Any) -> str:
        name = self._names.get(id(item))
        if name is None:
            name = self._names[id(item)] = f"v{len(self._names)}"
            if type(item) is not Var:
                self.objects[name] = item
            elif item.scope is None:
                self.objects[name] = item.constant
        return name

    def names(self, items: Iterable[Any]) -> str:
        return "".join([f"{self.name(item)}," for item in items])

    def watching(self, gate: GateNode | None, nodes: Sequence[Node]) -> list[str]:
        """The lines that taps rely on. A block of a chain has no gate of its own, and follows that of its caller."""
        tapped = gate or next((node for node in nodes if isinstance(node, TappedNode)), None)
        if tapped is None:
            return []
        lines = [f"seen = {self.name(gate.kernel if gate else _SIGHTINGS)}()", f"due = seen.due[{tapped.gate}]"]
        return lines + self._taps(gate, gate.inputs) if gate else lines

    def _taps(self, node: TappedNode, variables: Sequence[Var]) -> list[str]:
        return [
            f"seen.truths[{2 * tap + 1} if {self.name(variables[position])} else {2 * tap}] += 1"
            if isinstance(tap, int)
            else f"if due: {self.name(tap)}(seen, {self.name(variables[position])})"
            for position, tap in node.after
        ]

    def statements(self, nodes: Sequence[Node], keep: set[Var]) -> list[str]:
        last_users = {var: node for node in nodes for var in (*node.inputs, *node.outputs)}
        lines = []
        for node in nodes:
            if type(node) is TappedNode:
                if node.before:
                    lines.append(f"if due: {self.name(node.before)}(seen, {self.names(node.inputs)})")
                lines += [self._statement(node), *self._taps(node, node.outputs)]
            else:
                lines.append(self._statement(node))
            large = [var for var in (*node.inputs, *node.outputs) if var.size * var.dtype.itemsize >= _FREE_FROM_BYTES]
            if not large:
                continue
            spent = {var: None for var in large if last_users[var] is node and var.scope and var not in keep}
            if spent:
                lines.append(f"del {self.names(spent)}")
            if node.bodies or any(var.nbytes >= _CHECK_TIME_FROM_BYTES for var in node.outputs):
                lines.append(f"{self.name(devices.check_time)}()")
        return lines

    def _statement(self, node: Node) -> str:
        inputs = node.inputs
        if node.kernel is leave_loop:
            return f"if not {self.name(inputs[0])}: return ({self.names(inputs[1:])})"
        kernel = self._instrument(node) if self._instrument else node.kernel
        target = f"({self.names(node.outputs)})" if node.unpacks else self.name(node.outputs[0])
        if node.reuses:
            return f"{target} = {self.name(kernel)}({self.names(inputs)}out={self.name(node.reuses)})"
        if kernel in _OPERATORS:
            return f"{target} = {self.name(inputs[0])} {_OPERATORS[kernel]} {self.name(inputs[1])}"
        return f"{target} = {self.name(kernel)}({self.names(inputs)})"
