"""Declaring parameters, and those that stand for something outside the plugin."""

import dataclasses
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Generic, TypeVar, dataclass_transform

from ._error import Error
from ._value import Kind, name_of

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


def param(
    *,
    default: object = dataclasses.MISSING,
    min: float | None = None,
    max: float | None = None,
    above: float | None = None,
    below: float | None = None,
    min_items: int | None = None,
    rename: str | None = None,
) -> Any:  # noqa: ANN401
    """A parameter's options.

    `default` is written as in a topology. `min`, `max`, `above` and `below` bound a number, and `min_items` a
    list. `rename` is its name in YAML.
    """
    bounds = {
        "minimum": min,
        "maximum": max,
        "exclusiveMinimum": above,
        "exclusiveMaximum": below,
        "minItems": min_items,
    }
    options = {"bounds": {name: bound for name, bound in bounds.items() if bound is not None}, "name": rename}
    if default is dataclasses.MISSING:
        return dataclasses.field(metadata=options)
    return dataclasses.field(metadata=options, default_factory=lambda: default)


@dataclass_transform(kw_only_default=True, field_specifiers=(param,))
def params(cls: type[T]) -> type[T]:
    """Makes a class a dataclass of parameters.

    Its comments, types and `param` options become the schema that the host checks topologies against.
    """
    return dataclasses.dataclass(kw_only=True)(cls)


class Field(Generic[T_co]):
    """A field that the plugin reads. As a parameter, it is the field's name."""

    __slots__ = ("name", "kind", "_read")

    def __init__(self, name: str, kind: Kind, read: int) -> None:
        self.name = name
        self.kind = kind
        """Its type in the input."""
        self._read = read

    def __repr__(self) -> str:
        return f"Field({self.name!r})"


# For each kind: the type that it is stored as, and those that convert to that.
_TYPES: dict[Kind, tuple[type, type | tuple[type, ...]]] = {
    Kind.TEXT: (str, str),
    Kind.INT: (int, Integral),
    Kind.FLOAT: (float, Real),
    Kind.BOOL: (bool, bool),
    Kind.TIME: (int, Integral),
    Kind.BYTES: (bytes, (bytes, bytearray, memoryview)),
}


class Added(Generic[T]):
    """A field that the plugin adds. As a parameter, it is the field's name."""

    __slots__ = ("name", "kind", "_type", "_pending", "_cell")

    def __init__(self, name: str, kind: Kind, pending: list[Any]) -> None:
        self.name = name
        self.kind = kind
        self._type = _TYPES[kind][0]
        self._pending = pending
        self._cell = len(pending)
        pending.append(None)

    def __repr__(self) -> str:
        return f"Added({self.name!r})"

    def _converted(self, value: object) -> object:
        if not isinstance(value, _TYPES[self.kind][1]):
            raise TypeError(f"field `{self.name}` is {self.kind}, but was set to {name_of(type(value))}")
        return self._type(value)


def _read_natively(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from error


@dataclasses.dataclass(frozen=True)
class File:
    """A file that the topology's author lets the plugin read. As a parameter, it is the path."""

    path: str
    """As the topology spells it."""

    _reader: ClassVar[Callable[[str], bytes]] = _read_natively

    def read(self) -> bytes:
        return File._reader(self.path)

    def read_text(self) -> str:
        """The file as UTF-8, without a byte order mark."""
        try:
            return self.read().decode().removeprefix("\ufeff")
        except UnicodeDecodeError:
            raise Error(f"{self.path} is not UTF-8 text") from None
