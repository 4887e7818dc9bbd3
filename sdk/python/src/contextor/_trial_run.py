"""Plays the host's part for one key."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, TypeAlias

from ._blueprint import Blueprint
from ._columns import pack, unpack
from ._driver import ADD, DROP, FINISH, MERGE, Driver, Spans
from ._input import Columns
from ._output import Answer, Emitted
from ._plan import FieldInfo, Input, Output, Table
from ._schema import Json
from ._value import SECOND, Kind, kind_of

Record: TypeAlias = Mapping[str, Any]

_TIME, _ORIGIN = "time", "$from"


@dataclass
class Outcome:
    """What a `Trial` emitted."""

    rows: list[dict[str, Any]] = field(default_factory=list)
    """The main output. A window is a dict with a list of rows for each table."""
    outputs: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """The other outputs, by name."""
    errors: list[str] = field(default_factory=list)
    _left: tuple[str, bytes] = field(default=("", b""), repr=False, compare=False)

    def column(self, name: str) -> list[Any]:
        """One field of the main output."""
        return [row[name] for row in self.rows]


def _origin(row: Record) -> str:
    return str(row.get(_ORIGIN, "input"))


def _time(row: Record) -> int:
    return int(round((row.get(_TIME) or 0) * SECOND))


def inputs_of(rows: Sequence[Record], key: list[str]) -> tuple[list[Input], list[FieldInfo]]:
    """In the order in which the rows first name them, and the key's fields."""
    kinds: dict[str, dict[str, Kind | None]] = {} if rows else {"input": {}}
    for row in rows:
        known = kinds.setdefault(_origin(row), {})
        for name, value in row.items():
            kind = Kind.TIME if name == _TIME else None if value is None else kind_of(type(value))
            if name != _ORIGIN and (known.get(name) is None or kind is Kind.FLOAT):
                known[name] = kind
    inputs = [
        Input(
            origin,
            [FieldInfo(name, kind or Kind.FLOAT) for name, kind in known.items()],
            _TIME if _TIME in known else None,
        )
        for origin, known in kinds.items()
    ]
    return inputs, [info for info in inputs[0].fields if info.name in key]


def _crossed(name: str, kind: Kind, cells: list[Any]) -> list[Any]:
    """As they are on the other side of the contract."""
    return unpack(kind, pack(name, kind, cells))


