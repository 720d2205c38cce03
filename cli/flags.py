"""The flags that several commands share, under the names of the library's options."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path, allow_dash=True, readable=False)
COUNT = click.IntRange(min=1)


def combined(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(function: Command) -> Command:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _pairs(_: click.Context, option: click.Parameter, items: tuple[str, ...]) -> dict[str, str]:
    pairs = {}
    for item in items:
        name, equals, value = item.partition("=")
        if not name or (not equals and option.name == "arguments"):
            raise click.BadParameter(f"{item!r} is not of the form NAME=VALUE")
        pairs[name.strip()] = value if equals else "true"
    return pairs


def _sizes(context: click.Context, option: click.Parameter, items: tuple[str, ...]) -> dict[str, int]:
    pairs = _pairs(context, option, items)
    for name, size in pairs.items():
        if not size.strip().isdecimal():
            raise click.BadParameter(f"the size of {name} must be a whole number, as in {name}=8")
    return {name: int(size) for name, size in pairs.items()}


def _pair_option(flag: str, name: str, help: str) -> Callable[[Command], Command]:
    return click.option(flag, name, multiple=True, metavar="NAME=VALUE", callback=_pairs, help=help)


as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, one object a line, and nothing else.")
html = click.option("--html", type=PATH, metavar="FILE", help="Also write the report as one self-contained page.")

reading = combined(
    click.option(
        "--input-format",
        type=click.Choice(["hlo", "stablehlo", "pb", "pbtxt"]),
        help="The module's format. Default: recognised by content.",
    ),
    click.option("--function", metavar="NAME", help="The function or computation to run. Default: the entry."),
    click.option(
        "--dim",
        "dims",
        multiple=True,
        metavar="NAME=SIZE",
        callback=_sizes,
        help="The size of a symbolic dimension. Default: as --inputs has it.",
    ),
    click.option("--replicas", type=COUNT, metavar="N", help="The replica count, where the module does not give it."),
    click.option("--partitions", type=COUNT, metavar="N", help="The partition count, likewise."),
)
compiling = combined(
    _pair_option("--xla-flag", "xla_flags", "An XLA debug option for that platform. Repeatable."),
    click.option("--timeout", type=float, metavar="SECONDS", help="The limit for each execution. Default: 600."),
    click.option(
        "--plugin",
        "plugins",
        multiple=True,
        metavar="MODULE",
        help="A Python module or file that registers custom calls.",
    ),
)
target = combined(
    click.option("--platform", metavar="P", help="Where to run; see `xla-runner platforms`. Default: cpu."), compiling
)
reference = combined(
    click.option("--reference-platform", metavar="P", help="What to compare with, or `none`. Default: interpreter."),
    _pair_option("--reference-xla-flag", "reference_xla_flags", "An XLA debug option for the reference platform."),
)
reference_module = click.option(
    "--reference-module",
    type=PATH,
    metavar="FILE",
    help="The module that the reference runs, such as the one before a pass. Default: the same.",
)
recorded_on = click.option(
    "--recorded-on",
    metavar="P",
    help="Where the stored answer was made: cpu, gpu, tpu or iree. Default: as the file says, or else cpu.",
)
bounds = combined(
    click.option(
        "--abs-error-bound",
        type=float,
        metavar="X",
        help="Use XLA's fixed rule: an element fails if it exceeds both bounds.",
    ),
    click.option(
        "--rel-error-bound",
        type=float,
        metavar="X",
        help="The other bound of that rule. One that is not given is 0.",
    ),
)
generation = combined(
    _pair_option("--arg", "arguments", "Set one parameter, by name or number: 3, [1,2], 0..9, normal(0,1) or @FILE."),
    click.option(
        "--iterations",
        type=COUNT,
        metavar="N",
        help="How many sets of arguments. Default: as many as add coverage, or all in the file.",
    ),
    click.option(
        "--seed", type=click.IntRange(min=0), metavar="S", help="The seed of generated arguments. Default: 0."
    ),
    click.option(
        "--edge-cases/--no-edge-cases",
        default=None,
        help="Mix in NaN, infinities, signed zeros and extremes; or leave out even bad starts and large integers.",
    ),
)
inputs = click.option(
    "--inputs", type=PATH, metavar="FILE", help="Arguments in any literal format. Default: generated."
)
coverage = click.option("--coverage", is_flag=True, help="List the instructions that the arguments did not exercise.")
repeat = click.option("--repeat", type=COUNT, metavar="N", help="Run each iteration N times, to catch races.")


def output_folder(contents: str) -> Callable[[Command], Command]:
    return click.option("--output", "-o", type=PATH, required=True, metavar="DIR", help=f"Where to write {contents}.")


def _shard(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    index, _slash, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        raise click.BadParameter(f"{text!r} is not I/N with I from 1 to N")
    return int(index), int(count)


selection = combined(
    click.option(
        "-k",
        "--filter",
        "patterns",
        multiple=True,
        metavar="PATTERN",
        help="Only modules whose path holds this text or fits this glob; with --isolate, pieces by name or opcode.",
    ),
    click.option("--shard", metavar="I/N", callback=_shard, help="Only every Nth module, from the Ith on."),
    click.option("-j", "--jobs", type=COUNT, metavar="N", help="Check N modules at a time. Default: 1."),
    click.option(
        "--case-timeout",
        type=click.FloatRange(0, 1e6, min_open=True),
        metavar="SECONDS",
        help="The limit for all of one module's work.",
    ),
)
suite = combined(
    selection,
    click.option("--scheduler", metavar="ADDRESS", help="Check the modules on this Dask cluster."),
    click.option("--junit", type=PATH, metavar="FILE", help="Also write JUnit XML."),
    click.option("--markdown", type=PATH, metavar="FILE", help="Also write a Markdown summary."),
    click.option(
        "--failures", type=PATH, metavar="DIR", help="Keep each mismatching module's first failing iteration here."
    ),
    html,
    as_json,
)
checking = combined(target, reference, reference_module, inputs, generation, repeat, bounds, reading)


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were used, so that the library's defaults apply to the rest."""
    return {
        name: value
        for name, value in flags.items()
        if value is not None and (value is not False or name == "edge_cases") and value not in ((), {})
    }


def with_plugins_loaded(flags: dict[str, Any]) -> dict[str, Any]:
    """`given`, for library calls that take no plugins."""
    from xla_runner.checking import plugins

    plugins.load_all(flags["plugins"])
    return given({**flags, "plugins": None})
