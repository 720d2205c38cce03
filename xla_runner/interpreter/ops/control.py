"""Tuples, calls, loops and branches."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xla_runner.hlo.module import Computation, by_id
from xla_runner.interpreter import buffers, devices
from xla_runner.interpreter.builder import require
from xla_runner.interpreter.graph import Memory, Scope, Tree, Val, leave_loop
from xla_runner.interpreter.lowering import Lowering, Op, rule
from xla_runner.literals import shapes
from xla_runner.literals.shapes import ArrayShape
from xla_runner.literals.types import PRED, S32


def conform(b: Lowering, value: Tree, declared: Any) -> Tree:
    """`value` in the declared types, from which mixed precision lets it differ."""

    def leaf(shape: ArrayShape | Val, val: Val) -> Val:
        require(
            val.dims == shape.dims or b.mapping,
            f"a value of {list(val.dims)} stands for one of {list(shape.dims)}",
        )
        if val.type is shape.type:
            return val
        require(
            val.type.kind == shape.type.kind == "float",
            f"a value of {val.type} stands for one of {shape.type}",
        )
        return b.rounded(shape.type, val.dims, b.wide(val))._replace(dynamic=val.dynamic)

    return shapes.map_tree(leaf, declared, value)


@rule("tuple", elementwise=True, dynamic=True)
def _tuple(b: Lowering, op: Op, *elements: Tree) -> Tree:
    return elements


@rule("get-tuple-element", elementwise=True, dynamic=True)
def _get_tuple_element(b: Lowering, op: Op, operand: Tree) -> Tree:
    require(type(operand) is tuple, "its operand is not a tuple")
    return operand[op.proto.tuple_index]


@rule("copy", "opt-barrier", "domain", "add-dependency", elementwise=True, dynamic=True)
def _identity(b: Lowering, op: Op, operand: Tree, *_: Tree) -> Tree:
    return operand if type(operand) is Val and operand.type is op.type else conform(b, operand, op.shape)


@rule("after-all")
def _after_all(b: Lowering, op: Op, *_: Tree) -> Tree:
    # Effects already run in program order, so a token carries nothing.
    return b.token()


@rule("call", "fusion", elementwise=True, dynamic=True)
def _call(b: Lowering, op: Op, *operands: Tree) -> Tree:
    return b.call(b.called(op), operands)


def started(b: Lowering, op: Op, *parts: Tree) -> Tree:
    """The value of a start op: `parts`, then zeros for the context that a back end keeps."""
    assert not isinstance(op.shape, ArrayShape)
    return (*parts, *b.zeros(op.shape[len(parts) :]))


@rule("copy-start", dynamic=True)
def _copy_start(b: Lowering, op: Op, operand: Tree) -> Tree:
    return started(b, op, operand, operand)


@rule("async-start", dynamic=True)
def _async_start(b: Lowering, op: Op, *operands: Tree) -> Tree:
    result = b.call(b.called(op), operands)
    assert not isinstance(op.shape, ArrayShape)
    return started(b, op, operands if type(op.shape[0]) is tuple else operands[0], result)


@rule("async-update", dynamic=True)
def _async_update(b: Lowering, op: Op, state: Tree) -> Tree:
    return state


@rule("async-done", "copy-done", dynamic=True)
def _async_done(b: Lowering, op: Op, state: Tree) -> Tree:
    return state[1]


def _unchanged(body: Computation) -> set[int]:
    """Positions in the loop's state that the body hands straight back."""
    instructions = by_id(body)
    result = instructions[body.root_id]
    elements = [instructions[number] for number in result.operand_ids] if result.opcode == "tuple" else []
    return {
        position
        for position, element in enumerate(elements)
        if element.opcode == "get-tuple-element"
        and element.tuple_index == position
        and instructions[element.operand_ids[0]].opcode == "parameter"
    }


