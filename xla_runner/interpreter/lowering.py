"""Walking a module once, and applying each opcode's rule. Calls, fusions and tuples dissolve here."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from xla_runner.errors import InputError, RunnerError, TooLargeError
from xla_runner.hlo.dataflow import EXPANDED, CallPath
from xla_runner.hlo.module import Computation, Instruction, Module, parameters, shape_of
from xla_runner.interpreter import fields
from xla_runner.interpreter.builder import Builder, require
from xla_runner.interpreter.graph import Function, Kernel, Node, Scope, Tree, Val, Var
from xla_runner.interpreter.numerics import Numerics
from xla_runner.interpreter.rewrites import Rewrites
from xla_runner.interpreter.watching import Watch
from xla_runner.literals import shapes
from xla_runner.literals.shapes import ArrayShape, Dims, Shape, Value
from xla_runner.literals.types import TOKEN, ElementType
from xla_runner.rounding import behaviour

# Called with each instruction's value as it is computed. Arrays may be overwritten after the call.
Observer: TypeAlias = Callable[[Instruction, Value], None]
Rule: TypeAlias = Callable[..., Tree]
SomeRule = TypeVar("SomeRule", bound=Rule)

RULES: dict[str, Rule] = {}
# Opcodes whose rule accepts any mix of scalars and arrays of one shape.
ELEMENTWISE: set[str] = set()
# Custom calls whose rule does.
ELEMENTWISE_TARGETS: set[str] = set()
# Opcodes whose rule accepts arrays that have their run-time size.
HANDLES_DYNAMIC: set[str] = set()


def rule(*opcodes: str, elementwise: bool = False, dynamic: bool = False) -> Callable[[SomeRule], SomeRule]:
    """Registers `function(lowering, op, *operands)`, which returns the op's value."""

    def register(function: SomeRule) -> SomeRule:
        RULES.update(dict.fromkeys(opcodes, function))
        ELEMENTWISE.update(opcodes if elementwise else ())
        HANDLES_DYNAMIC.update(opcodes if dynamic else ())
        return function

    return register


def acts_on_elements(instruction: Instruction) -> bool:
    if instruction.opcode == "custom-call":
        return instruction.custom_call_target in ELEMENTWISE_TARGETS
    return instruction.opcode in ELEMENTWISE


class Op:
    """An instruction with its declared shape. `type` and `dims` are those of an array result."""

    __slots__ = ("dims", "proto", "shape", "type")

    def __init__(self, proto: Instruction, shape: Shape) -> None:
        self.proto = proto
        self.shape = shape
        self.type: ElementType = shape.type if isinstance(shape, ArrayShape) else TOKEN
        self.dims: Dims = shape.dims if isinstance(shape, ArrayShape) else ()

    @property
    def leaves(self) -> list[ArrayShape]:
        return shapes.leaves(self.shape)


class _LocatedError(InputError):
    """Already names its instruction."""


