"""Hypothesis strategies for modules of one op family. Each gives `make(opaque)`, which returns HLO text.

With `opaque`, sub-computations mean the same but take the general path.
"""

import math

from hypothesis import strategies as st

from tests.helpers import binary, braces, hlo, shape

FLOATS = ["f32", "f64", "bf16", "f16"]
INTEGERS = ["s8", "s16", "s32", "s64", "u8", "u16", "u32", "u64"]
numbers = st.sampled_from(["f32", "s32", *FLOATS, *INTEGERS])


def extents(least_rank=0, most_rank=3, least=1, most=5):
    return st.lists(st.integers(least, most), min_size=least_rank, max_size=most_rank)


def subset(draw, items):
    return [item for item in items if draw(st.booleans())]


def parameter(draw, name, number, element, dims):
    layout = braces(draw(st.permutations(range(len(dims))))) if dims else ""
    return f"{name} = {shape(element, dims)}{layout} parameter({number})"


def monoid(draw, element):
    """An associative opcode and its identity."""
    if element in FLOATS:
        return draw(st.sampled_from([("add", "0"), ("maximum", "-inf"), ("minimum", "inf"), ("multiply", "1")]))
    bits = int(element[1:])
    lowest = -(1 << bits - 1) if element[0] == "s" else 0
    highest = lowest + (1 << bits) - 1
    ones = -1 if lowest else highest
    choices = {"add": 0, "multiply": 1, "maximum": lowest, "minimum": highest, "or": 0, "xor": 0, "and": ones}
    return draw(st.sampled_from(sorted(choices.items())))


@st.composite
def elementwise(draw):
    element, dims = draw(numbers), draw(extents(least=0))
    of = shape(element, dims)
    if element in FLOATS:
        unary = "negate abs sign floor ceil round-nearest-even round-nearest-afz tanh sine cosine logistic erf cbrt"
        pairs = "add subtract multiply maximum minimum atan2"
    else:
        unary = "not popcnt count-leading-zeros"
        pairs = "add subtract multiply divide remainder maximum minimum and or xor"
        pairs += " shift-left shift-right-logical shift-right-arithmetic"
    axes = subset(draw, range(len(dims)))
    lines = [
        parameter(draw, "v0", 0, element, dims),
        parameter(draw, "small", 1, element, [dims[axis] for axis in axes]),
        f"v1 = {of} broadcast(small), dimensions={braces(axes)}",
    ]
    count = draw(st.integers(3, 7))
    for number in range(2, count):
        a, b, c = (f"v{draw(st.integers(0, number - 1))}" for _ in range(3))
        opcode = draw(st.sampled_from([*unary.split(), *pairs.split(), "select", "clamp"]))
        if opcode == "select":
            direction = draw(st.sampled_from(["LT", "LE", "EQ", "NE", "GT", "GE"]))
            lines.append(f"p{number} = {shape('pred', dims)} compare({a}, {b}), direction={direction}")
        operands = {"select": f"p{number}, {b}, {c}", "clamp": f"{a}, {b}, {c}"}.get(opcode, f"{a}, {b}")
        lines.append(f"v{number} = {of} {opcode}({a if opcode in unary.split() else operands})")
    target = shape(draw(numbers), dims)
    lines += [f"cast = {target} convert(v0)", f"out = ({of}, {target}) tuple(v{count - 1}, cast)"]
    return lambda opaque: hlo("\n".join(lines))


