"""All that a plugin's class says, worked out once. In a component that is while it is built."""

import dataclasses
import inspect
import re
from collections.abc import Callable
from types import NoneType
from typing import Any, NamedTuple, TypeVar, get_args, get_origin

from . import _comments
from ._codec import Codec, codec_of
from ._error import Error, Refused
from ._migration import migrations_of
from ._plan import FieldInfo, Input, Plan
from ._plugin import MergeablePlugin, Plugin, RowPlugin, WindowPlugin
from ._saved import Signature, shortened
from ._schema import Json, form_of
from ._setup import Setup
from ._value import name_of

_BETWEEN_WORDS = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")

exported: list["Blueprint"] = []


def export(plugin: type[Plugin]) -> None:
    """Makes a class the plugin that `contextor plugin build` builds."""
    exported.append(Blueprint(plugin))


class Kept(NamedTuple):
    """A type that is kept between calls."""

    codec: Codec
    empty: Callable[[], Any]


class Blueprint:
    def __init__(self, cls: type[Plugin]) -> None:
        hints = _type_arguments(cls)
        if not hints or any(isinstance(hint, TypeVar) for hint in hints):
            raise TypeError(f"`{cls.__name__}` must name its state, as in `RowPlugin[None]`")
        if "__dataclass_fields__" not in vars(cls):
            raise TypeError(f"`{cls.__name__}` needs `@params`")
        if inspect.isabstract(cls):
            missing = "`, `".join(sorted(vars(cls)["__abstractmethods__"]))
            raise TypeError(f"`{cls.__name__}` lacks the method `{missing}`")
        self.cls = cls
        self.name = cls.NAME or _BETWEEN_WORDS.sub("-", cls.__name__).lower()
        summary, _, self.details = _comments.of_class(cls).partition("\n\n")
        self.summary = summary.replace("\n", " ")
        self.form = form_of(cls)
        self.state = _kept(hints[0])
        self.partial = _kept(hints[1] if len(hints) > 1 else None)
        self.migrations = migrations_of(cls)

    def set_up(self, parameters: Json, inputs: list[Input], key: list[FieldInfo]) -> tuple[Plugin, Plan]:
        cls = self.cls
        setup = Setup(inputs, key, (cls.INPUT_FAMILY, cls.OUTPUT_FAMILY), issubclass(cls, MergeablePlugin))
        plugin = self.form.parse(parameters, setup)
        if not isinstance(plugin, Plugin):
            raise Refused(setup._problems)
        try:
            plugin.setup(setup)
        except Error as error:
            setup.report(error)
        return plugin, setup._finish(has_state=self.state.empty is not NoneType)

    def signature(self, plan: Plan) -> Signature:
        parts = [self.state.codec.layout, self.partial.codec.layout, ", ".join(plan.settings)]
        return Signature(*map(shortened, parts))


def _type_arguments(cls: type) -> tuple[Any, ...]:
    bases = (base for ancestor in cls.__mro__ for base in vars(ancestor).get("__orig_bases__", ()))
    kinds = (RowPlugin, WindowPlugin, MergeablePlugin)
    return next((get_args(base) for base in bases if get_origin(base) in kinds), ())


def _kept(hint: Any) -> Kept:  # noqa: ANN401
    codec = codec_of(hint)
    empty = NoneType if hint is None else get_origin(hint) or hint
    if dataclasses.is_dataclass(empty):
        for parameter in inspect.signature(empty).parameters.values():
            if parameter.default is parameter.empty:
                raise TypeError(f"`{name_of(hint)}.{parameter.name}` needs a default, for a new key")
    elif empty is not NoneType and not hasattr(empty, "clear"):
        raise TypeError(f"state is changed in place, which {name_of(hint)} cannot be; put it in a dataclass")
    return Kept(codec, codec.types[0])
