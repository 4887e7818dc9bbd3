"""From a parameter's type: its JSON Schema, and how to make one of its JSON."""

import dataclasses
import json
import operator
from collections.abc import Callable
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal, TypeAlias, Union, get_args, get_origin, get_type_hints

from . import _comments
from ._error import Error
from ._parameter import Added, Field, File
from ._setup import Setup
from ._value import Duration, kind_of, name_of

Json: TypeAlias = Any


@dataclasses.dataclass(frozen=True)
class Form:
    schema: dict[str, Json]
    expected: str
    fits: Callable[[Json], bool]
    make: Callable[[Json, Setup], object]

    def parse(self, given: Json, setup: Setup) -> object:
        """Reports what is wrong to `setup`, and goes on."""
        try:
            if not self.fits(given):
                raise Error(f"expected {self.expected}, not {json.dumps(given)}")
            for keyword, (holds, words) in _BOUNDS.items():
                size = len(given) if isinstance(given, list) else given
                if keyword in self.schema and type(size) in (int, float):
                    if not holds(size, self.schema[keyword]):
                        raise Error(f"it must {words.format(self.schema[keyword])}")
            return self.make(given, setup)
        except Error as error:
            setup.report(error)
            return None

    def parse_as(self, name: object, given: Json, setup: Setup) -> object:
        setup._parameter_path.append(str(name))
        value = self.parse(given, setup)
        setup._parameter_path.pop()
        return value


_BOUNDS = {
    "minimum": (operator.ge, "be at least {}"),
    "maximum": (operator.le, "be at most {}"),
    "exclusiveMinimum": (operator.gt, "be above {}"),
    "exclusiveMaximum": (operator.lt, "be below {}"),
    "minItems": (operator.ge, "have at least {} items"),
}


def _is(*types: type) -> Callable[[Json], bool]:
    return lambda given: type(given) in types


def _text(format: str, expected: str, make: Callable[[str, Setup], object]) -> Form:
    return Form({"type": "string", "format": format}, expected, _is(str), make)


def _duration(text: str, _: Setup) -> Duration:
    try:
        return Duration.parse(text)
    except ValueError as error:
        raise Error(error) from None


_PLAIN: dict[object, Form] = {
    NoneType: Form({"type": "null"}, "nothing", _is(NoneType), lambda given, _: None),
    bool: Form({"type": "boolean"}, "true or false", _is(bool), lambda given, _: given),
    int: Form({"type": "integer"}, "a whole number", _is(int), lambda given, _: given),
    float: Form({"type": "number"}, "a number", _is(int, float), lambda given, _: float(given)),
    str: Form({"type": "string"}, "text", _is(str), lambda given, _: given),
    Duration: _text("duration", "a duration such as `10m`", _duration),
    File: _text("path", "a path", lambda path, _: File(path)),
    Any: Form({}, "any value", lambda _: True, lambda given, _: given),
}


def form_of(hint: Any) -> Form:  # noqa: ANN401
    origin, arguments = get_origin(hint), get_args(hint)
    if hint in _PLAIN:
        return _PLAIN[hint]
    if origin is Field:
        kind_of(arguments[0])
        return _text("field", "a field's name", lambda name, setup: setup.read(name, arguments[0]))
    if origin is Added and kind_of(arguments[0]):
        return _text("new-field", "a name", lambda name, setup: setup.add(name, arguments[0]))
    if origin is Literal:
        return _choice({choice: choice for choice in arguments})
    if origin in (Union, UnionType):
        return _either([form_of(argument) for argument in arguments])
    if origin is list:
        return _list(form_of(arguments[0]))
    if origin is dict and arguments[0] is str:
        return _map(form_of(arguments[1]))
    if isinstance(hint, type) and issubclass(hint, Enum):
        return _choice({_spelled(member): member for member in hint})
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return _record(hint)
    cure = f"; say of what, as in `{hint.__name__}[float]`" if hint in (Field, Added, list) else ""
    raise TypeError(f"a parameter cannot be {name_of(hint)}{cure}")