@st.composite
def movement(draw):
    element, dims = draw(numbers), draw(extents(1))
    lines = [parameter(draw, "v0", 0, element, dims), f"fill = {element}[] parameter(1)", "at = s32[] parameter(2)"]
    count = draw(st.integers(1, 5))
    for number in range(count):
        x, rank = f"v{number}", len(dims)
        axis = draw(st.integers(0, rank - 1))
        kind = draw(
            st.sampled_from(
                ["transpose", "reverse", "slice", "pad", "concatenate", "broadcast", "reshape", "update", "window"]
            )
        )
        if kind == "transpose":
            order = draw(st.permutations(range(rank)))
            dims, text = [dims[each] for each in order], f"transpose({x}), dimensions={braces(order)}"
        elif kind == "reverse":
            text = f"reverse({x}), dimensions={braces(subset(draw, range(rank)))}"
        elif kind == "slice":
            starts = [draw(st.integers(0, size - 1)) for size in dims]
            parts = [
                (a, draw(st.integers(a + 1, size)), draw(st.integers(1, 3)))
                for a, size in zip(starts, dims, strict=True)
            ]
            dims = [len(range(*part)) for part in parts]
            text = f"slice({x}), slice={braces(f'[{a}:{b}:{c}]' for a, b, c in parts)}"
        elif kind == "pad":
            padding = []
            for size in dims:
                interior = draw(st.integers(0, 2))
                full = size + (size - 1) * interior
                low = draw(st.integers(1 - full, 2))
                padding.append((low, draw(st.integers(max(1 - full - low, -3), 2)), interior, full))
            dims = [low + high + full for low, high, _, full in padding]
            text = f"pad({x}, fill), padding={'x'.join('_'.join(map(str, each[:3])) for each in padding)}"
        elif kind == "concatenate":
            dims, text = (
                [*dims[:axis], 2 * dims[axis], *dims[axis + 1 :]],
                f"concatenate({x}, {x}), dimensions={{{axis}}}",
            )
        elif kind == "broadcast":
            dims = [*dims[:axis], draw(st.integers(1, 3)), *dims[axis:]]
            text = f"broadcast({x}), dimensions={braces(each for each in range(rank + 1) if each != axis)}"
        elif kind == "reshape":
            dims, text = draw(st.permutations([math.prod(dims[:axis]), *dims[axis:]])), f"reshape({x})"
        else:
            sizes, starts = [draw(st.integers(1, size)) for size in dims], ", ".join(["at"] * rank)
            if kind == "window":
                dims, text = sizes, f"dynamic-slice({x}, {starts}), dynamic_slice_sizes={braces(sizes)}"
            else:
                lines.append(f"patch{number} = {shape(element, sizes)} broadcast(fill), dimensions={{}}")
                text = f"dynamic-update-slice({x}, patch{number}, {starts})"
        lines.append(f"v{number + 1} = {shape(element, dims)} {text}")
    return lambda opaque: hlo("\n".join(lines))


@st.composite
def reduce(draw):
    element, dims = draw(numbers), draw(extents(1, 4, 0))
    dims[0] *= draw(st.sampled_from([1, 1, 37]))
    axes = subset(draw, range(len(dims)))
    opcode, identity = monoid(draw, element)
    kept = [size for axis, size in enumerate(dims) if axis not in axes]
    entry = f"""{parameter(draw, "x", 0, element, dims)}
      init = {element}[] constant({identity})
      out = {shape(element, kept)} reduce(x, init), dimensions={braces(axes)}, to_apply=f"""
    return lambda opaque: hlo(entry, binary(opcode, element, "f", opaque))


@st.composite
def argmax(draw):
    element, dims = draw(st.sampled_from(["f32", "bf16", "s8", "u8"])), draw(extents(1, most=80))
    axis = draw(st.integers(0, len(dims) - 1))
    direction, tie = draw(st.sampled_from(["GT", "LT"])), draw(st.sampled_from(["LT", "GT"]))
    extreme = {"s8": ("-128", "127"), "u8": ("0", "255")}.get(element, ("-inf", "inf"))[direction == "LT"]
    kept = dims[:axis] + dims[axis + 1 :]
    entry = f"""{parameter(draw, "x", 0, element, dims)}
      counts = {shape("s32", dims)} iota(), iota_dimension={axis}
      worst = {element}[] constant({extreme})
      zero = s32[] constant(0)
      out = ({shape(element, kept)}, {shape("s32", kept)}) reduce(x, counts, worst, zero),
        dimensions={{{axis}}}, to_apply=pick"""
    return lambda opaque: hlo(
        entry,
        f"""pick {{
          a = {element}[] parameter(0)
          i = s32[] parameter(1)
          b = {element}[] parameter(2)
          j = s32[] parameter(3)
          better = pred[] compare(a, b), direction={direction}
          equal = pred[] compare(a, b), direction=EQ
          earlier = pred[] compare(i, j), direction={tie}
          tied = pred[] and(equal, earlier)
          {"either = pred[] or(better, tied) first = pred[] copy(either)" if opaque else "first = pred[] or(better, tied)"}
          value = {element}[] select(first, a, b)
          index = s32[] select(first, i, j)
          both = ({element}[], s32[]) tuple(value, index)
        }}""",
    )


