"""The component's exports, for the `plugin.py` beside this package.

componentize-py imports this module while it builds, and keeps the memory as it then is. So whatever runs at
the top level here can read the project's files, and costs nothing when an instance starts.
"""

import functools
import gc
import importlib
import json
import logging
import os
import sys
import tomllib
from collections.abc import Callable, Sequence
from typing import ParamSpec, TypeVar

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import algorithm, migration, partials, timers
from wit_world.imports import host, types

from . import _blueprint, _surroundings, _wire
from ._blame import blame
from ._driver import Driver, Spans
from ._error import Error, Refused
from ._parameter import File

P = ParamSpec("P")
T = TypeVar("T")

_PROJECT = os.path.dirname(os.path.dirname(__file__))

try:
    _surroundings.while_building()
    importlib.import_module("plugin")
    if not _blueprint.exported:
        raise TypeError("plugin.py must name its plugin, as in `export(MovingAverage)`")
    _BLUEPRINT = _blueprint.exported[-1]
    _KEYWORDS = {"x-needs-order": True} if _BLUEPRINT.cls.NEEDS_ORDER else {}
    _SCHEMA = json.dumps({**_BLUEPRINT.form.schema, **_KEYWORDS}, allow_nan=False)
    with open(os.path.join(_PROJECT, "pyproject.toml"), "rb") as _manifest:
        _VERSION = str(tomllib.load(_manifest).get("project", {}).get("version", "0.0.0"))
except BaseException as _error:
    # `contextor plugin build` picks this line out of the tool's output.
    raise RuntimeError(f"uncaught exception: {blame(_error, _PROJECT)}") from None

_driver: Driver


def _log(level: int, message: str) -> None:
    known = host.Level.WARN if level > logging.INFO else host.Level.INFO
    host.log(host.Level.DEBUG if level < logging.INFO else known, _wire.text(message))


def _read_file(path: str) -> bytes:
    try:
        return host.read_file(path)
    except Err as refusal:
        raise Error(refusal.value) from None


@functools.cache
def _start() -> None:
    _surroundings.once_running(_log)
    File._reader = _read_file


def _guarded(export: Callable[P, T]) -> Callable[P, T]:
    """After an unexpected exception the state may be half changed, so it traps, for the host to restore."""

    def guarded(*arguments: P.args, **named: P.kwargs) -> T:
        try:
            _start()
            result = export(*arguments, **named)
            sys.stdout.flush()
            return result
        except Err:
            raise
        except BaseException as error:
            cure = "; import it at the top of a file" if isinstance(error, ModuleNotFoundError) else ""
            os.write(2, f"\nuncaught exception: {_wire.text(blame(error, _PROJECT))}{cure}\n".encode())
            os.abort()

    return guarded


def _refusing(export: Callable[P, T]) -> Callable[P, T]:
    """For the calls that may answer with a message."""

    def refusing(*arguments: P.args, **named: P.kwargs) -> T:
        try:
            return export(*arguments, **named)
        except (Error, Refused) as error:
            raise Err(_wire.text(error)) from None

    return _guarded(refusing)


def _execute(batch: types.Batch, clocks: Sequence[int], arrivals: Sequence[int]) -> timers.TimedAnswer:
    layout, tables = batch.layout, _wire.tables(batch)
    if isinstance(layout, types.Layout_Windows):
        windows = layout.value
        ranges = [list(map(range, table.firsts, table.ends)) for table in windows.ranges]
        answer = _driver.windows(Spans(batch.slots, windows.starts, windows.ends), tables, ranges)
    else:
        inputs = layout.value if isinstance(layout, types.Layout_Mixed) else []
        answer = _driver.rows(batch.slots, tables, inputs, clocks, arrivals)
    return _wire.answer(_driver.plan, answer, len(batch.slots))


class Algorithm(exports.Algorithm):
    @_guarded
    def describe(self) -> algorithm.Description:
        cls = _BLUEPRINT.cls
        return algorithm.Description(
            name=_BLUEPRINT.name,
            version=_VERSION,
            summary=_BLUEPRINT.summary,
            details=_BLUEPRINT.details,
            parameters=_SCHEMA,
            input_family=cls.INPUT_FAMILY,
            output_family=cls.OUTPUT_FAMILY,
            role=algorithm.Role(cls.ROLE.value),
        )

    @_guarded
    def transform_fields(self, setup: algorithm.Setup) -> algorithm.Plan:
        try:
            _, plan = _BLUEPRINT.set_up(*_wire.setup(setup))
        except Refused as refused:
            raise Err(list(map(_wire.problem, refused.problems))) from None
        return _wire.plan(plan, str(_BLUEPRINT.signature(plan)))

    @_refusing
    def prepare(self, setup: algorithm.Setup) -> None:
        global _driver
        _driver = Driver(_BLUEPRINT, *_BLUEPRINT.set_up(*_wire.setup(setup)))

    @_guarded
    def execute(self, batch: types.Batch) -> types.Answer:
        return _execute(batch, (), ()).answer


class State(exports.State):
    @_guarded
    def open(self, slots: list[int], seeds: list[int]) -> None:
        for slot, seed in zip(slots, seeds, strict=True):
            _driver.store.open(slot, seed)

    @_guarded
    def export_slots(self, slots: list[int]) -> types.Spans:
        return _wire.joined(map(_driver.store.export_slot, slots))

    @_refusing
    def import_slots(self, slots: list[int], states: types.Spans) -> None:
        for slot, saved in zip(slots, _wire.parted(states), strict=True):
            _driver.store.import_slot(slot, saved)


class Timers(exports.Timers):
    @_guarded
    def execute_timed(self, batch: types.Batch, clocks: list[int], arrivals: list[int]) -> timers.TimedAnswer:
        return _execute(batch, clocks, arrivals)

    @_guarded
    def wake(self, slots: list[int], clocks: list[int]) -> timers.TimedAnswer:
        return _wire.answer(_driver.plan, _driver.wake(slots, clocks), len(slots))


class Partials(exports.Partials):
    @_guarded
    def fold(
        self, rows: types.Batch, steps: partials.Steps, windows: partials.FinishedWindows
    ) -> types.Answer:
        each_step = zip(steps.operations, steps.handles, steps.operands, strict=True)
        spans = Spans(windows.slots, windows.starts, windows.ends)
        answer = _driver.fold(rows.slots, _wire.tables(rows), each_step, spans)
        return _wire.answer(_driver.plan, answer, len(windows.slots)).answer

    @_guarded
    def export_partials(self, handles: list[int]) -> types.Spans:
        return _wire.joined(map(_driver.store.export_partial, handles))

    @_refusing
    def import_partials(self, handles: list[int], partials: types.Spans) -> None:
        for handle, saved in zip(handles, _wire.parted(partials), strict=True):
            _driver.store.import_partial(handle, saved)


class Migration(exports.Migration):
    @_refusing
    def migrate(self, signature: str, what: migration.Saved, states: types.Spans) -> types.Spans:
        are_partials = what is migration.Saved.PARTIALS
        return _wire.joined(_driver.store.migrate(signature, are_partials, _wire.parted(states)))


# Else the collector would walk all of the above, and so copy its pages into every instance.
gc.collect()
gc.freeze()
