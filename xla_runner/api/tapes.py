"""Rewriting a module so that its calls to the host read their results from tapes, and log their arguments.

A tape is a new parameter with one row for each call, and a log is a new result of the same form. One state holds
them all, with a count of the calls so far, and is threaded through every computation that leads to a call.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from xla_runner.errors import InputError
from xla_runner.hlo import editing
from xla_runner.hlo.editing import Editor
from xla_runner.hlo.module import Computation, Instruction, Module, by_id, parameters, shape_of
from xla_runner.literals import shapes, types
from xla_runner.literals.shapes import ArrayShape, Shape
from xla_runner.literals.types import TOKEN
from xla_runner.proto.hlo_pb2 import HloModuleProto

_COUNT = ArrayShape(types.BY_NAME["s32"])


class Site(NamedTuple):
    """An instruction that calls the host. Tokens are left out of its arguments and results."""

    instruction: Instruction
    arguments: list[ArrayShape]
    results: list[ArrayShape]


def sites(module: Module, target: str) -> list[Site]:
    def arrays(leaves: Iterable[ArrayShape]) -> list[ArrayShape]:
        return [ArrayShape(leaf.type, leaf.dims) for leaf in leaves if leaf.type is not TOKEN]

    found = []
    for computation in module.proto.computations:
        if calls := [each for each in computation.instructions if each.custom_call_target == target]:
            known = by_id(computation)
            for call in calls:
                operands = tuple(shape_of(known[number]) for number in call.operand_ids)
                found.append(Site(call, arrays(shapes.leaves(operands)), arrays(shapes.leaves(shape_of(call)))))
    return found


def with_tapes(module: Module, calls: Sequence[Site], rows: Mapping[str, int]) -> Module:
    """The sites named in `rows` get tapes and logs of that length, in its order. The others give zeros."""
    return module.replace(proto=_Rewriter(module, calls, rows).rewritten())


def _stacked(leaves: Sequence[ArrayShape], rows: int) -> tuple[ArrayShape, ...]:
    return tuple(ArrayShape(leaf.type, (rows, *leaf.dims)) for leaf in leaves)


class _Rewriter:
    def __init__(self, module: Module, calls: Sequence[Site], rows: Mapping[str, int]) -> None:
        self._module = module
        self._sites = {site.instruction.name: site for site in calls}
        self._taped = list(rows)
        # For each taped site: the count, the tapes and the logs.
        self._state: Any = tuple(
            (_COUNT, _stacked(self._sites[name].results, count), _stacked(self._sites[name].arguments, count))
            for name, count in rows.items()
        )
        self._proto = editing.copy_of(module)
        del self._proto.computations[:]
        self._next_id = max(module.computations) + 1
        # These take the state as their last parameter, and return a pair of their result and the state.
        self._threaded: set[int] = set()

    def rewritten(self) -> HloModuleProto:
        for computation in self._module.proto.computations:
            if any(each.name in self._taped or self._calls_threaded(each) for each in computation.instructions):
                self._threaded.add(computation.id)
            if computation.id in self._threaded or any(each.name in self._sites for each in computation.instructions):
                computation = self._rewrite(computation)
            self._proto.computations.append(computation)
        return self._proto

    def _calls_threaded(self, instruction: Instruction) -> bool:
        return not self._threaded.isdisjoint(instruction.called_computation_ids)

    def _rewrite(self, original: Computation) -> Computation:
        computation = Computation()
        computation.CopyFrom(original)
        editor, count = Editor(self._proto, computation), len(parameters(original))
        is_entry, is_threaded = original.id == self._proto.entry_computation_id, original.id in self._threaded
        state: Any = None
        if is_threaded:
            state = self._start(editor, count) if is_entry else self._parameter(editor, self._state, count)
        made: dict[int, Instruction] = {}
        host_calls = {each.id for each in original.instructions if each.name in self._sites}
        for each in original.instructions:
            operands = [made[number] for number in each.operand_ids]
            if each.id in host_calls:
                pair = self._answer(editor, each, operands, state)
            elif self._calls_threaded(each):
                pair = self._control(editor, each, operands, state)
            else:
                made[each.id] = kept = editor.keep(each)
                if each.opcode == "get-tuple-element" and each.operand_ids[0] in host_calls:
                    # These pinned the call's results to the host's device.
                    kept.ClearField("sharding")
                    kept.ClearField("frontend_attributes")
                continue
            made[each.id] = editor.add("get-tuple-element", shape_of(each), [pair], id=each.id, name=each.name)
            state = editor.element(pair, [1]) if is_threaded else None
        result = made[original.root_id]
        if is_threaded:
            result = self._with_logs(editor, result, state) if is_entry else editor.tuple([result, state])
        editor.finish(result)
        return computation

    @staticmethod
    def _parameter(editor: Editor, shape: Shape, number: int = 0) -> Instruction:
        return editor.add("parameter", shape, parameter_number=number)

    @staticmethod
    def _zeros(editor: Editor, shape: ArrayShape) -> Instruction:
        return editor.add("broadcast", shape, [editor.constant(np.zeros((), shape.type.dtype))])

    def _start(self, editor: Editor, first_parameter: int) -> Instruction:
        slots = []
        for count, tapes, logs in self._state:
            read = [self._parameter(editor, tape, first_parameter + at) for at, tape in enumerate(tapes)]
            first_parameter += len(tapes)
            empty = [self._zeros(editor, log) for log in logs]
            slots.append(editor.tuple([self._zeros(editor, count), editor.tuple(read), editor.tuple(empty)]))
        return editor.tuple(slots)

    def _with_logs(self, editor: Editor, result: Instruction, state: Instruction) -> Instruction:
        paths = [(slot, 2, at) for slot, (_, _, logs) in enumerate(self._state) for at in range(len(logs))]
        own = [path for path, _ in shapes.leaf_paths(shape_of(result))]
        for alias in self._proto.input_output_alias.entries:
            alias.output_shape_index[:] = [own.index(tuple(alias.output_shape_index))]
        return editor.tuple(
            [*(editor.element(result, path) for path in own), *(editor.element(state, path) for path in paths)]
        )

    def _answer(self, editor: Editor, call: Instruction, operands: list[Instruction], state: Any) -> Instruction:
        """A tuple of the call's result and, if there is one, the state after it."""
        site = self._sites[call.name]
        tokens = [each for each in operands if shape_of(each) == ArrayShape(TOKEN)]
        if call.name in self._taped:
            results, state = self._play(editor, site, [each for each in operands if each not in tokens], state)
        else:
            results = [self._zeros(editor, leaf) for leaf in site.results]
        leaves = [*tokens, *results]
        result = leaves[0] if isinstance(shape_of(call), ArrayShape) else editor.tuple(leaves)
        return editor.tuple([result] if state is None else [result, state])

    def _play(
        self, editor: Editor, site: Site, arguments: list[Instruction], state: Instruction
    ) -> tuple[list[Instruction], Instruction]:
        slot = self._taped.index(site.instruction.name)
        count, tapes, logs = (editor.element(state, [slot, part]) for part in range(3))
        zero, one = editor.constant(np.zeros((), np.int32)), editor.constant(np.ones((), np.int32))
        results, written = [], []
        for at, leaf in enumerate(site.results):
            [row], start = _stacked([leaf], 1), [count, *[zero] * len(leaf.dims)]
            read = editor.add("dynamic-slice", row, [editor.element(tapes, [at]), *start], dynamic_slice_sizes=row.dims)
            results.append(editor.add("reshape", leaf, [read]))
        for at, (leaf, argument) in enumerate(zip(site.arguments, arguments, strict=True)):
            [row], start = _stacked([leaf], 1), [count, *[zero] * len(leaf.dims)]
            log, update = editor.element(logs, [at]), editor.add("reshape", row, [argument])
            written.append(editor.add("dynamic-update-slice", shape_of(log), [log, update, *start]))
        slots = [editor.element(state, [other]) for other in range(len(self._taped))]
        slots[slot] = editor.tuple([editor.add("add", _COUNT, [count, one]), tapes, editor.tuple(written)])
        return results, editor.tuple(slots)

    def _control(self, editor: Editor, each: Instruction, operands: list[Instruction], state: Any) -> Instruction:
        """A call, a conditional or a loop, as a pair of its result and the state after it."""
        called, shape = self._module.called(each), (shape_of(each), self._state)
        if each.opcode == "call":
            return self._call(editor, called[0], operands, state)
        if each.opcode == "conditional":
            pairs = [editor.tuple([operand, state]) for operand in operands[1:]]
            branches = [self._on_pair(branch) for branch in called]
            return editor.add("conditional", shape, [operands[0], *pairs], called_computation_ids=branches)
        if each.opcode != "while":
            raise InputError(f"{each.name}: a callback inside {each.opcode} cannot be given its results")
        body, condition = called
        parts = [self._on_pair(body, after=condition), self._on_pair(condition, result_only=True)]
        loop = editor.add("while", shape, [editor.tuple([operands[0], state])], called_computation_ids=parts)
        value = editor.element(loop, [0])
        return editor.tuple([value, self._state_after(editor, condition, value, editor.element(loop, [1]))])

    def _call(self, editor: Editor, callee: Computation, operands: list[Instruction], state: Any) -> Instruction:
        result = shape_of(by_id(callee)[callee.root_id])
        if callee.id in self._threaded:
            return editor.add("call", (result, self._state), [*operands, state], called_computation_ids=[callee.id])
        return editor.tuple([editor.add("call", result, operands, called_computation_ids=[callee.id]), state])

    def _state_after(self, editor: Editor, condition: Computation, value: Instruction, state: Any) -> Any:
        """A loop's condition cannot hand on a state, so whatever follows it evaluates it again."""
        if condition.id not in self._threaded:
            return state
        return editor.element(self._call(editor, condition, [value], state), [1])

    def _on_pair(self, callee: Computation, after: Computation | None = None, result_only: bool = False) -> int:
        """The id of a new computation that applies `callee` to a pair of its argument and the state."""
        computation = Computation(id=self._next_id, name=f"{callee.name}.with_tapes.{self._next_id}")
        self._next_id += 1
        editor = Editor(self._proto, computation)
        pair = self._parameter(editor, (shape_of(parameters(callee)[0]), self._state))
        value, state = editor.element(pair, [0]), editor.element(pair, [1])
        if after is not None:
            state = self._state_after(editor, after, value, state)
        result = self._call(editor, callee, [value], state)
        editor.finish(editor.element(result, [0]) if result_only else result)
        self._proto.computations.append(computation)
        return computation.id