def window(draw, dims, *, dilates=True, crops=True, reverses=False):
    """The window attribute, its sizes, and the number of positions along each axis."""
    rows, counts = [], []
    for extent in dims:
        base, dilation = (draw(st.sampled_from([1, 1, 2, 3])) if dilates else 1 for _ in range(2))
        size, stride = draw(st.integers(1, 6 if len(dims) < 3 else 3)), draw(st.integers(1, 3))
        full, span = (extent - 1) * base + 1, (size - 1) * dilation + 1
        low = draw(st.integers(-min(2, full - 1) if crops else 0, 2 if crops else min(2, size - 1)))
        high = max(draw(st.integers(-1 if crops else 0, 2 if crops else min(2, size - 1))), span - full - low)
        rows.append((size, stride, f"{low}_{high}", base, dilation, int(reverses and draw(st.booleans()))))
        counts.append((full + low + high - span) // stride + 1)
    names = ["size", "stride", "pad", "lhs_dilate", "rhs_dilate", "rhs_reversal"]
    text = " ".join(
        f"{name}={'x'.join(map(str, column))}" for name, column in zip(names, zip(*rows, strict=True), strict=False)
    )
    return f"window={{{text}}}", [row[0] for row in rows], counts


@st.composite
def reduce_window(draw):
    element, dims = draw(numbers), draw(extents(1, most=9))
    opcode, identity = monoid(draw, element)
    attribute, _, counts = window(draw, dims)
    if draw(st.booleans()):
        dims = counts = [3, draw(st.integers(2, 40))]
        padding = draw(st.sampled_from([f"{dims[1] - 1}_0", f"0_{dims[1] - 1}"]))
        attribute = f"window={{size=1x{dims[1]} pad=0_0x{padding}}}"
    entry = f"""{parameter(draw, "x", 0, element, dims)}
      init = {element}[] constant({identity})
      out = {shape(element, counts)} reduce-window(x, init), {attribute}, to_apply=f"""
    return lambda opaque: hlo(entry, binary(opcode, element, "f", opaque))


@st.composite
def select_and_scatter(draw):
    element, dims = draw(st.sampled_from(["f32", "s32", "s8"])), draw(extents(1, most=7))
    attribute, _, counts = window(draw, dims, dilates=False, crops=False)
    entry = f"""{parameter(draw, "x", 0, element, dims)}
      {parameter(draw, "source", 1, element, counts)}
      zero = {element}[] constant(0)
      out = {shape(element, dims)} select-and-scatter(x, source, zero), {attribute}, select=keep, scatter=add"""
    keep = f"""keep {{ a = {element}[] parameter(0) b = {element}[] parameter(1)
      r = pred[] compare(a, b), direction={draw(st.sampled_from(["GE", "GT", "LE"]))} }}"""
    return lambda opaque: hlo(entry, keep, binary("add", element, opaque=opaque))


@st.composite
def dot(draw):
    element = draw(st.sampled_from(["f32", "bf16", "f64", "c64", "s8", "s32", "u32", "s64", "u64"]))
    result = draw(st.sampled_from({"s8": ["s8", "s32"], "bf16": ["bf16", "f32"]}.get(element, [element])))
    batch, summed, rows, columns = (draw(extents(0, 2, most=4)) for _ in range(4))
    sides, attributes = [], []
    for number, (name, free) in enumerate([("lhs", rows), ("rhs", columns)]):
        sizes = [*batch, *summed, *free]
        places = draw(st.permutations(range(len(sizes))))
        shared = len(batch) + len(summed)
        places[shared:] = sorted(places[shared:])
        sides.append(parameter(draw, name, number, element, [sizes[places.index(at)] for at in range(len(sizes))]))
        attributes.append(f"{name}_batch_dims={braces(places[: len(batch)])}")
        attributes.append(f"{name}_contracting_dims={braces(places[len(batch) : shared])}")
    out = f"out = {shape(result, batch + rows + columns)} dot(lhs, rhs), {', '.join(attributes)}"
    return lambda opaque: hlo("\n".join([*sides, out]))


@st.composite
def convolution(draw):
    element, spatial = draw(st.sampled_from(["f32", "s32", "bf16", "f64"])), draw(extents(1, 3))
    by_feature, by_batch = draw(st.sampled_from([(1, 1), (2, 1), (3, 1), (1, 2)]))
    batch, inputs, outputs = draw(extents(3, 3, most=3))
    attribute, sizes, counts = window(draw, spatial, reverses=True)
    digits = "012"[: len(spatial)]
    outputs *= by_feature * by_batch
    arrays = [
        dict(zip(f"bf{digits}", [batch * by_batch, inputs * by_feature, *spatial], strict=True)),
        dict(zip(f"io{digits}", [inputs, outputs, *sizes], strict=True)),
        dict(zip(f"bf{digits}", [batch, outputs, *counts], strict=True)),
    ]
    labels = ["".join(draw(st.permutations(list(each)))) for each in arrays]
    lhs, rhs, out = ([each[letter] for letter in label] for each, label in zip(arrays, labels, strict=True))
    entry = f"""{parameter(draw, "x", 0, element, lhs)}
      {parameter(draw, "k", 1, element, rhs)}
      out = {shape(element, out)} convolution(x, k), {attribute}, dim_labels={labels[0]}_{labels[1]}->{labels[2]},
        feature_group_count={by_feature}, batch_group_count={by_batch}"""
    return lambda opaque: hlo(entry)


def indexing(draw):
    """The dimension numbers that gather and scatter share."""
    dims = draw(extents(1, 4))
    batching = subset(draw, range(1, len(dims)))
    others = [axis for axis in range(len(dims)) if axis not in batching]
    indexed = draw(st.permutations(subset(draw, others) or others[:1]))
    dropped = subset(draw, others)
    sizes = [1 if axis in dropped + batching else draw(st.integers(1, size)) for axis, size in enumerate(dims)]
    slots = draw(
        st.permutations([*((axis, dims[axis]) for axis in batching), *((None, size) for size in draw(extents(0, 2)))])
    )
    batch = [size for _, size in slots]
    vector = draw(st.integers(0, len(batch)))
    implicit = len(indexed) == 1 and vector == len(batch) and draw(st.booleans())
    index_dims = batch if implicit else [*batch[:vector], len(indexed), *batch[vector:]]
    paired = [at + (at >= vector) for axis in batching for at, slot in enumerate(slots) if slot[0] == axis]
    part = [size for axis, size in enumerate(sizes) if axis not in dropped + batching]
    rank = len(batch) + len(part)
    offsets = sorted(draw(st.permutations(range(rank)))[: len(part)])
    remaining = iter(part), iter(batch)
    sliced = [next(remaining[axis not in offsets]) for axis in range(rank)]
    lists = [braces(each) for each in (offsets, dropped, indexed, batching, paired)]
    return dims, shape(draw(st.sampled_from(["s32", "s64", "u32"])), index_dims), sliced, sizes, vector, lists


@st.composite
def gather(draw):
    element = draw(numbers)
    dims, indices, sliced, sizes, vector, lists = indexing(draw)
    names = "offset_dims collapsed_slice_dims start_index_map operand_batching_dims start_indices_batching_dims"
    attributes = ", ".join(map("=".join, zip(names.split(), lists, strict=True)))
    entry = f"""{parameter(draw, "x", 0, element, dims)}
      at = {indices} parameter(1)
      out = {shape(element, sliced)} gather(x, at), {attributes}, index_vector_dim={vector}, slice_sizes={braces(sizes)}"""
    return lambda opaque: hlo(entry)


@st.composite
def scatter(draw):
    element = draw(numbers)
    dims, indices, sliced, _, vector, lists = indexing(draw)
    names = "update_window_dims inserted_window_dims scatter_dims_to_operand_dims input_batching_dims"
    attributes = ", ".join(map("=".join, zip([*names.split(), "scatter_indices_batching_dims"], lists, strict=True)))
    opcode, _ = monoid(draw, element)
    entry = f"""{parameter(draw, "x", 0, element, dims)}
      at = {indices} parameter(1)
      {parameter(draw, "updates", 2, element, sliced)}
      out = {shape(element, dims)} scatter(x, at, updates), {attributes}, index_vector_dim={vector}, to_apply=f"""
    return lambda opaque: hlo(entry, binary(opcode, element, "f", opaque))


@st.composite
def sort(draw):
    dims = draw(extents(1, 3, most=19))
    axis = draw(st.integers(0, len(dims) - 1))
    keys = draw(st.lists(st.sampled_from(["s8", "u8", "pred", "f32", "bf16", "f64", "s64"]), min_size=1, max_size=3))
    elements = [*keys, "s32"]
    lines = [
        f"{side}{at} = {each}[] parameter({2 * at + (side == 'b')})"
        for at, each in enumerate(elements)
        for side in "ab"
    ]
    for at in reversed(range(len(keys))):
        order = ", type=TOTALORDER" if keys[at] in FLOATS else ""
        operands = draw(st.sampled_from([f"a{at}, b{at}", f"b{at}, a{at}"]))
        strict = f"compare({operands}), direction={draw(st.sampled_from(['LT', 'GT']))}{order}"
        if at == len(keys) - 1:
            lines.append(f"less{at} = pred[] {strict}")
            continue
        lines += [f"strict{at} = pred[] {strict}", f"e{at} = pred[] compare(a{at}, b{at}), direction=EQ{order}"]
        forms = [f"t{at} = pred[] and(e{at}, less{at + 1})\nless{at} = pred[] or(strict{at}, t{at})"]
        lines.append(draw(st.sampled_from([*forms, f"less{at} = pred[] select(e{at}, less{at + 1}, strict{at})"])))
    entry = [parameter(draw, f"x{at}", at, each, dims) for at, each in enumerate(elements)]
    entry.append(
        f"out = ({', '.join(shape(each, dims) for each in elements)}) sort({', '.join(f'x{at}' for at in range(len(elements)))}),"
        f" dimensions={{{axis}}}, is_stable=true, to_apply=less"
    )
    comparator = "\n".join(lines)
    return lambda opaque: hlo("\n".join(entry), f"less {{ {comparator} {'r = pred[] copy(less0)' * opaque} }}")


@st.composite
def loop(draw):
    """Buffers that are updated, swapped, sliced and chosen among, which is where reuse of memory can go wrong."""
    of, state = "s32[8,256]", "(s32[], s32[8,256], s32[8,256], s32[8,256])"
    unpack = [f"state = {state} parameter(0)", "i = s32[] get-tuple-element(state), index=0"]
    lines = [*unpack, "zero = s32[] constant(0)", "one = s32[] constant(1)", "low = s32[] and(i, one)"]
    lines += [f"v{at} = {of} get-tuple-element(state), index={at + 1}" for at in range(3)]
    lines.append("odd = pred[] compare(low, one), direction=EQ")
    count = draw(st.integers(4, 10))
    for number in range(3, count):
        a, b = (f"v{draw(st.integers(0, number - 1))}" for _ in range(2))
        row = f"r{number} = s32[1,256] dynamic-slice({b}, low, zero), dynamic_slice_sizes={{1,256}}\n"
        forms = [
            f"{row} v{number} = {of} dynamic-update-slice({a}, r{number}, i, zero)",
            f"v{number} = {of} add({a}, {b})",
            f"v{number} = {of} reverse({a}), dimensions={{0}}",
            f"v{number} = {of} select(odd, {a}, {b})",
            f"v{number} = {of} conditional(odd, {a}, {b}), true_computation=mark, false_computation=same",
            f"flat{number} = s32[2048] reshape({a})\n n{number} = s32[2048] negate(flat{number})\n v{number} = {of} reshape(n{number})",
        ]
        lines.append(draw(st.sampled_from(forms)))
    results = ", ".join(f"v{draw(st.integers(0, count - 1))}" for _ in range(3))
    lines += ["next = s32[] add(i, one)", f"out = {state} tuple(next, {results})"]
    trips = draw(st.integers(0, 5))
    starts = ", ".join(draw(st.sampled_from(["x", "y", "z"])) for _ in range(3))
    return lambda opaque: hlo(
        f"""x = {of} parameter(0)
        y = {of} negate(x)
        z = {of} iota(), iota_dimension=0
        zero = s32[] constant(0)
        start = {state} tuple(zero, {starts})
        end = {state} while(start), condition=more, body=step
        first = {of} get-tuple-element(end), index=1
        changed = {of} add(first, z)
        out = ({state}, {of}, {of}) tuple(end, changed, y)""",
        f"same {{ x = {of} parameter(0) }}",
        f"""mark {{ x = {of} parameter(0)
          two = s32[] constant(2)
          row = s32[1,256] broadcast(two), dimensions={{}}
          r = {of} dynamic-update-slice(x, row, two, two) }}""",
        "\n".join(["more {", *unpack, f"n = s32[] constant({trips})", "go = pred[] compare(i, n), direction=LT }"]),
        "\n".join(["step {", *lines, "}"]),
    )


@st.composite
def large_chain(draw):
    """Arrays large enough to be cut into blocks, with broadcasts and reductions among them."""
    dims = draw(st.sampled_from([[1, 700, 400], [3, 5, 20000], [300000, 1, 2], [2, 2, 150000], [67, 67, 67]]))
    of = shape("s32", dims)
    lines = [f"v0 = {of} parameter(0)", "zero = s32[] constant(0)"]
    count = draw(st.integers(2, 7))
    for number in range(1, count):
        a, b = (f"v{draw(st.integers(0, number - 1))}" for _ in range(2))
        axes = subset(draw, range(3))
        kept = [axis for axis in range(3) if axis not in axes]
        small = shape("s32", [dims[axis] for axis in kept])
        forms = [
            f"v{number} = {of} multiply({a}, {b})",
            f"w{number} = {of} reverse({a}), dimensions={braces(axes)}\n v{number} = {of} subtract(w{number}, {b})",
            f"r{number} = {small} reduce({a}, zero), dimensions={braces(axes)}, to_apply=add\n"
            f"n{number} = {small} negate(r{number})\n"
            f"w{number} = {of} broadcast(n{number}), dimensions={braces(kept)}\n v{number} = {of} xor(w{number}, {b})",
        ]
        lines.append(draw(st.sampled_from(forms)))
    lines.append(f"out = ({of}, {of}) tuple(v{count - 1}, v{draw(st.integers(0, count - 1))})")
    return lambda opaque: hlo("\n".join(lines), binary("add", "s32"))


WITH_FAST_PATHS = [reduce, argmax, reduce_window, scatter, sort]
FAMILIES = [*WITH_FAST_PATHS, elementwise, movement, select_and_scatter, dot, convolution, gather, loop, large_chain]
