"""Each key's state and each partial result, and their way out of an instance and into another."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from ._blueprint import Blueprint
from ._codec import Codec
from ._error import Error
from ._migration import migrate
from ._output import Out
from ._plan import Plan
from ._random import Random
from ._saved import Signature, decode, encode
from ._value import NO_TIMER


class Spoilt(NamedTuple):
    """A partial result that took a bad row remembers why."""

    reason: str


class Store:
    def __init__(self, blueprint: Blueprint, plugin: object, plan: Plan, out: Out) -> None:
        self.blueprint = blueprint
        self.plugin = plugin
        self.plan = plan
        self.states: dict[int, Any] = {}
        self.partials: dict[int, Any] = defaultdict(blueprint.partial.empty)
        self.timers = out._timers
        self.generators = out._generators

    def open(self, slot: int, seed: int) -> None:
        self.states[slot] = self.blueprint.state.empty()
        if self.plan.timers:
            self.timers[slot] = NO_TIMER
        if self.plan.seed is not None:
            self.generators[slot] = Random.from_seed(seed ^ Random.from_seed(self.plan.seed).bits())

    def export_slot(self, slot: int) -> bytes:
        if slot not in self.states:
            self.open(slot, 0)
        position = self.generators[slot]._position if slot in self.generators else None
        return encode(
            [_saved(self.blueprint.state.codec, self.states[slot]), self.timers.get(slot), position]
        )

    def import_slot(self, slot: int, saved: bytes) -> None:
        self.open(slot, 0)
        with _reading():
            plain, timer, position = decode(saved)
            self.states[slot] = self.blueprint.state.codec.load(plain)
            if self.plan.timers and timer is not None:
                self.timers[slot] = int(timer)
            if self.plan.seed is not None and position is not None:
                self.generators[slot] = Random(position)

    def export_partial(self, handle: int) -> bytes:
        partial = self.partials[handle]
        if isinstance(partial, Spoilt):
            return encode([None, partial.reason])
        return encode([_saved(self.blueprint.partial.codec, partial), None])

    def import_partial(self, handle: int, saved: bytes) -> None:
        with _reading():
            plain, reason = decode(saved)
            load = self.blueprint.partial.codec.load
            self.partials[handle] = load(plain) if reason is None else Spoilt(reason)

    def migrate(self, signature: str, are_partials: bool, states: list[bytes]) -> list[bytes]:
        blueprint = self.blueprint
        old, new = Signature.parse(signature), blueprint.signature(self.plan)
        if old.settings != new.settings:
            raise Error(f"its state was for the settings [{old.settings}], which are now [{new.settings}]")
        layout, kept = (old.partial, blueprint.partial) if are_partials else (old.state, blueprint.state)
        return migrate(self.plugin, blueprint.migrations, layout, kept.codec, states)


def _saved(codec: Codec, value: object) -> object:
    try:
        return codec.save(value)
    except (TypeError, ValueError) as error:
        raise TypeError(f"the state cannot be saved: {error}") from None


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, LookupError):
        raise Error("the saved state has another layout") from None
