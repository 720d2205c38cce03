"""From the arguments that the MLIR takes to those of the user's function: platform, sizes and dropped arguments."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from xla_runner.errors import InputError
from xla_runner.literals import shapes
from xla_runner.literals.records import Iteration
from xla_runner.literals.shapes import Dims
from xla_runner.stablehlo import symbols
from xla_runner.stablehlo.export import Export

PLATFORM_INDEX = "_platform_index"
_JAX_PLATFORMS = {"gpu": ("cuda", "rocm", "gpu"), "tpu": ("tpu",)}


@dataclass
class _Parameter:
    # In the MLIR's signature; None if it was dropped from that.
    position: int | None
    # Each a number, an expression, or "?". None for a token or a tuple, and for an unknown rank.
    dims: Sequence[str] | None
    name: str = ""
    element: str = ""
    # The MLIR does not know all its sizes.
    is_open: bool = False


@dataclass
class Binding:
    constants: list[tuple[int, int]] = field(default_factory=list)
    parameters: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def bind(
    signature: Sequence[Mapping[str, Any]],
    assertions: Sequence[str],
    export: Export | None,
    platform: str,
    dims: Mapping[str, int],
    given: Callable[[], Iteration] | None,
) -> Binding:
    """`signature` and `assertions` are as the worker gives them."""
    binding = Binding()
    constants = {at: each["constant"] for at, each in enumerate(signature) if each["constant"]}
    # Older exports take each size as a scalar, which has no name.
    scalars = (at for at, each in enumerate(signature) if each["type"].get("dims") == [] and not export)
    constants |= {at: str(at) for at in scalars if str(at) in dims and signature[at]["type"]["element"][0] in "su"}
    parameters = [_declared(at, each) for at, each in enumerate(signature)]
    iteration = given() if given else None
    if export and iteration and _is_for_the_mlir(iteration, signature, export):
        export = None if len(iteration.arguments) == len(signature) else export._replace(arguments=[])
    if not export and PLATFORM_INDEX in constants.values():
        constants = {at: name for at, name in constants.items() if name != PLATFORM_INDEX}
        parameters[0].name = PLATFORM_INDEX
        binding.notes.append(
            "parameter 0 chooses among platforms, which only the file that jax.export serialises lists"
        )
    parameters = [each for each in parameters if each.position not in constants]
    if export and export.arguments:
        parameters = _as_exported(parameters, export)
    elif assertions:
        _name_dimensions(parameters, symbols.specifications(assertions[0]))
    found = _given_dims(parameters, iteration)
    equations = [
        pair
        for each, sizes in zip(parameters, found, strict=True)
        if each.dims is not None and sizes is not None and len(sizes) == len(each.dims)
        for pair in zip(each.dims, sizes, strict=True)
    ]
    sizes = symbols.solve(equations, dims)
    _require_sizes(parameters, found, sizes, [name for name in constants.values() if name != PLATFORM_INDEX])
    if export:
        sizes[PLATFORM_INDEX] = _platform_index(export, platform) or 0
        binding.notes += platform_notes(export, platform)
    binding.constants = [(at, sizes[name]) for at, name in constants.items()]
    for number, (parameter, own) in enumerate(zip(parameters, found, strict=True)):
        concrete = _concrete(number, parameter, own, sizes) if parameter.is_open else None
        source = {"element": parameter.element} if parameter.position is None else {"position": parameter.position}
        binding.parameters.append({"dims": concrete, **source})
    return binding


def _declared(position: int, argument: Mapping[str, Any]) -> _Parameter:
    kind = argument["type"]
    is_ranked_array = kind.get("dims") is not None and kind["element"] != "token"
    dims = ["?" if size < 0 else str(size) for size in kind["dims"]] if is_ranked_array else None
    return _Parameter(position, dims, argument["name"], kind.get("element", ""), kind.get("unbounded", False))


def _is_for_the_mlir(iteration: Iteration, signature: Sequence[Mapping[str, Any]], export: Export) -> bool:
    """Whether the inputs are for the MLIR's own signature, as those are that were recorded from its text."""
    count, tokens = len(iteration.arguments), sum(each["type"].get("element") == "token" for each in signature)
    is_for_the_function = count == len(export.arguments) + (0 if iteration.plain else tokens)
    return not is_for_the_function and count in (len(signature), len(export.kept))


def _as_exported(parameters: list[_Parameter], export: Export) -> list[_Parameter]:
    # Tokens come first.
    leading = len(parameters) - len(export.kept)
    if leading < 0 or not set(export.kept) <= set(range(len(export.arguments))):
        raise InputError("the arguments that the export lists are not those of its module")
    kept, exported = dict(zip(export.kept, parameters[leading:], strict=True)), []
    for position, argument in enumerate(export.arguments):
        parameter = kept.get(position) or _Parameter(None, argument.dims, element=argument.element, is_open=True)
        if not parameter.element:
            raise InputError(f"argument {position} has an element type that is not supported")
        if len(argument.dims) == len(parameter.dims or ()):
            parameter.dims = argument.dims
        exported.append(parameter)
    return [*parameters[:leading], *exported]


