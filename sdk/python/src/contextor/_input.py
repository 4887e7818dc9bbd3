"""Views of one call's columns."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar, overload

from ._parameter import Field
from ._plan import Read
from ._value import Time, Value

T = TypeVar("T")


class Columns(NamedTuple):
    """One table of a call or of an answer. A null is `None`."""

    times: list[int]
    columns: list[list[Any]]


class View:
    """One table, with a column for every `Field`."""

    __slots__ = ("input", "times", "columns")

    def __init__(self, input: int, table: Columns, reads: list[Read]) -> None:
        def column(read: Read) -> list[Any]:
            if read.table != input:
                return [None] * len(table.times)
            values = table.columns[read.column]
            return (
                [None if value is None else float(value) for value in values] if read.int_as_float else values
            )

        self.input = input
        self.times = table.times
        self.columns = [column(read) for read in reads]


class Row:
    """One row. It lasts only for the call that it is given to; `hold` keeps its values."""

    __slots__ = ("_view", "_columns", "_index")

    def __init__(self, view: View, index: int) -> None:
        self._view = view
        self._columns = view.columns
        self._index = index

    def get(self, field: Field[T]) -> T | None:
        """None if the value is null, or the field is another input's."""
        return self._columns[field._read][self._index]  # type: ignore[no-any-return]

    def hold(self, fields: Sequence[Field[Value]]) -> list[Value | None]:
        """The values of some fields, to keep in state. See `Out.restore`."""
        return [self.get(field) for field in fields]

    @property
    def time(self) -> Time:
        """Its event time, or else its arrival."""
        return Time(self._view.times[self._index])

    @property
    def input(self) -> int:
        """Which of `Setup.inputs` it came from, if the plugin separates them."""
        return self._view.input


class Rows(Sequence[Row]):
    def __init__(self, view: View, indices: range) -> None:
        self._view = view
        self._indices = indices

    def column(self, field: Field[T]) -> list[T | None]:
        """A field's value in each row."""
        column, indices = self._view.columns[field._read], self._indices
        return column[indices.start : indices.stop] if indices.step == 1 else [column[at] for at in indices]

    def values(self, field: Field[T]) -> list[T]:
        """A field's values, without the nulls."""
        return [value for value in self.column(field) if value is not None]

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[Row]:
        return (Row(self._view, index) for index in self._indices)

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> "Rows": ...
    def __getitem__(self, index: int | slice) -> "Row | Rows":
        if isinstance(index, slice):
            return Rows(self._view, self._indices[index])
        return Row(self._view, self._indices[index])


class Bounds(NamedTuple):
    start: Time
    end: Time


class Window:
    """One key's rows in one window: in order of time, or of arrival if the window counts rows."""

    def __init__(self, bounds: Bounds, tables: list[Rows]) -> None:
        self.bounds = bounds
        self.rows = tables[0]
        """The rows of the first input, or of all if the plugin does not separate them."""
        self._tables = tables

    def rows_of(self, input: int) -> Rows:
        return self._tables[input]