class Run:
    def __init__(
        self,
        blueprint: Blueprint,
        parameters: Json,
        inputs: list[Input],
        key: list[FieldInfo],
        interrupted: bool,
    ) -> None:
        self.blueprint = blueprint
        self.parameters = parameters
        self.key = key
        self.inputs = inputs
        # One row a call, and a fresh instance after each.
        self.interrupted = interrupted
        self.driver = self.fresh()
        self.driver.store.open(0, 0)
        self.plan = self.driver.plan
        self.signature = str(blueprint.signature(self.plan))
        self.outcome = Outcome(outputs={output.name: [] for output in self.plan.outputs[1:]})

    def fresh(self) -> Driver:
        return Driver(
            self.blueprint, *self.blueprint.set_up(copy.deepcopy(self.parameters), self.inputs, self.key)
        )

    def take_over(self, earlier: Outcome) -> None:
        signature, saved = earlier._left
        self.driver.store.import_slot(0, *self.driver.store.migrate(signature, False, [saved]))

    def finish(self) -> Outcome:
        self.outcome._left = self.signature, self.driver.store.export_slot(0)
        return self.outcome

    def rows(self, rows: Sequence[Record], until: int) -> None:
        if self.driver.plugin.INPUT_FAMILY != "row":
            raise TypeError("this plugin takes windows, not rows")
        clocks = list(accumulate(map(_time, rows), max)) if self.plan.timers else []
        done = 0
        while done < len(rows):
            part = slice(done, done + 1 if self.interrupted else None)
            batch, origins = rows[part], list(map(self.table_for, rows[part]))
            tables = [self.table(table, batch) for table in range(len(self.plan.reads))]
            answer = self.driver.rows([0] * len(batch), tables, origins, clocks[part], clocks[part])
            self.settle(answer, batch)
            done += answer.handled
        if self.plan.timers:
            self.settle(self.driver.wake([0], [max([until, *clocks[-1:]]) + 1]), [])

    def windows(self, windows: Sequence[Sequence[Record]]) -> None:
        if self.driver.plugin.INPUT_FAMILY == "row":
            raise TypeError("this plugin takes rows, not windows")
        for rows in windows:
            span = Spans([0], [min(map(_time, rows), default=0)], [max(map(_time, rows), default=0)])
            self.settle(self.fold(rows, span) if self.plan.mergeable else self.whole(rows, span), [])

    def whole(self, rows: Sequence[Record], span: Spans) -> Answer:
        tables = [
            self.table(table, [row for row in rows if self.table_for(row) == table])
            for table in range(len(self.plan.reads))
        ]
        return self.driver.windows(span, tables, [[range(len(table.times))] for table in tables])

    def fold(self, rows: Sequence[Record], span: Spans) -> Answer:
        """Adds each half of the rows to a partial of its own, then merges and finishes them."""
        adds = [(ADD, int(row >= len(rows) // 2), row) for row in range(len(rows))]
        self.driver.fold([0] * len(rows), [self.table(0, rows)], adds, Spans([], [], []))
        self.interrupt()
        return self.driver.fold([], [], [(MERGE, 0, 1), (FINISH, 0, 0), (DROP, 1, 0)], span)

    def table_for(self, row: Record) -> int:
        separate = [input.name for input in self.inputs[: len(self.plan.reads)]]
        return separate.index(_origin(row)) if _origin(row) in separate else 0

    def table(self, table: int, rows: Sequence[Record]) -> Columns:
        def cell(row: Record, info: FieldInfo) -> object:
            if row.get(info.name) is None or self.table_for(row) != table:
                return None
            value = row[info.name]
            return (
                _time(row) if info.kind is Kind.TIME else float(value) if info.kind is Kind.FLOAT else value
            )

        read = [self.inputs[table].fields[position] for position in self.plan.reads[table]]
        columns = [_crossed(info.name, info.kind, [cell(row, info) for row in rows]) for info in read]
        return Columns(list(map(_time, rows)), columns)

    def settle(self, answer: Answer, items: Sequence[Record]) -> None:
        self.outcome.errors += [message for _, message in answer.failures]
        for output, emitted in zip(self.plan.outputs, answer.outputs, strict=True):
            rows = self.outcome.outputs[output.name] if output.name else self.outcome.rows
            rows += self.rows_of(output, emitted, items)
        self.interrupt()

    def rows_of(self, output: Output, emitted: Emitted, items: Sequence[Record]) -> list[dict[str, Any]]:
        def records(table: Table, given: Columns, count: int) -> list[dict[str, Any]]:
            rows: list[dict[str, Any]] = [{} for _ in range(count)]
            computed = iter(given.columns)
            for name, kind, carried, _ in table._fields:
                if carried is not None:
                    cells = [
                        items[cause].get(self.inputs[0].fields[carried].name) for cause in emitted.causes
                    ]
                else:
                    cells = _crossed(name, kind, next(computed))
                    cells = [cell and cell / SECOND for cell in cells] if kind is Kind.TIME else cells
                for row, cell in zip(rows, cells, strict=True):
                    row[name] = cell
            return rows

        if not output._windowed:
            return records(output._tables[0], emitted.tables[0], len(emitted.causes))
        windows: list[dict[str, Any]] = [{} for _ in emitted.causes]
        for table, given, ends in zip(output._tables, emitted.tables, emitted.ends, strict=True):
            rows = records(table, given, ends[-1] if ends else 0)
            for window, first, end in zip(windows, [0, *ends], ends, strict=False):
                window[table.name] = rows[first:end]
        return windows

    def interrupt(self) -> None:
        if self.interrupted:
            old, self.driver = self.driver.store, self.fresh()
            self.driver.store.import_slot(0, old.export_slot(0))
            for handle in list(old.partials):
                self.driver.store.import_partial(handle, old.export_partial(handle))
