"""From a state's type: its layout in words, and how to turn it into JSON's values and back.

A float is written as its `repr`, which reads back exactly. A value is checked as it is saved, since one that
came back as another type would change the results after a restore, and only then.
"""

import dataclasses
from collections import Counter, OrderedDict, deque
from collections.abc import Callable
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from ._value import Duration, name_of


class Codec(NamedTuple):
    layout: str
    """It leaves out the names of classes, so those can change."""
    types: tuple[type, ...]
    to_plain: Callable[[Any], Any]
    load: Callable[[Any], Any]

    def save(self, value: object) -> object:
        if type(value) not in self.types:
            raise TypeError(f"it holds {name_of(type(value))} where {self.layout} is declared")
        return self.to_plain(value)

    def save_all(self, values: Any) -> list[object]:  # noqa: ANN401
        if self.to_plain is _same and set(map(type, values)).issubset(self.types):
            return list(values)
        return list(map(self.save, values))


def _same(value: object) -> object:
    return value


_PLAIN: dict[object, Codec] = {
    NoneType: Codec("None", (NoneType,), _same, _same),
    bool: Codec("bool", (bool,), _same, _same),
    int: Codec("int", (int, bool), _same, _same),
    float: Codec("float", (float, int, bool), _same, _same),
    str: Codec("str", (str,), _same, _same),
    bytes: Codec("bytes", (bytes,), bytes.hex, bytes.fromhex),
    bytearray: Codec("bytearray", (bytearray,), bytearray.hex, bytearray.fromhex),
    Duration: Codec("Duration", (Duration, int), int, Duration),
}


def codec_of(hint: Any, within: dict[type, list[Codec]] | None = None) -> Codec:  # noqa: ANN401
    """`within` has the classes that are being worked out, for those that hold themselves."""
    within = within or {}
    hint = NoneType if hint is None else hint
    origin, arguments = get_origin(hint), get_args(hint)
    if hint in _PLAIN:
        return _PLAIN[hint]
    if hasattr(hint, "__supertype__"):
        return codec_of(hint.__supertype__, within)
    if origin is Literal:
        return _either([codec_of(kind) for kind in dict.fromkeys(map(type, arguments))])
    if isinstance(hint, type) and issubclass(hint, Enum):
        layout = f"enum({', '.join(hint.__members__)})"
        return Codec(layout, (hint,), lambda member: member.name, lambda name: hint[name])
    if isinstance(hint, type) and (dataclasses.is_dataclass(hint) or hasattr(hint, "_fields")):
        return _record(hint, within)
    if origin in (Union, UnionType, list, set, frozenset, tuple, deque, dict, OrderedDict, Counter):
        parts = [codec_of(argument, within) for argument in arguments if argument is not ...]
        if origin in (Union, UnionType):
            return _either(parts)
        if origin is tuple and ... not in arguments:
            return _tuple(parts)
        if parts and issubclass(origin, dict):
            return _map(origin, parts[0], _PLAIN[int] if origin is Counter else parts[-1])
        if parts:
            return _deque(parts[0]) if origin is deque else _collection(origin, parts[0])
    cure = "; say what it holds" if hint in (list, set, tuple, deque, dict) else ""
    raise TypeError(f"state cannot hold {name_of(hint)}{cure}")


def _collection(kind: type, item: Codec) -> Codec:
    layout = f"{kind.__name__}[{item.layout}]"
    return Codec(layout, (kind,), item.save_all, lambda plain: kind(map(item.load, plain)))


def _deque(item: Codec) -> Codec:
    return Codec(
        f"deque[{item.layout}]",
        (deque,),
        lambda value: [item.save_all(value), value.maxlen],
        lambda plain: deque(map(item.load, plain[0]), plain[1]),
    )


def _map(kind: type, key: Codec, item: Codec) -> Codec:
    return Codec(
        f"{kind.__name__}[{key.layout}, {item.layout}]",
        (kind,),
        lambda value: [key.save_all(value), item.save_all(value.values())],
        lambda plain: kind(dict(zip(map(key.load, plain[0]), map(item.load, plain[1]), strict=True))),
    )


def _tuple(parts: list[Codec]) -> Codec:
    return Codec(
        f"({', '.join(part.layout for part in parts)})",
        (tuple,),
        lambda value: [part.save(item) for part, item in zip(parts, value, strict=True)],
        lambda plain: tuple(part.load(item) for part, item in zip(parts, plain, strict=True)),
    )


def _either(parts: list[Codec]) -> Codec:
    # Python's order of a union's members depends on which spelling it met first.
    parts = sorted(parts, key=lambda part: (part.layout == "None", part.layout))
    layout = " or ".join(part.layout for part in parts)
    tags = {kind: tag for tag, part in enumerate(parts) for kind in part.types}
    tags |= {part.types[0]: tag for tag, part in enumerate(parts)}
    if all(part.to_plain is _same for part in parts):
        return Codec(layout, tuple(tags), _same, _same)
    if len({part.types[0] for part in parts}) < len(parts):
        raise TypeError(f"state cannot tell apart {layout}")
    return Codec(
        layout,
        tuple(tags),
        lambda value: [tags[type(value)], parts[tags[type(value)]].to_plain(value)],
        lambda plain: parts[plain[0]].load(plain[1]),
    )


def _record(cls: Any, within: dict[type, list[Codec]]) -> Codec:  # noqa: ANN401
    if cls in within:
        later = within[cls]
        layout = f"outer{list(within).index(cls)}"
        return Codec(
            layout, (cls,), lambda value: later[0].to_plain(value), lambda plain: later[0].load(plain)
        )
    within = within | {cls: []}
    hints = get_type_hints(cls)
    is_tuple = issubclass(cls, tuple)
    members = {}
    for name in cls._fields if is_tuple else [field.name for field in dataclasses.fields(cls)]:
        try:
            members[name] = codec_of(hints[name], within)
        except TypeError as error:
            raise TypeError(f"`{cls.__name__}.{name}`: {error}") from None

    def to_plain(value: object) -> object:
        for name in getattr(value, "__dict__", {}).keys() - members.keys():
            raise TypeError(f"`{cls.__name__}.{name}` is set, but not declared")
        plain = []
        for name, member in members.items():
            try:
                plain.append(member.save(getattr(value, name)))
            except TypeError as error:
                raise TypeError(f"`{cls.__name__}.{name}`: {error}") from None
        return plain

    def load(plain: list[object]) -> object:
        values = [member.load(item) for member, item in zip(members.values(), plain, strict=True)]
        if is_tuple:
            return cls(*values)
        # Past `__init__`, so that `__post_init__` does not run again.
        record = object.__new__(cls)
        for name, value in zip(members, values, strict=True):
            object.__setattr__(record, name, value)
        return record

    layout = ", ".join(f"{name}: {member.layout}" for name, member in members.items())
    within[cls].append(Codec(f"{{{layout}}}", (cls,), to_plain, load))
    return within[cls][0]
