"""Tuples, calls, loops and branches. What a region uses from outside becomes an operand."""

from collections.abc import Sequence

from xla_runner.stablehlo.program import Entries, Op, Region
from xla_runner.stablehlo.walking import RULES, Body, Results, rule
from xla_runner.stablehlo.writing import Value

_SIMPLE_FIELDS = frozenset(("k", "largest", "is_stable"))


@rule("tuple")
def _tuple(b: Body, op: Op, *elements: Value) -> Value:
    return b.tuple(elements)


@rule("get_tuple_element", "index")
def _get_tuple_element(b: Body, op: Op, whole: Value) -> Value:
    return b.element(whole, op.fields["index"])


@rule("optimization_barrier")
def _optimization_barrier(b: Body, op: Op, *operands: Value) -> Value:
    return b.add("opt-barrier", b.shape, [b.packed(operands)])


@rule("after_all create_token")
def _after_all(b: Body, op: Op, *tokens: Value) -> Value:
    return b.add("after-all", b.shape, tokens)


@rule("mhlo.add_dependency")
def _add_dependency(b: Body, op: Op, *operands: Value) -> Value:
    return b.add("add-dependency", b.shape, operands)


@rule("func.call", "callee no_inline arg_attrs res_attrs")
def _call(b: Body, op: Op, *operands: Value) -> Value:
    return b.add("call", b.shape, operands, called_computation_ids=[b.function(op.fields["callee"])])


def as_named_op(b: Body, op: Op, name: str, fields: Entries, operands: Sequence[Value]) -> Results | None:
    """A portable artifact has no CHLO or MHLO, so it holds such an op under its name. None if this is no such op."""
    found = RULES.get(name) if name.startswith(("chlo.", "mhlo.")) else None
    # Structures and regions are spelt otherwise there.
    if not found or op.regions or not fields.own <= _SIMPLE_FIELDS & (found.fields or frozenset()):
        return None
    return found.write(b, op._replace(name=name, fields=fields), *operands)


@rule("composite", "name composite_attributes decomposition version")
def _composite(b: Body, op: Op, *operands: Value) -> Results:
    name, fields = op.fields["name"], op.fields.get("composite_attributes", Entries())
    # The decomposition of such a one is XLA's approximation, not its meaning.
    if results := as_named_op(b, op, name, fields, operands):
        return results
    return b.add("call", b.shape, operands, called_computation_ids=[b.function(op.fields["decomposition"])])


@rule("mhlo.fusion", "fusion_kind output_operand_aliases")
@rule("sdy.named_computation", "name in_shardings out_shardings")
@rule("stablehlo.async_start")
def _call_region(b: Body, op: Op, *operands: Value) -> Value:
    return called_region(b, op.regions[0], operands, "region")


def called_region(b: Body, region: Region, operands: Sequence[Value], name: str) -> Value:
    body, captured = Body(b.walk, name, b), b.captures(region)
    body.parameters(region)
    passed = [b.value(number) for number in captured]
    body.bind(captured, [body.parameter(each.shape) for each in passed])
    root = body.packed(body.run(region))
    return b.add("call", root.shape, [*operands, *passed], called_computation_ids=[body.finish(root)])


@rule("stablehlo.async_done")
def _async_done(b: Body, op: Op, future: Value) -> Value:
    return future


def _with_one_parameter(b: Body, name: str, numbers: Sequence[int], argument: Value) -> Body:
    """A computation that is given the values `numbers` in `argument`."""
    body = Body(b.walk, name, b)
    body.bind(numbers, body.unpacked(body.parameter(argument.shape), len(numbers)))
    return body


@rule("while")
def _while(b: Body, op: Op, *initial: Value) -> Results:
    captured = b.captures(*op.regions)
    state = b.packed([*initial, *map(b.value, captured)])

    def computation(name: str, region: Region, handed_on: Sequence[int]) -> int:
        body = _with_one_parameter(b, name, [*region.arguments, *captured], state)
        return body.finish(body.packed([*body.run(region), *map(body.value, handed_on)]))

    condition, step = computation("condition", op.regions[0], ()), computation("body", op.regions[1], captured)
    loop = b.add("while", state.shape, [state], called_computation_ids=[step, condition])
    if not captured:
        return loop
    return [b.element(loop, position) for position in range(len(initial))]


@rule("if case")
def _conditional(b: Body, op: Op, selector: Value) -> Value:
    arguments, branches = [], []
    for region in op.regions:
        captured = b.captures(region)
        arguments.append(b.packed([b.value(number) for number in captured]))
        body = _with_one_parameter(b, "branch", captured, arguments[-1])
        branches.append(body.finish(body.packed(body.run(region))))
    return b.add("conditional", b.shape, [selector, *arguments], called_computation_ids=branches)
