"""What lowering produces: numpy calls on variables, with every decision already made."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple, TypeAlias

from xla_runner.hlo.module import Instruction
from xla_runner.literals.shapes import Dims
from xla_runner.literals.types import DType, ElementType

Kernel: TypeAlias = Callable[..., Any]


class Var:
    """One array, or numpy scalar, of the running program."""

    __slots__ = ("constant", "dtype", "scope", "shape", "size")

    def __init__(self, shape: Dims, dtype: DType, scope: "Scope | None", constant: Any = None) -> None:
        self.shape = shape
        self.size = math.prod(shape)
        self.dtype = dtype
        # None for a constant.
        self.scope = scope
        self.constant = constant

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


class Val(NamedTuple):
    """An HLO array. Broadcasts are not stored: `var` has 1 along such axes, or is a scalar."""

    type: ElementType
    dims: Dims
    var: Var
    # The array has its run-time size, for which `dims` and `var.shape` are only bounds.
    dynamic: bool = False


# A Val, or a nested tuple of them.
Tree: TypeAlias = Any


class Memory(Enum):
    """Whose memory the output of a node is."""

    FRESH = auto()
    # All of the first input, each element once.
    WHOLE = auto()
    # Some of the first input, or its elements repeated.
    VIEW = auto()
    # Possibly any input's.
    SHARED = auto()


# For `Node.rows`: the node only adds and drops axes of size 1.
UNIT_AXES = -1


@dataclass(slots=True, eq=False)
class Node:
    kernel: Kernel
    inputs: Sequence[Var]
    # With `unpacks` the kernel returns a sequence, even of one.
    outputs: Sequence[Var]
    instruction: Instruction | None
    # One entry for each output: a kind, or the position of the one input that it may be.
    memory: Sequence[Memory | int]
    unpacks: bool = False
    # Positions of inputs that the kernel overwrites.
    overwrites: Sequence[int] = ()
    # It must run, and in order, even if nothing uses its outputs.
    effect: bool = False
    # Slices along this many leading axes, common to inputs and output, can be computed apart.
    rows: int = 0
    # The input whose memory takes the result of a ufunc.
    reuses: Var | None = None
    # The functions that the kernel calls, for execution plans.
    bodies: Sequence["Function"] = ()


@dataclass(eq=False)
class Scope:
    """The nodes of one future function."""

    parent: "Scope | None" = None
    # A loop: what depends on none of its variables moves to the parent.
    hoists: bool = False
    # Its variables are declared as scalars but hold arrays of any shape.
    vectorised: bool = False
    parameters: list[Var] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    # Position in `nodes` by kernel and inputs.
    known: dict[tuple[Any, ...], int] = field(default_factory=dict)


@dataclass(eq=False)
class Function:
    """A compiled scope. `call` takes the parameters, then the captures, and returns a tuple."""

    call: Kernel
    parameters: Sequence[Var]
    captures: Sequence[Var]
    nodes: Sequence[Node]
    results: Sequence[Var]
    # Positions of parameters that it overwrites, and of results that share memory with nothing.
    overwrites: Sequence[int]
    fresh: Sequence[int]

    @property
    def effect(self) -> bool:
        return any(node.effect and node.kernel is not leave_loop for node in self.nodes)


def leave_loop(*_: Any) -> None:
    """Marks the node at which a loop returns its parameters unless the first input is true."""
    raise AssertionError("the code generator writes this node out")