def _spelled(value: object) -> Json:
    """A default, as a topology would give it."""
    match value:
        case Enum():
            return value.name.lower().replace("_", "-")
        case Duration():
            return str(value)
        case File():
            return value.path
        case list() | tuple():
            return [_spelled(item) for item in value]
        case dict():
            return {name: _spelled(item) for name, item in value.items()}
        case _ if dataclasses.is_dataclass(value):
            return {_name(field): _spelled(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return value


def _name(field: dataclasses.Field[Any]) -> str:
    return field.metadata.get("name") or field.name


def _choice(choices: dict[Json, object]) -> Form:
    words = list(choices)
    typed = {"type": "string"} if all(isinstance(word, str) for word in words) else {}
    expected = "one of " + ", ".join(f"`{word}`" for word in words)
    return Form(typed | {"enum": words}, expected, words.__contains__, lambda word, _: choices[word])


def _either(forms: list[Form]) -> Form:
    return Form(
        {"anyOf": [form.schema for form in forms]},
        " or ".join(form.expected for form in forms if form is not _PLAIN[NoneType]),
        lambda given: any(form.fits(given) for form in forms),
        lambda given, setup: next(form for form in forms if form.fits(given)).parse(given, setup),
    )


def _list(item: Form) -> Form:
    def make(given: list[Json], setup: Setup) -> object:
        return [item.parse_as(position, entry, setup) for position, entry in enumerate(given)]

    return Form({"type": "array", "items": item.schema}, "a list", _is(list), make)


def _map(item: Form) -> Form:
    def make(given: dict[str, Json], setup: Setup) -> object:
        return {name: item.parse_as(name, entry, setup) for name, entry in given.items()}

    return Form({"type": "object", "additionalProperties": item.schema}, "a map", _is(dict), make)


def _with_bounds(schema: dict[str, Json], bounds: dict[str, Json]) -> dict[str, Json]:
    # The host looks for them in the branch that fits.
    if "anyOf" in schema:
        return {"anyOf": [_with_bounds(branch, bounds) for branch in schema["anyOf"]]} | bounds
    return schema if schema.get("type") == "null" else schema | bounds


def _member(field: dataclasses.Field[Any], hint: object, comment: str | None) -> Form:
    form = form_of(hint)
    schema = _with_bounds(form.schema, field.metadata.get("bounds", {}))
    default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
    if default is not dataclasses.MISSING and default is not None:
        if not form.fits(_spelled(default)):
            raise TypeError(f"its default, {default!r}, is not {form.expected}")
        schema = schema | {"default": _spelled(default)}
    return dataclasses.replace(form, schema=schema | ({"description": comment} if comment else {}))


def _record(cls: type) -> Form:
    hints, comments = get_type_hints(cls), _comments.of_attributes(cls)
    members: dict[str, tuple[str, Form]] = {}
    for field in filter(lambda field: field.init, dataclasses.fields(cls)):
        try:
            members[_name(field)] = field.name, _member(field, hints[field.name], comments.get(field.name))
        except TypeError as error:
            raise TypeError(f"`{cls.__name__}.{field.name}`: {error}") from None
    properties = {name: form.schema for name, (_, form) in members.items()}
    required = [
        name for name, (_, form) in members.items() if not ("default" in form.schema or form.fits(None))
    ]

    def make(given: dict[str, Json], setup: Setup) -> object:
        problems = [f"there is no parameter `{name}`" for name in given if name not in members]
        problems += [f"it needs `{name}`" for name in required if name not in given]
        for problem in problems:
            setup.report(Error(problem))
        values = {
            attribute: form.parse_as(name, given.get(name, form.schema.get("default")), setup)
            for name, (attribute, form) in members.items()
            if name in given or name not in required
        }
        return None if setup._problems else cls(**values)

    schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    return Form(schema, "a map", _is(dict), make)