class Lowering(Builder):
    def __init__(
        self,
        module: Module,
        numerics: Numerics,
        lower_dynamic: Rule,
        observer: Observer | None = None,
        instrument: Callable[[Node], Kernel] | None = None,
        watch: Watch | None = None,
    ) -> None:
        super().__init__(numerics, instrument)
        self.module = module
        self.rewrites = Rewrites(self) if numerics.sampled else None
        self.observer = observer
        self.watch = watch
        # How the current computation was reached; None if it is not watched.
        self._path: CallPath | None = None
        self.lower_dynamic = lower_dynamic
        self.computation = module.entry
        # Scalar computations are being applied to whole arrays, so declared dimensions do not hold.
        self.mapping = False
        self._steps: dict[int, dict[int, tuple[str, Op, list[int]]]] = {}

    def fresh(self, computation: Computation, instruction: Instruction) -> "Lowering":
        """Another lowering of this module, for one instruction that is lowered while the program runs."""
        other = Lowering(self.module, self.numerics, self.lower_dynamic)
        other.computation, other.instruction, other._steps = computation, instruction, self._steps
        return other

    def zeros(self, shape: Shape) -> Tree:
        return shapes.map_tree(lambda leaf: self.filled(leaf.type, leaf.dims, 0), shape)

    def called(self, op: Op, position: int = 0) -> Computation:
        return self.module.computations[op.proto.called_computation_ids[position]]

    def operand(self, op: Op, position: int) -> Op:
        """The instruction that is an operand of `op`, for its layout or sharding."""
        return self._steps[self.computation.id][op.proto.operand_ids[position]][1]

    def token(self) -> Val:
        return self.scalar(TOKEN, False)

    def call(self, computation: Computation, arguments: Sequence[Tree]) -> Tree:
        return self.values_of(computation, arguments)[computation.root_id]

    def values_of(
        self, computation: Computation, arguments: Sequence[Tree], only: Collection[int] | None = None
    ) -> dict[int, Tree]:
        """Lower a computation, or `only` some of its instructions, in place. The result holds their values by id."""
        if computation.id not in self._steps:
            self._steps[computation.id] = {
                each.id: (each.opcode, Op(each, shape_of(each)), each.operand_ids[:])
                for each in computation.instructions
            }
        outer = self.computation, self.instruction, self._path
        path = self._path = self._path_to(computation) if self.watch else None
        self.computation = computation
        if self.watch and path is not None:
            self.watch.enter(path, self.scope)
        # Other parameters are only other names for the caller's operands.
        has_own_parameters = path == () or (self.instruction is not None and self.instruction.opcode == "while")
        values: dict[int, Tree] = {}
        for number, (opcode, op, operand_ids) in self._steps[computation.id].items():
            if only is not None and number not in only:
                continue
            self.instruction = op.proto
            try:
                fields.require_known(op.proto)
                if opcode == "parameter":
                    require(op.proto.parameter_number < len(arguments), "the caller passes too few operands")
                    value = arguments[op.proto.parameter_number]
                else:
                    value = self.apply(opcode, op, [values[operand] for operand in operand_ids])
                self._check(op, value)
            except _LocatedError:
                raise
            except TooLargeError as error:
                # It keeps its kind, so that a check can say what to do about it.
                raise TooLargeError(f"{op.proto.name}: {error}") from None
            except RunnerError as error:
                raise _LocatedError(f"{op.proto.name}: {error}") from None
            except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
                raise _LocatedError(f"{op.proto.name}: not a valid {opcode} ({error})") from error
            values[number] = value
            if self.observer and not self.mapping:
                self._observe(self.observer, op.proto, value)
            if self.watch and path is not None and (opcode != "parameter" or has_own_parameters):
                self.watch.note(path, op.proto, opcode, value)
        self.computation, self.instruction, self._path = outer
        return values

    def _path_to(self, computation: Computation) -> CallPath | None:
        caller = self.instruction
        if caller is None:
            return ()
        if self._path is None or caller.opcode not in EXPANDED:
            return None
        return (*self._path, caller.id, computation.id)

    def compile(
        self,
        scope: Scope,
        results: Sequence[Var],
        donated: Collection[int] = (),
        unshared: Collection[int] = (),
        loop: str | None = None,
    ) -> Function:
        if self.watch:
            self.watch.attach(scope)
        return super().compile(scope, results, donated, unshared, loop)

    def apply(self, opcode: str, op: Op, operands: Sequence[Tree]) -> Tree:
        if opcode not in RULES:
            raise InputError(f"the interpreter does not know opcode {opcode}")
        if opcode not in HANDLES_DYNAMIC:
            for operand in operands:
                if type(operand) is Val and operand.dynamic:
                    return self.lower_dynamic(self, op, *operands)
        value = RULES[opcode](self, op, *operands)
        if self.rewrites and type(value) is Val and (opcode == "convert" or behaviour.only_moves(opcode)):
            self.rewrites.moved([each.var for each in operands if type(each) is Val], value.var)
        return value

    def _check(self, op: Op, value: Tree) -> None:
        if type(value) is Val and value.type is op.type and value.dims == op.dims and type(op.shape) is not tuple:
            return
        if not self._agrees(op.shape, value):
            found = shapes.describe(shapes.map_tree(lambda val: ArrayShape(val.type, val.dims), value))
            raise InputError(f"it is declared as {shapes.describe(op.shape)}, but its operands give {found}")

    def _agrees(self, shape: Shape, value: Tree) -> bool:
        if not isinstance(shape, ArrayShape):
            return type(value) is tuple and len(value) == len(shape) and all(map(self._agrees, shape, value))
        if type(value) is not Val:
            return False
        # XLA lets floating-point types mix.
        same_type = value.type is shape.type or value.type.kind == shape.type.kind == "float"
        return same_type and (self.mapping or value.dims == shape.dims)

    def _observe(self, observer: Observer, instruction: Instruction, value: Tree) -> None:
        vals = shapes.leaves(value)

        def observe(*arrays: Any) -> tuple[()]:
            present = (
                None if val.type is TOKEN else np.asarray(array) for val, array in zip(vals, arrays, strict=True)
            )
            observer(instruction, shapes.unflatten(value, present))
            return ()

        self.emit_many(observe, [self.dense(val) for val in vals], [], effect=True)

    def declared_parameters(self, computation: Computation) -> list[Tree]:
        return [shapes.map_tree(self.parameter, shape_of(parameter)) for parameter in parameters(computation)]

    def standalone(self, computation: Computation) -> Function:
        """The computation as a function from the leaves of its parameters to those of its result."""
        with self.nested(Scope()) as scope:
            result = self.call(computation, self.declared_parameters(computation))
            return self.compile(scope, [self.dense(val) for val in shapes.leaves(result)])