def _name_dimensions(parameters: Sequence[_Parameter], specifications: Sequence[Sequence[str]]) -> None:
    """Dropped arguments are listed too, so the names are used only where there is no doubt whose they are."""

    def pattern(dims: Sequence[str] | None) -> list[str]:
        return [size if size.isdecimal() else "?" for size in dims or ()]

    symbolic = [each for each in parameters if each.is_open]
    listed = [dims for dims in specifications if "?" in pattern(dims)]
    for position, parameter in enumerate(symbolic):
        candidates = [listed[position]] if len(listed) == len(symbolic) else listed
        if len(fitting := {tuple(dims) for dims in candidates if pattern(dims) == parameter.dims}) == 1:
            [parameter.dims] = fitting


def _given_dims(parameters: Sequence[_Parameter], iteration: Iteration | None) -> list[Dims | None]:
    found: list[Dims | None] = [None] * len(parameters)
    if iteration is None or not any(each.is_open for each in parameters):
        return found
    takers = [at for at, each in enumerate(parameters) if not iteration.plain or each.element != "token"]
    if len(iteration.arguments) != len(takers):
        raise InputError(f"the inputs hold {len(iteration.arguments)} arguments, but the module takes {len(takers)}")
    by_name = {each.name: at for at, each in enumerate(parameters)}
    if iteration.names and by_name.keys() >= set(iteration.names):
        takers = [by_name[name] for name in iteration.names]
    for at, literal in zip(takers, iteration.arguments, strict=True):
        # With several devices there may be an array for each.
        leaves = shapes.leaves(literal.value)
        found[at] = leaves[0].shape if leaves and leaves[0] is not None else None
    return found


def _unnamed(number: int, axis: int) -> str:
    return f"{number}.{axis}"


def _require_sizes(
    parameters: Sequence[_Parameter], found: Sequence[Dims | None], sizes: Mapping[str, int], needed: list[str]
) -> None:
    for number, (parameter, own) in enumerate(zip(parameters, found, strict=True)):
        if parameter.is_open and own is None:
            if parameter.dims is None:
                raise InputError(f"parameter {number} has no rank; pass --inputs")
            for axis, size in enumerate(parameter.dims):
                needed += [_unnamed(number, axis)] if size == "?" else symbols.variables(size)
    if missing := [name for name in dict.fromkeys(needed) if name not in sizes]:
        flags = " ".join(f"--dim {name}=SIZE" for name in missing[:10])
        raise InputError(f"it has symbolic dimensions; pass --inputs, or {flags}")


def _concrete(number: int, parameter: _Parameter, own: Dims | None, sizes: Mapping[str, int]) -> Sequence[int]:
    if parameter.dims is None:
        return own or ()

    def wanted(axis: int, size: str) -> int | None:
        if size == "?":
            return sizes.get(_unnamed(number, axis))
        return symbols.evaluate(size, sizes) if sizes.keys() >= set(symbols.variables(size)) else None

    dims = [wanted(axis, size) for axis, size in enumerate(parameter.dims)]
    if own is None:
        if not all(size is not None and 0 <= size < 1 << 31 for size in dims):
            raise InputError(f"parameter {number} would have the sizes {dims}")
        return [size or 0 for size in dims]
    # The one variable of such a dimension would have been found, if any size fitted.
    has_no_solution = any(
        size is None and len(symbols.variables(each)) == 1 for size, each in zip(dims, parameter.dims, strict=True)
    )
    differs = len(own) != len(dims) or any(size not in (None, actual) for size, actual in zip(dims, own, strict=True))
    if differs or has_no_solution:
        used = [f"{name}={sizes[name]}" for name in symbols.variables(" ".join(parameter.dims)) if name in sizes]
        declared = f"[{', '.join(parameter.dims)}]" + f" with {', '.join(used)}" * bool(used)
        raise InputError(f"argument {number} has the sizes {list(own)}, but the module takes {declared}")
    return own


def _platform_index(export: Export, platform: str) -> int | None:
    wanted = _JAX_PLATFORMS.get(platform.partition("@")[0], ("cpu",))
    return next((at for at, name in enumerate(export.platforms) if name in wanted), None)


def platform_notes(export: Export, platform: str) -> list[str]:
    index, listed = _platform_index(export, platform), ", ".join(export.platforms)
    if len(export.platforms) > 1:
        return [f"it was exported for {listed}; this is its code for {export.platforms[index or 0]}"]
    return [f"it was exported for {listed}"] if index is None else []
