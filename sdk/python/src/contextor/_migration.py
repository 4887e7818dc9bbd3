"""Takes over state that an earlier version of the plugin saved."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, get_type_hints

from ._codec import Codec, codec_of
from ._error import Error
from ._saved import decode, encode, shortened

Hook = TypeVar("Hook", bound=Callable[[Any, Any], Any])


def migration(hook: Hook) -> Hook:
    """Marks a method that makes today's state, or partial result, of an earlier one.

    Keep the earlier class under another name, and annotate the method with both:
    `def from_first(self, old: FirstSums) -> Sums`. It is called for state that was saved with the layout of
    `old`. There may be one for each earlier layout. An `Error` refuses the state.
    """
    hook.__dict__["is_migration"] = True
    return hook


class Migration(NamedTuple):
    old: Codec
    new: Codec
    hook: Callable[[Any, Any], Any]


def migrations_of(cls: type) -> list[Migration]:
    migrations = []
    for name, hook in inspect.getmembers(cls, lambda member: hasattr(member, "is_migration")):
        hints, parameters = get_type_hints(hook), list(inspect.signature(hook).parameters)
        if len(parameters) != 2 or not {parameters[1], "return"} <= hints.keys():
            raise TypeError(f"a migration is annotated like `def {name}(self, old: Old) -> New`")
        migrations.append(Migration(codec_of(hints[parameters[1]]), codec_of(hints["return"]), hook))
    return migrations


def migrate(
    plugin: object, migrations: list[Migration], layout: str, new: Codec, states: list[bytes]
) -> list[bytes]:
    if layout == shortened(new.layout):
        return states
    fitting = [
        found
        for found in migrations
        if (shortened(found.old.layout), found.new.layout) == (layout, new.layout)
    ]
    if not fitting:
        raise Error(f"it has no `@migration` from {layout} to {new.layout}")
    old, _, hook = fitting[0]

    def one(saved: bytes) -> bytes:
        match decode(saved):
            case [None, str()]:  # A partial result that took a bad row has nothing but the reason.
                return saved
            case parts:
                return encode([new.save(hook(plugin, old.load(parts[0]))), *parts[1:]])

    return list(map(one, states))
