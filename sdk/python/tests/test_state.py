import math
import unittest
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

from contextor import Added, Duration, Error, Out, Row, RowPlugin, Setup, Time, Value, export, param, params
from contextor._blueprint import Blueprint
from contextor._codec import codec_of
from contextor._driver import Driver
from contextor._plan import Input
from contextor._saved import decode, encode
from contextor.trial import Trial
from tally import FirstTotals, Tally


class Phase(Enum):
    CALM = 1
    ALARM = 2


class Point(NamedTuple):
    time: Time
    value: float


@dataclass
class Tree:
    value: float = 0.0
    children: "list[Tree]" = field(default_factory=list)


@dataclass
class Everything:
    floats: list[float]
    recent: deque[Point]
    by_pair: dict[tuple[int, str], Tree | None]
    held: tuple[Value | None, ...]
    counts: Counter[bytes]
    seen: set[int]
    phase: Phase
    wait: Duration


@params
class FirstTally(RowPlugin[FirstTotals]):
    scale: int = 1

    def setup(self, setup: Setup) -> None:
        if self.scale != 1:
            setup.state_depends_on(self.scale)

    def row(self, totals: FirstTotals, row: Row, out: Out) -> None:
        totals.total += 10


def restored(hint: object, value: object) -> object:
    codec = codec_of(hint)
    return codec.load(decode(encode([codec.save(value)]))[0])


class State(unittest.TestCase):
    def test_it_comes_back_exactly(self) -> None:
        state = Everything(
            floats=[0.1 + 0.2, -0.0, 5e-324, 1.7976931348623157e308, math.inf, math.nan, 1],
            recent=deque([Point(Time(2**62), 1.5)], maxlen=3),
            by_pair={(2, "é\ud800"): Tree(1.0, [Tree(2.0)]), (1, ""): None},
            held=(1, 1.0, True, "1", b"\x00\xff", None),
            counts=Counter({b"a": 2}),
            seen={2**70},
            phase=Phase.ALARM,
            wait=Duration(5),
        )
        self.assertEqual(repr(restored(Everything, state)), repr(state))

    def test_what_would_come_back_changed_is_not_saved(self) -> None:
        undeclared: Any = Tree()
        undeclared.extra = 1
        for hint, value, message in [
            (dict[str, int], defaultdict(int), r"holds defaultdict where dict\[str, int\] is declared"),
            (Tree, Tree(children=[Tree(None)]), "`Tree.value`: it holds NoneType"),  # type: ignore[arg-type]
            (Tree, undeclared, "`Tree.extra` is set, but not declared"),
        ]:
            self.assertRaisesRegex(TypeError, message, restored, hint, value)

    def test_the_layout_follows_names_and_types_but_not_the_class(self) -> None:
        @dataclass
        class Renamed:
            total: float = 5.0

        self.assertEqual(codec_of(Renamed).layout, codec_of(FirstTotals).layout)
        self.assertEqual(codec_of(deque[Point]).layout, "deque[{time: int, value: float}]")
        self.assertEqual(codec_of(Phase | None).layout, "enum(CALM, ALARM) or None")

    def test_a_type_that_cannot_be_state_is_named_at_export(self) -> None:
        for hint, message in [
            (float, "put it in a dataclass"),
            (list, "say what it holds"),
            (list[object], "state cannot hold object"),
            (Everything, "`Everything.floats` needs a default"),
        ]:

            @params
            class Keeper(RowPlugin[hint]):  # type: ignore[valid-type]
                def row(self, _: object, row: Row, out: Out) -> None:
                    out.skip()

            self.assertRaisesRegex(TypeError, message, export, Keeper)

    def test_damaged_bytes_are_refused(self) -> None:
        blueprint = Blueprint(FirstTally)
        store = Driver(blueprint, *blueprint.set_up({}, [Input("in", [], None)], [])).store
        for saved in [b"", b"\x02[]", b"\x01[", b"\x01\xff", b"\x017", b"\x01[[1,2],null,null]"]:
            self.assertRaises(Error, store.import_slot, 0, saved)

    def test_a_migration_is_chosen_by_the_old_layout(self) -> None:
        first = Trial(FirstTally).series("x", [0, 0])
        second = Trial(Tally, {"field": "x"}).resuming(first).series("x", [1])
        self.assertEqual(second.rows, [{"x": 1, "total": 21.0, "rows": 1}])
        with self.assertRaisesRegex(
            Error, "no `@migration` from {total: float, rows: int} to {total: float}"
        ):
            Trial(FirstTally).resuming(second).series("x", [0])
        with self.assertRaisesRegex(Error, r"settings \[\], which are now \[2\]"):
            Trial(FirstTally, {"scale": 2}).resuming(first).series("x", [0])

    def test_state_depends_on_plain_data_only(self) -> None:
        def signature(setting: object) -> list[str]:
            setup = Setup([Input("in", [], None)], [], ("row", "row"), False)
            setup.state_depends_on(setting)
            return setup._plan.settings

        self.assertEqual(
            signature({"z": {"b", "c", "a"}, "a": [Phase.ALARM, Tree(1.5)]}),
            ['{"a": ["ALARM", {"children": [], "value": 1.5}], "z": ["a", "b", "c"]}'],
        )
        self.assertRaisesRegex(Error, "not plain data", signature, object())

    def test_a_trial_notices_state_that_is_kept_on_the_plugin(self) -> None:
        @params
        class Forgetful(RowPlugin[None]):
            number: Added[int] = param(default="number")
            so_far: int = 0

            def row(self, _: None, row: Row, out: Out) -> None:
                self.so_far += 1
                out.set(self.number, self.so_far)

        self.assertRaisesRegex(AssertionError, "output changed", Trial(Forgetful).series, "x", [1, 2])
