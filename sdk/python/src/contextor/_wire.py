"""Between the SDK's types and those that componentize-py makes of the contract. Only in a component."""

import json
from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any

from wit_world.exports import algorithm, timers
from wit_world.imports import types

from ._columns import Packed, pack, require_64_bits, unpack
from ._error import Error, UnknownField
from ._input import Columns
from ._output import Answer, Emitted
from ._plan import FieldInfo, Input, Output, Plan, Table
from ._schema import Json
from ._value import Kind

_VARIANTS: dict[Kind, Any] = {
    Kind.TEXT: types.Values_Text,
    Kind.INT: types.Values_Int,
    Kind.FLOAT: types.Values_Float,
    Kind.BOOL: types.Values_Bool,
    Kind.TIME: types.Values_Time,
    Kind.BYTES: types.Values_Bytes,
}
_KINDS = {variant: kind for kind, variant in _VARIANTS.items()}


def text(message: object) -> str:
    """A lone surrogate cannot cross."""
    return str(message).encode(errors="replace").decode()


def setup(given: algorithm.Setup) -> tuple[Json, list[Input], list[FieldInfo]]:
    def fields(given: list[types.Field]) -> list[FieldInfo]:
        return [FieldInfo(field.name, Kind(field.kind.value)) for field in given]

    inputs = [Input(input.name, fields(input.fields), input.time) for input in given.inputs]
    return json.loads(given.parameters), inputs, fields(given.key)


def problem(error: Error) -> algorithm.Problem:
    return algorithm.Problem(
        error.about, error.name if isinstance(error, UnknownField) else None, text(error)
    )


def plan(plan: Plan, signature: str) -> algorithm.Plan:
    def table(table: Table) -> algorithm.OutputTable:
        fields = [
            algorithm.OutputField(field.name, types.Kind(field.kind.value), field.carried)
            for field in table._fields
        ]
        return algorithm.OutputTable(table.name, fields)

    outputs = [
        algorithm.Output(output.name, plan.stands_alone, list(map(table, output._tables)))
        for output in plan.outputs
    ]
    scope = algorithm.Scope(plan.scope.value)
    return algorithm.Plan(plan.reads, outputs, scope, plan.timers, plan.mergeable, signature)


def tables(batch: types.Batch) -> list[Columns]:
    return [Columns(table.times, list(map(_cells, table.columns))) for table in batch.tables]


def _cells(column: types.Column) -> list[Any]:
    kind, values = _KINDS[type(column.values)], column.values.value
    if isinstance(values, types.Spans):
        return unpack(kind, Packed(values.bytes, values.offsets, column.validity))
    return unpack(kind, Packed(values, [], column.validity))


def answer(plan: Plan, answer: Answer, items: int) -> timers.TimedAnswer:
    outputs = [_emitted(*both, answer.handled) for both in zip(plan.outputs, answer.outputs, strict=True)]
    failures = [types.Failure(item, text(message)) for item, message in answer.failures]
    fired = [emitted.fired for emitted in answer.outputs]
    return timers.TimedAnswer(types.Answer(outputs, failures, items - answer.handled), fired, answer.pending)


def _emitted(output: Output, emitted: Emitted, handled: int) -> types.Emitted:
    one_each = len(emitted.causes) == handled and emitted.causes == list(range(handled))
    tables = [_table(*both) for both in zip(output._tables, emitted.tables, strict=True)]
    return types.Emitted(None if one_each else emitted.causes, tables, emitted.ends)


def _table(table: Table, given: Columns) -> types.Table:
    require_64_bits("a row's time", given.times)
    computed = [field for field in table._fields if field.carried is None]
    columns = []
    for field, cells in zip(computed, given.columns, strict=True):
        values, offsets, validity = pack(field.name, field.kind, cells)
        variant = _VARIANTS[field.kind](types.Spans(offsets, values) if offsets else values)
        columns.append(types.Column(variant, validity))
    return types.Table(given.times, columns)


def joined(states: Iterable[bytes]) -> types.Spans:
    listed = list(states)
    return types.Spans(list(accumulate(map(len, listed), initial=0)), b"".join(listed))


def parted(states: types.Spans) -> list[bytes]:
    return [states.bytes[start:end] for start, end in pairwise(states.offsets)]
