"""Text dumps write large constants as {...}. The values made up for the original follow them from dump to dump."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from xla_runner.errors import RunnerError
from xla_runner.hlo import editing
from xla_runner.hlo.module import Module, shape_of
from xla_runner.literals import codec, shapes
from xla_runner.literals.shapes import Value

ADVICE = "dump again with --xla_dump_hlo_as_proto"


class UnknownConstantError(RunnerError):
    """A pass has computed a constant that its dump does not show."""


@dataclass(frozen=True)
class MadeUpConstants:
    by_name: Mapping[str, Value] = field(default_factory=dict)

    @classmethod
    def of(cls, elided: Module, filled: Module) -> "MadeUpConstants":
        names = {each.name for each in elided.elided}
        return cls(
            {each.name: codec.from_proto(each.literal) for each in filled.find("constant") if each.name in names}
        )

    def carried_to(self, module: Module) -> "MadeUpConstants":
        """One that has a new name is taken for one of its shape that has gone, or else for a copy of one that stays."""
        names = {each.name for each in module.elided}
        gone = [name for name in self.by_name if name not in names]
        carried = {}
        for constant in module.elided:
            candidates = [constant.name] if constant.name in self.by_name else [*gone, *self.by_name]
            source = next((name for name in candidates if shapes.fits(self.by_name[name], shape_of(constant))), None)
            if source is None:
                raise UnknownConstantError(f"its new constant {constant.name} is elided as {{...}}; {ADVICE}")
            if source in gone:
                gone.remove(source)
            carried[constant.name] = self.by_name[source]
        return MadeUpConstants(carried)

    def filled(self, module: Module) -> Module:
        return editing.with_constants(module, self.by_name) if self.by_name else module
