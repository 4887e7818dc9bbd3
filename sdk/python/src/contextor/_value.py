"""The types that a field can have."""

import re
from enum import Enum
from typing import Any, NewType, Self, TypeAlias

Time = NewType("Time", int)
"""Nanoseconds since 1970-01-01T00:00:00Z."""

Value: TypeAlias = str | int | float | bool | bytes
"""A value of whichever type its field has."""

LEAST_INT, GREATEST_INT = -(2**63), 2**63 - 1
NO_TIME, NO_TIMER = LEAST_INT, GREATEST_INT
SECOND = 10**9


class Kind(Enum):
    """A field's type, as a topology names it."""

    TEXT = 0
    INT = 1
    FLOAT = 2
    BOOL = 3
    TIME = 4
    BYTES = 5

    def __str__(self) -> str:
        return self.name.lower()


_KINDS: dict[Any, Kind | None] = {
    str: Kind.TEXT,
    int: Kind.INT,
    float: Kind.FLOAT,
    bool: Kind.BOOL,
    Time: Kind.TIME,
    bytes: Kind.BYTES,
    Value: None,
}


def kind_of(hint: object) -> Kind | None:
    """None for `Value`, which stands for any."""
    if hint not in _KINDS:
        raise TypeError(f"a field is str, int, float, bool, Time, bytes or Value, not {name_of(hint)}")
    return _KINDS[hint]


def name_of(hint: object) -> str:
    return hint.__name__ if isinstance(hint, type) else str(hint)


_UNITS = {
    spelling: nanoseconds
    for spellings, nanoseconds in [
        ("ns nsec nsecs nano nanos nanosecond nanoseconds", 1),
        ("us µs usec usecs micro micros microsecond microseconds", 10**3),
        ("ms msec msecs milli millis millisecond milliseconds", 10**6),
        ("s sec secs second seconds", SECOND),
        ("m min mins minute minutes", 60 * SECOND),
        ("h hr hrs hour hours", 3600 * SECOND),
        ("d day days", 86400 * SECOND),
        ("w wk wks week weeks", 7 * 86400 * SECOND),
    ]
    for spelling in spellings.split()
}
_TERM = re.compile(r"(\d{1,20})(?:[.,](\d{1,9}))? *([a-zµ]+),? *")


class Duration(int):
    """Nanoseconds. As a parameter it is written `30s`, `1h30m` or `2d`."""

    __slots__ = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        terms = _TERM.findall(text)
        if text != "0" and (not terms or _TERM.sub("", text) or any(term[2] not in _UNITS for term in terms)):
            raise ValueError(f"`{text}` is not a duration such as `30s`, `10m` or `1d`")
        return cls(sum(int(whole + part) * _UNITS[unit] // 10 ** len(part) for whole, part, unit in terms))

    def __str__(self) -> str:
        unit = next(unit for unit in ("d", "h", "m", "s", "ms", "us", "ns") if self % _UNITS[unit] == 0)
        return f"{self // _UNITS[unit]}{unit}" if self else "0s"

    @property
    def seconds(self) -> float:
        return self / SECOND
