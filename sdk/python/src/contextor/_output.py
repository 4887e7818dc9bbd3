"""Collects what a plugin emits into the columns of one answer."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from ._input import Columns, Row
from ._parameter import Added, Field
from ._plan import Output, Plan, Table
from ._random import Random
from ._value import NO_TIME, NO_TIMER, Time, Value

T = TypeVar("T")


class Emitted(NamedTuple):
    causes: list[int]
    tables: list[Columns]
    ends: list[list[int]]
    fired: list[int]


class Answer(NamedTuple):
    outputs: list[Emitted]
    failures: list[tuple[int, str]]
    handled: int
    pending: list[int]


class Out:
    """Where a plugin's results go. Set fields, then emit; a field that is not set is null.

    A function that neither emits nor skips emits once, provided that it set something or the output carries
    the input's row.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._main = plan.outputs[0]
        self._tables = [table for output in plan.outputs for table in output._tables]
        self._failures: list[tuple[int, str]] = []
        self._slots: Sequence[int] = ()
        self._item = 0
        self._emitted = 0
        self._decided = self._has_values = False
        self._clock = NO_TIME
        # When the timer that is firing was due.
        self._firing = NO_TIME
        self._timers: dict[int, int] = {}
        self._generators: dict[int, Random] = {}

    def set(self, field: Added[T], value: T | None) -> None:
        """`None`, NaN and the infinities are null."""
        if type(value) is field._type or value is None:
            field._pending[field._cell] = value
        else:
            field._pending[field._cell] = field._converted(value)
        self._has_values = True

    def copy(self, row: Row, fields: Sequence[Field[Value]], to: Sequence[Added[Value]]) -> None:
        """Sets each of `to` to the row's value in the same place of `fields`."""
        self.restore(row.hold(fields), to)

    def restore(self, held: Sequence[Value | None], to: Sequence[Added[Value]]) -> None:
        """Sets each of `to` to a value that `Row.hold` took."""
        for value, added in zip(held, to, strict=True):
            self.set(added, value)

    def emit(self) -> None:
        """Completes one row of the main output, or one window if its family is not `row`."""
        self.emit_to(self._main)

    def emit_at(self, time: int) -> None:
        """Emits a row with a time of its own, in place of its cause's. A window's results keep its time."""
        self._main._tables[0]._pending[0] = _checked(time)
        self.emit()

    def emit_to(self, output: Output) -> None:
        if output._windowed:
            for table in output._tables:
                table._ends.append(len(table._cells) // len(table._blank))
        else:
            table = output._tables[0]
            table._cells += table._pending
            table._pending[:] = table._blank
        output._causes.append(self._item)
        if self._plan.timers:
            output._fired.append(self._firing)
        self._emitted += 1
        self._decided = True

    def push(self, table: Table, time: int) -> None:
        """Completes one row of a table, in the window that is emitted next."""
        table._pending[0] = _checked(time)
        table._cells += table._pending
        table._pending[:] = table._blank
        self._has_values = True

    def skip(self) -> None:
        """Emits nothing for this row or window."""
        self._decided = True

    @property
    def now(self) -> Time:
        """The clock on which timers run: the time of arrival if live, else the latest event time so far."""
        self._need_timers()
        return Time(self._clock)

    def set_timer(self, due: int) -> None:
        """Replaces the key's timer. It fires once the stream's clock has passed `due`."""
        self._need_timers()
        # From within a timer, a later one: else it would fire for ever.
        earliest = self._clock + (self._firing != NO_TIME)
        self._timers[self._slots[self._item]] = min(max(_checked(due), earliest, NO_TIME + 1), NO_TIMER)

    def clear_timer(self) -> None:
        self.set_timer(NO_TIMER)

    @property
    def random(self) -> Random:
        """The key's random numbers."""
        if self._plan.seed is None:
            raise RuntimeError("random numbers need `setup.use_random()`")
        return self._generators[self._slots[self._item]]

    def _need_timers(self) -> None:
        if not self._plan.timers:
            raise RuntimeError("timers and their clock need `setup.use_timers()`")

    def _settle(self) -> None:
        """Ends an item that went well."""
        if not self._decided and (self._has_values or not self._plan.stands_alone):
            self.emit_to(self._main)
        self._discard_unemitted()

    def _fail(self, message: str) -> None:
        """Takes back what the item has emitted. What its timer emitted before it stays."""
        for output in self._plan.outputs:
            causes, fired = output._causes, output._fired
            while causes and causes[-1] == self._item and (not fired or fired[-1] == NO_TIME):
                del causes[-1], fired[-1:]
            for table in output._tables:
                del table._ends[len(causes) :]
                if not output._windowed:
                    del table._cells[len(causes) * len(table._blank) :]
        self._has_values = True
        self._discard_unemitted()
        self._failures.append((self._item, message))

    def _discard_unemitted(self) -> None:
        if self._has_values:
            for table in self._tables:
                table._pending[:] = table._blank
            if self._main._windowed:
                for table in self._main._tables:
                    del table._cells[(table._ends[-1] if table._ends else 0) * len(table._blank) :]
        self._decided = self._has_values = False

    def _answer(self, handled: int) -> Answer:
        pending = [self._timers[slot] for slot in self._slots[:handled]] if self._plan.timers else []
        answer = Answer([_take(output) for output in self._plan.outputs], self._failures, handled, pending)
        self._failures, self._emitted = [], 0
        return answer


def _checked(time: int) -> int:
    if not isinstance(time, int):
        raise TypeError(f"a time is a whole number of nanoseconds, not {time!r}")
    return int(time)


def _take(output: Output) -> Emitted:
    ends = [table._ends for table in output._tables if output._windowed]
    fired = output._fired if output._fired.count(NO_TIME) < len(output._fired) else []
    emitted = Emitted(output._causes, [_take_columns(table) for table in output._tables], ends, fired)
    output._causes, output._fired = [], []
    return emitted


def _take_columns(table: Table) -> Columns:
    cells, width = table._cells, len(table._blank)
    table._cells, table._ends = [], []
    times = cells[::width]
    times = [] if times.count(None) == len(times) else [NO_TIME if time is None else time for time in times]
    return Columns(times, [cells[field.cell :: width] for field in table._fields if field.cell is not None])
