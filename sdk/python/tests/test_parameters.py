import tempfile
import unittest
from enum import Enum, auto
from pathlib import Path
from typing import Literal

from contextor import Added, Duration, Field, File, Out, Row, RowPlugin, Setup, export, param, params
from contextor._blueprint import Blueprint
from contextor._plan import FieldInfo, Input
from contextor._value import Kind
from contextor.trial import Trial


class Mode(Enum):
    LOW_PASS = auto()
    HIGH_PASS = auto()


@params
class Rule:
    field: Field[float]
    weight: float = param(default=1, above=0)


@params
class HTTPEverything(RowPlugin[None]):
    """One sentence,
    on two lines.

    And the rest.
    """

    # Above,
    # twice.
    mode: Mode = Mode.LOW_PASS
    every: Duration = param(default="1h30m")
    """Below."""
    side: Literal["left", "right"] = "left"
    count: int | None = param(min=1)
    rules: list[Rule] = param(default=[])
    names: dict[str, Added[str]] = param(default={}, rename="as")
    table: File | None = None

    def setup(self, setup: Setup) -> None:
        self.text = self.table.read_text() if self.table else None

    def row(self, _: None, row: Row, out: Out) -> None:
        for added in self.names.values():
            out.set(added, self.text)


class Parameters(unittest.TestCase):
    def test_the_class_gives_the_help_and_the_schema(self) -> None:
        blueprint = Blueprint(HTTPEverything)
        described = blueprint.name, blueprint.summary, blueprint.details
        self.assertEqual(described, ("http-everything", "One sentence, on two lines.", "And the rest."))
        schema = blueprint.form.schema["properties"]
        mode = {"type": "string", "enum": ["low-pass", "high-pass"], "default": "low-pass"}
        self.assertEqual(schema["mode"], mode | {"description": "Above,\ntwice."})
        every = {"type": "string", "format": "duration", "default": "1h30m", "description": "Below."}
        self.assertEqual(schema["every"], every)
        self.assertEqual(schema["count"]["anyOf"], [{"type": "integer", "minimum": 1}, {"type": "null"}])
        self.assertEqual(schema["rules"]["items"]["required"], ["field"])
        self.assertEqual(schema["as"]["additionalProperties"]["format"], "new-field")
        self.assertEqual(blueprint.form.schema["required"], [])

    def test_values_arrive_as_their_types(self) -> None:
        inputs = [Input("in", [FieldInfo("x", Kind.INT)], None)]
        given = {"mode": "high-pass", "rules": [{"field": "x"}]}
        plugin, _ = Blueprint(HTTPEverything).set_up(given, inputs, [])
        assert isinstance(plugin, HTTPEverything)
        self.assertEqual((plugin.mode, plugin.every.seconds, plugin.count), (Mode.HIGH_PASS, 5400, None))
        self.assertEqual(repr(plugin.rules), "[Rule(field=Field('x'), weight=1.0)]")

    def test_every_problem_names_its_parameter(self) -> None:
        rules = [{"field": "y"}, {"field": "name", "weight": 0}, {}]
        given = {"mood": 1, "every": "soon", "side": "up", "count": 0, "rules": rules}
        expected = [
            "there is no parameter `mood`",
            "every: `soon` is not a duration such as `30s`, `10m` or `1d`",
            'side: expected one of `left`, `right`, not "up"',
            "count: it must be at least 1",
            "rules.0.field: there is no field `y`",
            "rules.1.field: field `name` is text, but a number is needed",
            "rules.1.weight: it must be above 0",
            "rules.2: it needs `field`",
        ]
        self.assertEqual(Trial(HTTPEverything, given).problems({"name": "a"}), expected)
        clash = "as.a: it adds field `x`, but there is one of that name already; give it another with `as.a`"
        self.assertEqual(Trial(HTTPEverything, {"as": {"a": "x"}}).problems({"x": 1}), [clash])

    def test_a_file_is_read_as_text(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "table.txt")
            trial = Trial(HTTPEverything, {"table": str(path), "as": {"a": "text"}})
            self.assertIn("cannot read", trial.problems({"x": 1})[0])
            path.write_bytes("\ufeffgrüß".encode())
            self.assertEqual(trial.series("x", [1]).column("text"), ["grüß"])

    def test_durations(self) -> None:
        for text, seconds in {"0": 0, "1.5h": 5400, "2d 1s": 172801, "250ms": 0.25, "3 minutes": 180}.items():
            self.assertEqual(Duration.parse(text).seconds, seconds)
            self.assertEqual(Duration.parse(str(Duration.parse(text))).seconds, seconds)
        for text in ["", "5", "-1s", "1mo", "1s!"]:
            self.assertRaises(ValueError, Duration.parse, text)

    def test_a_mistake_in_the_class_is_named_at_export(self) -> None:
        class Idle(RowPlugin[None]):
            def row(self, _: None, row: Row, out: Out) -> None:
                out.skip()

        @params
        class Untyped(Idle):
            field: Field  # type: ignore[type-arg]

        @params
        class WrongDefault(Idle):
            count: int = param(default="ten")

        @params
        class Rowless(RowPlugin[None]):
            pass

        for plugin, message in [
            (Idle, "`Idle` needs `@params`"),
            (Untyped, r"`Untyped.field`: .* as in `Field\[float\]`"),
            (WrongDefault, "`WrongDefault.count`: its default, 'ten', is not a whole number"),
            (Rowless, "lacks the method `row`"),
        ]:
            self.assertRaisesRegex(TypeError, message, export, plugin)
