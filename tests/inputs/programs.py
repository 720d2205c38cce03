"""Small modules, written without the noise of broadcasting their constants."""

import re

from tests.helpers import binary, hlo

REDUCERS = (binary("add"), binary("multiply"), binary("maximum"), binary("and", "pred", "all"))


def module(entry, *computations):
    """`f32[8] splat(6)` stands for a broadcast constant."""

    def expanded(text):
        pattern = r"(\w+) = (\w+)(\[[\d,]*\]) splat\((\S+)\)"
        return re.sub(pattern, r"\1_0 = \2[] constant(\4)\n \1 = \2\3 broadcast(\1_0), dimensions={}", text)

    return hlo(expanded(entry), *REDUCERS, *map(expanded, computations))


RELU6 = module(
    """x = f32[8,32] parameter(0) w = f32[32,32] parameter(1) zero = f32[8,32] splat(0) six = f32[8,32] splat(6)
    h = f32[8,32] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    low = f32[8,32] maximum(h, zero)
    high = f32[8,32] minimum(low, six), metadata={source_file="net.py" source_line=7}"""
)
SWITCH = module(
    "which = s32[] parameter(0) x = f32[8] parameter(1) y = f32[8] conditional(which, x, x, x), branch_computations={a, b, c}",
    "a { x = f32[8] parameter(0) first = f32[8] negate(x) }",
    "b { x = f32[8] parameter(0) second = f32[8] multiply(x, x) }",
    "c { x = f32[8] parameter(0) third = f32[8] add(x, x) }",
)
HALVING = module(
    "x = f32[16] parameter(0) loop = f32[16] while(x), condition=large, body=halve",
    """large { x = f32[16] parameter(0) zero = f32[] constant(0) limit = f32[] constant(40)
    top = f32[] reduce(x, zero), dimensions={0}, to_apply=maximum go = pred[] compare(top, limit), direction=GT }""",
    "halve { x = f32[16] parameter(0) half = f32[16] splat(0.5) halved = f32[16] multiply(x, half) }",
)
SLICE = module(
    "x = f32[12] parameter(0) at = s32[] parameter(1) y = f32[4] dynamic-slice(x, at), dynamic_slice_sizes={4}"
)
DEEP = module(
    "\n".join(
        [
            "x = f32[4,32] parameter(0) zero = f32[4,32] splat(0) one = f32[4,32] splat(1) h0 = f32[4,32] multiply(x, one)",
            *(
                f"""w{at} = f32[32,32] parameter({2 * at + 1}) b{at} = f32[32] parameter({2 * at + 2})
                d{at} = f32[4,32] dot(h{at}, w{at}), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}
                bias{at} = f32[4,32] broadcast(b{at}), dimensions={{1}} sum{at} = f32[4,32] add(d{at}, bias{at})
                h{at + 1} = f32[4,32] maximum(sum{at}, zero)"""
                for at in range(45)
            ),
        ]
    )
)