@rule("while", dynamic=True)
def _while(b: Lowering, op: Op, initial: Tree) -> Tree:
    body, condition = b.called(op, 0), b.called(op, 1)
    initial = conform(b, initial, op.shape)
    unchanged = _unchanged(body)

    def carried(state: Tree) -> list[Any]:
        if type(state) is not tuple:
            return [state]
        return shapes.leaves(tuple(part for position, part in enumerate(state) if position not in unchanged))

    def with_carried(vals: Sequence[Val]) -> Tree:
        if type(initial) is not tuple:
            return vals[0]
        rest = iter(vals)
        return tuple(part if at in unchanged else shapes.unflatten(part, rest) for at, part in enumerate(initial))

    start = [
        val._replace(dynamic=val.dynamic or bool(leaf.dynamic))
        for val, leaf in zip(carried(initial), carried(op.shape), strict=True)
    ]
    while True:
        with b.nested(Scope(b.scope, hoists=True)) as scope:
            state = with_carried([b.parameter(val) for val in start])
            proceed = b.call(condition, [state])
            require(type(proceed) is Val and proceed[:2] == (PRED, ()), "its condition must give pred[]")
            b.emit_many(leave_loop, [proceed.var, *scope.parameters], [], effect=True)
            following = carried(conform(b, b.call(body, [state]), initial))
            results = [b.dense(val) for val in following]
        if all(val.dynamic <= before.dynamic for val, before in zip(following, start, strict=True)):
            break
        start = [
            val._replace(dynamic=val.dynamic or after.dynamic) for val, after in zip(start, following, strict=True)
        ]
    updated = buffers.updated_parameters(scope)
    loop = b.compile(scope, results, donated=updated, unshared=updated, loop=op.proto.name)
    # A loop that makes no trip returns what it was given.
    memory = [Memory.FRESH if at in updated else at if at in loop.fresh else Memory.SHARED for at in range(len(start))]
    inputs = [*map(b.dense, start), *loop.captures]
    traits = {"memory": memory, "overwrites": updated, "effect": loop.effect, "bodies": [loop]}
    return with_carried(b.emit_vals(loop.call, inputs, start, **traits))


@rule("conditional", dynamic=True)
def _conditional(b: Lowering, op: Op, selector: Val, *operands: Tree) -> Tree:
    computations = b.module.called(op.proto)
    require(selector.type in (PRED, S32) and not selector.dims, "its selector must be pred[] or s32[]")
    require(len(operands) == len(computations), "it needs one operand for each branch")
    last, by_predicate = len(computations) - 1, selector.type is PRED

    def chosen(value: Any) -> int:
        return int(not value) if by_predicate else int(value) if 0 <= value <= last else last

    if selector.var.scope is None:
        branch = chosen(selector.var.constant)
        return conform(b, b.call(computations[branch], [operands[branch]]), op.shape)
    # Every branch takes all operands, so that one buffer can be handed to whichever runs.
    shared = list(dict.fromkeys(val.var for val in shapes.leaves(operands) if val.var.scope is not None))
    scopes, outcomes = [], []
    for computation, operand in zip(computations, operands, strict=True):
        with b.nested(Scope(b.scope)) as scope:
            own = {var: b.parameter_var(var.shape, var.dtype) for var in shared}
            argument = shapes.map_tree(lambda val, own=own: val._replace(var=own.get(val.var, val.var)), operand)
            result = shapes.leaves(conform(b, b.call(computation, [argument]), op.shape))
            outcomes.append([val._replace(var=b.dense(val)) for val in result])
            scopes.append(scope)
    updated = sorted({position for scope in scopes for position in buffers.updated_parameters(scope)})
    branches = [
        b.compile(scope, [val.var for val in outcome], donated=updated)
        for scope, outcome in zip(scopes, outcomes, strict=True)
    ]
    calls = [branch.call for branch in branches]

    def conditional(value: Any, *inputs: Any) -> Any:
        return calls[chosen(value)](*inputs)

    leaves = [vals[0]._replace(dynamic=any(val.dynamic for val in vals)) for vals in zip(*outcomes, strict=True)]
    results = b.emit_vals(
        conditional,
        [selector.var, *shared],
        leaves,
        memory=[
            Memory.FRESH if all(at in each.fresh for each in branches) else Memory.SHARED for at in range(len(leaves))
        ],
        overwrites=[1 + position for position in updated],
        effect=any(branch.effect for branch in branches),
        bodies=branches,
    )
    return shapes.unflatten(op.shape, results)


@rule("scan")
def _scan(b: Lowering, op: Op, *operands: Val) -> Tree:
    [axis] = op.proto.dimensions
    input_count = len(operands) - op.proto.num_carries
    stacked = op.leaves[: len(op.leaves) - op.proto.num_carries]
    [length] = {each.dims[axis] for each in operands[:input_count]} | {each.dims[axis] for each in stacked}
    order = range(length)[:: -1 if op.proto.is_reverse else 1]
    step = b.standalone(b.called(op))
    dtypes = [b.numerics.storage(leaf.type) for leaf in stacked]
    name = op.proto.name

    def scan(*arrays: Any) -> list[Any]:
        outputs = [np.empty(leaf.dims, dtype) for leaf, dtype in zip(stacked, dtypes, strict=True)]
        sources, targets = ([np.moveaxis(each, axis, 0) for each in group] for group in (arrays[:input_count], outputs))
        carries = arrays[input_count:]
        for position, _ in zip(order, devices.trips(name), strict=False):
            results = step.call(*[source[position] for source in sources], *carries)
            for target, result in zip(targets, results, strict=False):
                target[position] = result
            carries = results[len(outputs) :]
        return [*outputs, *carries]

    inputs = [b.dense(operand) for operand in operands]
    return shapes.unflatten(op.shape, b.emit_vals(scan, inputs, op.leaves, effect=step.effect, bodies=[step]))
