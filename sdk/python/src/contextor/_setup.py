"""What a plugin learns about its node, and declares in return."""

import dataclasses
import json
from collections.abc import Sequence
from enum import Enum
from typing import Any, TypeVar

from ._error import Error, Refused, UnknownField
from ._parameter import Added, Field
from ._plan import Draft, FieldInfo, Input, Output, OutputField, Place, Plan, Read, Scope, Table
from ._value import Kind, Time, Value, kind_of

T = TypeVar("T")


def _as_json(setting: object) -> object:
    """A `repr` would not do: it may hold an address, or a set in any order."""
    if isinstance(setting, Enum | Field):
        return setting.name
    if isinstance(setting, set | frozenset):
        return sorted(setting)
    if dataclasses.is_dataclass(setting):
        return {field.name: getattr(setting, field.name) for field in dataclasses.fields(setting)}
    raise Error(f"state cannot depend on a `{type(setting).__name__}`, which is not plain data")


class Setup:
    def __init__(
        self, inputs: list[Input], key: list[FieldInfo], families: tuple[str, str], mergeable: bool
    ) -> None:
        self.inputs = inputs
        self.input = inputs[0]
        """The first input. Unless the plugin separates them, all have its fields."""
        self.key = key
        self._plan = Plan(
            reads=[[]] if families[0] in ("row", "window") else [[] for _ in inputs],
            outputs=[Output("", windowed=families[1] != "row")],
            stands_alone=families != ("row", "row"),
            mergeable=mergeable,
        )
        self._parameter_path: list[str] = []
        self._problems: list[Error] = []
        self._kept: list[tuple[int, str]] | None = None

    def is_key(self, field: str) -> bool:
        return any(key.name == field for key in self.key)

    def separate_inputs(self) -> None:
        """Lets the inputs have different fields; `Row.input` tells them apart. The output stands alone."""
        self._plan.reads += [[] for _ in self.inputs[len(self._plan.reads) :]]
        self._plan.stands_alone = True

    def kind_of(self, name: str) -> Kind:
        """The type of a field of the first input, without reading it."""
        return self.input.fields[self._position(0, name)].kind

    def read(self, name: str, of_type: type[T]) -> Field[T]:
        """Reads a field of the first input. An int reads as a float too."""
        return self.read_from(0, name, of_type)

    def read_from(self, input: int, name: str, of_type: type[T]) -> Field[T]:
        position, needed = self._position(input, name), kind_of(of_type)
        kind = self.inputs[input].fields[position].kind
        int_as_float = (kind, needed) == (Kind.INT, Kind.FLOAT)
        if needed not in (None, kind) and not int_as_float:
            wanted = "a number" if needed is Kind.FLOAT else needed
            raise Error(f"field `{name}` is {kind}, but {wanted} is needed")
        return self._read(input, position, int_as_float)

    def read_all(self, input: int = 0) -> list[Field[Value]]:
        """Reads every field of an input, as a plugin must that holds rows for later."""
        return [self._read(input, position, False) for position in range(len(self.inputs[input].fields))]

    def add(self, name: str, of_type: type[T]) -> Added[T]:
        """Adds a field to the main output. A name that is taken is a problem at `check`."""
        return self.add_to(None, name, of_type)

    def add_to(self, table: Table | Output | None, name: str, of_type: type[T]) -> Added[T]:
        kind = kind_of(of_type)
        if kind is None:
            raise TypeError("a field of any type is added with `add_as`")
        return self._add(table, name, kind, Place.BACK)

    def add_as(self, table: Table | Output | None, name: str, kind: Kind) -> Added[Value]:
        """Adds a field whose type is known only now. The table `None` is the main output's."""
        return self._add(table, name, kind, Place.BACK)

    def replace(self, name: str, of_type: type[T]) -> Added[T]:
        """Adds a field to the main output, in the place of the input's field of that name if there is one."""
        return self._add(None, name, kind_of(of_type) or self.kind_of(name), Place.REPLACING)

    def add_time(self) -> Added[Time]:
        """Adds a field for the time of a row that stands alone, named like the first input's, or `time`."""
        return self._add(None, self.input.time or "time", Kind.TIME, Place.FRONT)

    def add_copies(self, table: Table | Output | None, fields: Sequence[Field[Value]]) -> list[Added[Value]]:
        """Adds each field under its own name, ahead of other added fields, for `Out.copy`."""
        return [self._add(table, field.name, field.kind, Place.FRONT) for field in fields]

    def carry(self, field: str, as_name: str | None = None) -> None:
        """From the first call on, the main output carries only the input's fields that are named here."""
        self._kept = [*(self._kept or []), (self._position(0, field), as_name or field)]

    def stand_alone(self) -> None:
        """The outputs have only the key's fields and those added, and a row only where one is emitted."""
        self._plan.stands_alone = True

    def output(self, name: str) -> Output:
        """Another output, which topologies read as `node.name`. See `Out.emit_to`."""
        self._plan.outputs.append(Output(name))
        return self._plan.outputs[-1]

    def table(self, name: str) -> Table:
        """A table in each window that the plugin emits, if its output family is not `row`. See `Out.push`."""
        main = self._plan.outputs[0]
        if not main._windowed:
            raise TypeError("an output of rows has only one table; set `OUTPUT_FAMILY` to emit windows")
        main._tables.append(Table(name))
        return main._tables[-1]

    def use_timers(self) -> None:
        """Gives each key a timer. The output then stands alone, as a timer has no row to carry."""
        self._plan.timers = self._plan.stands_alone = True

    def use_random(self, seed: int = 0) -> None:
        """Gives each key random numbers, seeded by the node's name, the key and `seed`."""
        self._plan.seed = seed

    def global_state(self) -> None:
        """One state for all keys together."""
        self._plan.scope = Scope.GLOBAL

    def not_mergeable(self) -> None:
        """With these parameters a partial would be as large as its rows, so the host should keep those."""
        self._plan.mergeable = False

    def state_depends_on(self, setting: object) -> None:
        """Saved state fits only if this is unchanged, as JSON. The fields read count already."""
        self._plan.settings.append(json.dumps(setting, sort_keys=True, default=_as_json))

    def report(self, error: Error) -> None:
        """Records a problem and goes on, so that `check` can show them all at once."""
        error.about = error.about or self._parameter()
        self._problems.append(error)

    def _parameter(self) -> str | None:
        return ".".join(self._parameter_path) or None

    def _position(self, input: int, name: str) -> int:
        names = [field.name for field in self.inputs[input].fields]
        if name not in names:
            raise UnknownField(name)
        return names.index(name)

    def _read(self, table: int, position: int, int_as_float: bool) -> Field[Any]:
        if table >= len(self._plan.reads):
            self.separate_inputs()
        reads, handed_out = self._plan.reads[table], self._plan.handed_out
        if position not in reads:
            reads.append(position)
        handed_out.append(Read(table, reads.index(position), int_as_float))
        field = self.inputs[table].fields[position]
        return Field(field.name, field.kind, len(handed_out) - 1)

    def _add(self, table: Table | Output | None, name: str, kind: Kind, place: Place) -> Added[Any]:
        if not isinstance(table, Table):
            tables = (table or self._plan.outputs[0])._tables
            if not tables:
                raise TypeError("an output of windows needs a `setup.table` to add fields to")
            table = tables[0]
        added: Added[Any] = Added(name, kind, table._pending)
        table._drafts.append(Draft(added, place, self._parameter()))
        return added

    def _finish(self, has_state: bool) -> Plan:
        plan = self._plan
        for output in plan.outputs:
            for table in output._tables:
                self._lay_out(table, self._kept if output is plan.outputs[0] else None)
        if self._problems:
            raise Refused(self._problems)
        if plan.scope is Scope.STATELESS and (has_state or plan.timers or plan.seed is not None):
            plan.scope = Scope.KEYED
        plan.mergeable &= len(plan.reads) == 1
        return plan

    def _lay_out(self, table: Table, kept: list[tuple[int, str]] | None) -> None:
        given = self.input.fields
        carried = [] if self._plan.stands_alone else kept or list(enumerate(field.name for field in given))
        fields = {name: OutputField(name, given[source].kind, source, None) for source, name in carried}
        for added, place, parameter in sorted(table._drafts, key=lambda draft: draft.place != Place.FRONT):
            if added.name in fields and place is not Place.REPLACING:
                self._problems.append(_name_clash(added.name, parameter))
            fields[added.name] = OutputField(added.name, added.kind, None, added._cell)
        table._fields = list(fields.values())
        table._blank = [None] * len(table._pending)


def _name_clash(name: str, parameter: str | None) -> Error:
    cure = f"give it another with `{parameter}`" if parameter else "rename that one first, with `select`"
    return Error(f"it adds field `{name}`, but there is one of that name already; {cure}", about=parameter)
