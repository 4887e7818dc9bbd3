"""The loops: runs a plugin's one-row logic over the contract's batches."""

from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from ._blueprint import Blueprint
from ._error import Error
from ._input import Bounds, Columns, Row, Rows, View, Window
from ._output import Answer, Out
from ._plan import Plan, Scope
from ._plugin import MergeablePlugin, Plugin
from ._random import Random
from ._store import Spoilt, Store
from ._value import NO_TIME, NO_TIMER, Time

# Past this many rows in an answer, the rest of the batch is left for the next call.
ROWS_PER_ANSWER = 1 << 15
ADD, MERGE, FINISH, DROP = range(4)


class Spans(NamedTuple):
    """For each window, its key and its bounds."""

    slots: list[int]
    starts: list[int]
    ends: list[int]

    def bounds(self, index: int) -> Bounds:
        return Bounds(Time(self.starts[index]), Time(self.ends[index]))


class Driver:
    """A prepared plugin."""

    def __init__(self, blueprint: Blueprint, plugin: Plugin, plan: Plan) -> None:
        plugin.prepare()
        self.plugin: Any = plugin
        self.plan = plan
        self.out = Out(plan)
        self.store = Store(blueprint, plugin, plan, self.out)

    def rows(
        self,
        slots: list[int],
        tables: list[Columns],
        inputs: Sequence[int] = (),
        clocks: Sequence[int] = (),
        arrivals: Sequence[int] = (),
    ) -> Answer:
        """`inputs` is empty if there is one table, and the clocks are unless the plugin has timers."""
        out, handle = self.out, self.plugin.row
        rows = [Row(view, 0) for view in self._begin(slots, tables)]
        row, most_rows = rows[0], max(ROWS_PER_ANSWER, len(slots))
        # Most rows just go on with what was set, and a call costs as much as a simple plugin's work.
        goes_on = not self.plan.stands_alone and not any(table._drafts for table in out._tables[1:])
        if goes_on:
            main = out._tables[0]
            causes, cells, pending, blank = out._main._causes, main._cells, main._pending, main._blank
        for item, state in enumerate(self._states(slots)):
            if inputs:
                row = rows[inputs[item]]
            row._index = out._item = item
            if clocks:
                self._advance(state, slots[item], clocks[item])
                out._clock = arrivals[item]
            try:
                handle(state, row, out)
            except Error as error:
                out._fail(str(error))
                continue
            if goes_on and not out._decided:
                causes.append(item)
                cells += pending
                pending[:] = blank
                continue
            out._settle()
            if out._emitted > most_rows:
                return out._answer(item + 1)
        return out._answer(len(slots))

    def wake(self, slots: list[int], clocks: list[int]) -> Answer:
        self._begin(slots, [])
        for item, state in enumerate(self._states(slots)):
            self.out._item = item
            self._advance(state, slots[item], clocks[item])
        return self.out._answer(len(slots))

    def windows(self, windows: Spans, tables: list[Columns], ranges: list[list[range]]) -> Answer:
        """`ranges` has, for each table, the rows of each window."""
        views = self._begin(windows.slots, tables)
        handle = self._whole_window if isinstance(self.plugin, MergeablePlugin) else self.plugin.window
        for item, state in enumerate(self._states(windows.slots)):
            rows = [Rows(view, own[item]) for view, own in zip(views, ranges, strict=True)]
            self._handle(item, handle, state, Window(windows.bounds(item), rows))
        return self.out._answer(len(windows.slots))

    def fold(
        self, slots: list[int], tables: list[Columns], steps: Iterable[tuple[int, int, int]], windows: Spans
    ) -> Answer:
        rows = [Row(view, 0) for view in self._begin(windows.slots, tables)]
        states, partials = list(self._states(windows.slots)), self.store.partials
        add, generator, unseeded = self.plugin.add, self.out._generators.get, Random()
        for operation, handle, operand in steps:
            partial = partials[handle]
            if operation >= FINISH:
                del partials[handle]
                if operation == FINISH:
                    self._handle(operand, self._finish, states[operand], partial, windows.bounds(operand))
            elif type(partial) is not Spoilt:
                try:
                    if operation == ADD:
                        rows[0]._index = operand
                        add(partial, rows[0], generator(slots[operand], unseeded))
                    elif type(later := partials[operand]) is Spoilt:
                        partials[handle] = later
                    else:
                        self.plugin.merge(partial, later)
                except Error as error:
                    partials[handle] = Spoilt(str(error))
        return self.out._answer(len(windows.slots))

    def _begin(self, slots: list[int], tables: list[Columns]) -> list[View]:
        self.out._slots = slots
        return [View(input, table, self.plan.handed_out) for input, table in enumerate(tables)]

    def _states(self, slots: list[int]) -> Iterable[Any]:
        # A stateless plugin's slots are never opened.
        if self.plan.scope is Scope.STATELESS:
            return repeat(None, len(slots))
        return map(self.store.states.__getitem__, slots)

    def _handle(self, item: int, function: Callable[..., None], *arguments: object) -> None:
        self.out._item = item
        try:
            function(*arguments, self.out)
        except Error as error:
            self.out._fail(str(error))
        else:
            self.out._settle()

    def _advance(self, state: object, slot: int, clock: int) -> None:
        """Fires the slot's timer for as long as `clock` is past it. A timer has no row, so it cannot fail."""
        out = self.out
        while (due := out._timers[slot]) < clock:
            out._timers[slot] = NO_TIMER
            out._clock = out._firing = due
            self.plugin.timer(state, out)
            out._settle()
            out._firing = NO_TIME

    def _whole_window(self, state: object, window: Window, out: Out) -> None:
        whole = self.store.blueprint.partial.empty()
        random = Random() if self.plan.seed is None else out.random
        for row in window.rows:
            self.plugin.add(whole, row, random)
        self.plugin.finish(state, whole, window.bounds, out)

    def _finish(self, state: object, whole: object, bounds: Bounds, out: Out) -> None:
        if isinstance(whole, Spoilt):
            raise Error(whole.reason)
        self.plugin.finish(state, whole, bounds, out)
