"""A node's inputs, and the outputs that its plugin declares."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from ._parameter import Added
from ._value import Kind


@dataclass(frozen=True)
class FieldInfo:
    name: str
    kind: Kind


@dataclass(frozen=True)
class Input:
    """One stream of rows, or one table of a stream of windows."""

    name: str
    fields: list[FieldInfo]
    time: str | None
    """The field that gave the rows their time, if it is still there."""


class Read(NamedTuple):
    table: int
    column: int
    int_as_float: bool


class Place(Enum):
    FRONT = auto()
    """It stands for a field of the input, so it goes where a carried field would."""
    BACK = auto()
    REPLACING = auto()


class Draft(NamedTuple):
    added: Added[Any]
    place: Place
    parameter: str | None


class OutputField(NamedTuple):
    name: str
    kind: Kind
    carried: int | None
    cell: int | None


class Table:
    """A table in an output. See `Setup.table`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._drafts: list[Draft] = []
        self._fields: list[OutputField] = []
        # The row being set: its time, then each added field.
        self._pending: list[Any] = [None]
        self._blank: list[None] = []
        # The rows of this call, end to end, and where each window ends among them.
        self._cells: list[Any] = []
        self._ends: list[int] = []


class Output:
    """An output. See `Setup.output`."""

    def __init__(self, name: str, windowed: bool = False) -> None:
        self.name = name
        self._windowed = windowed
        self._tables = [] if windowed else [Table("")]
        self._causes: list[int] = []
        self._fired: list[int] = []


class Scope(Enum):
    STATELESS = 0
    KEYED = 1
    GLOBAL = 2


@dataclass
class Plan:
    """What `setup` has declared."""

    reads: list[list[int]]
    """For each table, the fields read, by position."""
    outputs: list[Output]
    stands_alone: bool
    mergeable: bool
    timers: bool = False
    seed: int | None = None
    scope: Scope = Scope.STATELESS
    settings: list[str] = field(default_factory=list)
    """What the state depends on, beside its layout."""
    handed_out: list[Read] = field(default_factory=list)
    """One for each `Field`."""
