"""Every command with its flags and its help. What a command does is loaded only when it runs, so --help is instant."""

from importlib import import_module
from pathlib import Path
from typing import Any

import click

from . import flags

LITERAL_KINDS = ("record", "iteration", "literal", "arguments", "results")
_MODULE_KINDS = ("module", "hlo-proto", "snapshot")

_print = click.option("--print", "print_values", is_flag=True, help="Print the arguments and both results.")
_select = click.option(
    "--select", metavar="PART", help="Only this part of the literals, such as result.1 or arguments.0[2,:4]."
)
_iteration = click.option(
    "--iteration", type=click.IntRange(min=0), metavar="N", help="Only this iteration, counted from 0."
)


def _perform(file: str, function: str, given: dict[str, Any]) -> int | None:
    """The exit status of a function in a file beside this one."""
    status: int | None = getattr(import_module(f".{file}", __package__), function)(**given)
    return status


class _InOrder(click.Group):
    """Lists the commands as they stand here, the most used first."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_InOrder, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="xla-runner")
def command() -> None:
    """Run XLA programs on a real back end and on a numpy reference, and say whether they agree.

    Every command exits with 0 for a pass, 1 for a mismatch, 2 for an error and 3 when an output
    was not meaningfully compared.

    \b
    Example:
      xla-runner run model.hlo
    """


@command.command()
@click.argument("modules", nargs=-1, required=True, type=flags.PATH, metavar="MODULE...")
@flags.checking
@click.option("--record", type=flags.PATH, metavar="FILE", help="Write each iteration's arguments and results.")
@flags.recorded_on
@_print
@flags.coverage
@click.option("--isolate", is_flag=True, help="Check each distinct piece by itself, so that a model of any size fits.")
@click.option("--budget", type=float, metavar="SECONDS", help="With --isolate: the time to plan for. Default: 30.")
@flags.suite
def run(**given: Any) -> int | None:
    """Run modules on a platform and on a reference, and compare.

    MODULE is a file in any module format, a folder of them such as an XLA dump, or - for standard input.

    \b
    Example:
      xla-runner run model.hlo --iterations 10 --record model.pb
    """
    return _perform("run", "run", given)


@command.command()
@click.argument("module", type=flags.PATH)
@click.argument("inputs", type=flags.PATH, required=False, metavar="[RECORD]")
@flags.combined(flags.target, flags.recorded_on, flags.repeat, flags.bounds, flags.reading)
@_print
@flags.coverage
@flags.html
@flags.as_json
def replay(**given: Any) -> int | None:
    """Run recorded arguments, and compare with the recorded answer.

    The answer is the record's reference_result, or else its result. A snapshot needs no RECORD.

    \b
    Example:
      xla-runner replay model.hlo model.pb
    """
    return _perform("run", "replay", given)


@command.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
@click.option(
    "--executions", type=flags.COUNT, default=3, metavar="N", help="Check the first N of each program. Default: 3."
)
@click.option(
    "--max-disk",
    type=click.FloatRange(0, min_open=True),
    default=2000,
    metavar="MB",
    help="The most that the recording may take. Default: 2000.",
)
@click.option(
    "--keep",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Leave each program and its executions here, as goldens.",
)
@click.option("--platform", metavar="P", help="Where to run each program again. Default: where the script ran it.")
@flags.combined(flags.compiling, flags.bounds)
@click.option("--junit", type=flags.PATH, metavar="FILE", help="Also write JUnit XML.")
@flags.combined(flags.html, flags.as_json)
def watch(**given: Any) -> int | None:
    """Run a JAX script unchanged, then check what it executed.

    Each program is checked on the arguments that it really used, and against the result that it really got.
    Exits with 2 if the script failed, and with 3 if it ran nothing.

    \b
    Example:
      xla-runner watch -- python train.py --steps 100
    """
    return _perform("watch", "watch", given)


@command.command()
@click.argument("module", type=flags.PATH)
@flags.checking
@click.option("--record", type=flags.PATH, metavar="FILE", help="Write each iteration's arguments and results.")
@click.option(
    "--nonfinite", is_flag=True, help="Count NaN or infinity in the result as a fault, even if both sides agree."
)
@flags.combined(flags.html, flags.as_json)
def blame(**given: Any) -> int | None:
    """Name the instructions and the pass behind a failure.

    That is a mismatch, a crash, a hang or a compile error. Exits with 1 when it finds one.
    Without one, it says where the rounding error comes from.

    \b
    Example:
      xla-runner blame model.hlo --inputs model.pb --html blame.html
    """
    return _perform("diagnose", "blame", given)


@command.command()
@click.argument("module", type=flags.PATH)
@flags.output_folder("module.hlo, module.pb and report.md")
@click.option(
    "--test",
    metavar="COMMAND",
    help="Keep this command's exit status instead. It gets the module's path, or {module} and {inputs}.",
)
@click.option(
    "--budget", type=click.FloatRange(0, min_open=True), metavar="SECONDS", help="Stop then, and keep the best so far."
)
@flags.combined(flags.checking, flags.as_json)
def reduce(**given: Any) -> int | None:
    """Shrink a failing module, and write a bug report.

    Exits with 1 when there was a mismatch, a crash, a hang or a compile error to reduce.

    \b
    Example:
      xla-runner reduce model.hlo --inputs model.pb --output bug/
    """
    return _perform("diagnose", "reduce", given)


@command.command()
@click.argument("source", type=flags.PATH, metavar="DUMP|MODULE")
@flags.target
@click.option(
    "--target",
    metavar="GPU",
    help="Compile for a100, h100, b200 or a dump's gpu_target_config file, with no card.",
)
@click.option("--keep", type=flags.PATH, metavar="DIR", help="Leave the module's dump in this new folder.")
@click.option(
    "-k",
    "--filter",
    "patterns",
    multiple=True,
    metavar="PATTERN",
    help="Only the dump's modules whose name holds this.",
)
@flags.combined(flags.inputs, flags.generation, flags.bounds, flags.reading)
@click.option(
    "--output",
    "-o",
    type=flags.PATH,
    metavar="DIR",
    help="Write the wrong change as before.hlo, after.hlo and inputs.pb.",
)
@flags.as_json
def passes(**given: Any) -> int | None:
    """Name the first compiler pass that changes a module's meaning.

    DUMP is a folder that --xla_dump_hlo_pass_re wrote, for any back end. A MODULE is compiled first. Exits with 1 for
    a wrong pass, and with 3 if none is wrong but a dump could not be evaluated.

    \b
    Example:
      xla-runner passes model.hlo --platform gpu --target h100
    """
    return _perform("passes", "passes", given)


@command.command()
@click.argument("actual", type=flags.PATH, metavar="A")
@click.argument("expected", type=flags.PATH, required=False, metavar="[B]")
@flags.combined(flags.bounds, flags.recorded_on, flags.html, flags.as_json)
def compare(**given: Any) -> int | None:
    """Compare literal files or folders, with B as the expected side.

    With A alone, a record's result is compared with its reference_result.

    \b
    Example:
      xla-runner compare gpu.npz cpu.npz --rel-error-bound 1e-3
    """
    return _perform("compare", "compare", given)


@command.command()
@click.argument("file", type=flags.PATH)
@flags.combined(_select, _iteration)
@click.option("--values", "--print", "values", is_flag=True, help="Print the values, not their statistics.")
@flags.combined(flags.reading, flags.as_json)
def show(**given: Any) -> int | None:
    """Describe a module, or the literals in a file.

    \b
    Example:
      xla-runner show model.pb --select 'result.0[:4]' --values --json
    """
    return _perform("files", "show", given)


@command.command()
@click.argument("source", type=flags.PATH, metavar="IN")
@click.argument("target", type=flags.PATH, metavar="OUT")
@click.option(
    "--to", "kind", type=click.Choice([*LITERAL_KINDS, *_MODULE_KINDS]), help="Which protobuf message OUT holds."
)
@flags.combined(_select, _iteration, flags.reading)
def convert(**given: Any) -> int | None:
    """Convert among module formats, or among literal formats.

    The suffix of OUT chooses the encoding: .hlo or .mlir for modules, .npy, .npz or .txt for literals,
    and .pb, .pbtxt or .json for either. Add .gz to compress.

    \b
    Example:
      xla-runner convert model.pb logits.npy --select result.0
    """
    return _perform("files", "convert", given)


@command.command()
@click.argument("module", type=flags.PATH)
@click.option("--profile", is_flag=True, help="Run it, and add the times.")
@click.option(
    "--diff",
    "other",
    type=flags.PATH,
    metavar="B",
    help="Show what changed from MODULE to B; exit with 1 if anything did.",
)
@click.option(
    "--max-peak-bytes", type=click.IntRange(min=0), metavar="N", help="Exit with 1 if the peak memory is above N."
)
@click.option("--dot", is_flag=True, help="Print a graph for Graphviz.")
@flags.combined(flags.inputs, flags.target, flags.reading, flags.as_json)
def plan(**given: Any) -> int | None:
    """Describe the optimised, scheduled graph that a platform runs.

    MODULE and B may also be plans that --json printed.

    \b
    Example:
      xla-runner plan model.hlo --dot | dot -Tsvg > plan.svg
    """
    return _perform("plan", "plan", given)


@command.command()
@flags.as_json
def platforms(**given: Any) -> int | None:
    """List the platforms that work here, and how to get the rest.

    \b
    Example:
      xla-runner platforms
    """
    return _perform("platforms", "platforms", given)


@command.command("exec")
@click.option("--module", type=flags.PATH, required=True, metavar="FILE", help="The module, in any format.")
@click.option("--arguments", type=flags.PATH, required=True, metavar="FILE", help="An ArgumentsProto.")
@click.option("--results", type=flags.PATH, required=True, metavar="FILE", help="Where to write the ResultsProto.")
@flags.combined(flags.target, flags.reading)
def execute(**given: Any) -> int | None:
    """Run one call of the runner protocol.

    The files are binary, unless their names end in .pbtxt. The function `main` is always the entry.

    \b
    Example:
      xla-runner exec --module=model.mlir --function=main --arguments=in.pb --results=out.pb
    """
    return _perform("serve", "execute", given)


@command.command()
@click.argument("signature", required=False)
@flags.output_folder("the module, its specs and its golden")
@click.option(
    "--preset",
    type=click.Choice(["llvm-inline-oz", "llvm-regalloc-evict"]),
    help="One of LLVM's signatures, in place of SIGNATURE.",
)
@click.option(
    "--constant",
    "constants",
    multiple=True,
    metavar="[NAME=]VALUE",
    help="The value of every output, or of one. `always` is 1 and `never` 0.",
)
@click.option("--output-spec", metavar="FILE", help="The outputs, as in LLVM's output_spec.json.")
@click.option("--force", is_flag=True, help="Replace files in DIR that are not a mock's.")
@flags.as_json
def mock(**given: Any) -> int | None:
    """Build a module with given named inputs and outputs.

    SIGNATURE is TensorSpec JSON, a signature in HLO's notation, or a module. Without --constant, each output is
    a hash of all inputs, so that miswired ones show.

    \b
    Example:
      xla-runner mock '(image: f32[1,8,8], gain: f32[]) -> (score: f32[1])' --output mock/
    """
    return _perform("mocks", "mock", given)


@command.command()
@click.argument("module", type=flags.PATH)
@click.option("--channel", type=flags.PATH, required=True, metavar="BASE", help="The pipes are BASE.in and BASE.out.")
@click.option("--record", type=flags.PATH, metavar="FILE", help="Keep each decision as an iteration, for `replay`.")
@flags.combined(flags.target, flags.reading, flags.as_json)
def advise(**given: Any) -> int | None:
    """Answer one run of LLVM with a model.

    Features are bound to parameters by name. Start the compiler once BASE.in exists, or
    make both pipes first with mkfifo.

    \b
    Example:
      xla-runner advise mock/module.hlo --channel pipe --record decisions.pb
    """
    return _perform("mocks", "advise", given)


_folders = click.argument("folders", nargs=-1, required=True, type=flags.PATH, metavar="DIR...")
_storing = flags.combined(
    _folders,
    *(flags.target, flags.reference, flags.generation, flags.bounds, flags.reading),
    click.option(
        "--expect-failure",
        "expected_failure",
        metavar="REASON",
        help="Store the reference's answer, and expect the platform to miss it.",
    ),
    *(flags.selection, flags.as_json),
)


@command.group()
def golden() -> None:
    """Keep a folder of modules and their answers, for CI.

    \b
    Example:
      xla-runner golden record goldens/ && xla-runner golden check goldens/
    """


@golden.command()
@_storing
def record(**given: Any) -> int | None:
    """Store an answer for each module that has none, if the reference accepts it.

    \b
    Example:
      xla-runner golden record goldens/ --iterations 3
    """
    return _perform("golden", "each", {"action": "record", **given})


@golden.command()
@flags.combined(_folders, flags.target, flags.repeat, flags.bounds, flags.suite)
def check(**given: Any) -> int | None:
    """Replay every golden. A mismatch, a changed module, a missing golden and an empty folder all fail.

    \b
    Example:
      xla-runner golden check goldens/ --jobs 4 --junit results.xml
    """
    return _perform("golden", "each", {"action": "check", **given})


@golden.command()
@_storing
def update(**given: Any) -> int | None:
    """Store again the goldens that no longer hold, and show what changed.

    \b
    Example:
      xla-runner golden update goldens/ --filter attention
    """
    return _perform("golden", "each", {"action": "update", **given})
