"""Writing small MLIR modules."""

import re


def typed(text):
    """`f32[2,3]` stands for `tensor<2x3xf32>`."""

    def tensor(found):
        element = {"c64": "complex<f32>", "c128": "complex<f64>"}.get(found[1], found[1])
        return f"tensor<{''.join(f'{size}x' for size in found[2].split(',') if size)}{element}>"

    return re.sub(r"\b(u?i\d+|b?f\d+(?:E\w+)?|c64|c128)\[([\d,?]*)\]", tensor, text)


def main(parameters, results, body, *others, header=""):
    """`body` defines %y, or one value for each of several `results`: %y0, %y1 and so on."""
    kinds = results.split("; ")
    names = "%y" if len(kinds) == 1 else ", ".join(f"%y{at}" for at in range(len(kinds)))
    listed = ", ".join(kinds)
    function = f"func.func @main({parameters}) -> ({listed}) {{\n{body}\nreturn {names} : {listed}\n}}"
    module = "\n".join([function, *others])
    return typed(f"module attributes {{{header}}} {{\n{module}\n}}" if header else module)
