import math
import os
import unittest
from collections.abc import Callable
from typing import Any

from contextor import (
    Added,
    Bounds,
    Error,
    Field,
    MergeablePlugin,
    Out,
    Random,
    Row,
    RowPlugin,
    Setup,
    Value,
    param,
    params,
)
from contextor._blame import blame
from contextor._blueprint import Blueprint
from contextor._columns import Packed, pack, unpack
from contextor._driver import ROWS_PER_ANSWER, Driver
from contextor._input import Columns
from contextor._plan import FieldInfo, Input
from contextor._value import Kind
from contextor.trial import Trial


def plugin(
    on_row: Callable[[Any, Any, Out], object], on_setup: Callable[[Setup], object] = id
) -> type[RowPlugin[None]]:
    """Reads `x`, and adds `y`."""

    @params
    class Scripted(RowPlugin[None]):
        x: Field[Value] = param(default="x")
        y: Added[int] = param(default="y")

        def setup(self, setup: Setup) -> None:
            self.declared = on_setup(setup)

        def row(self, _: None, row: Row, out: Out) -> None:
            on_row(self, row.get(self.x), out)

        def timer(self, _: None, out: Out) -> None:
            out.set(self.y, -1)

    return Scripted


def repeat(self: Any, count: int, out: Out) -> None:  # noqa: ANN401
    out.skip()
    for number in range(abs(count)):
        out.set(self.y, number)
        out.emit()
    out.set(self.y, 99)
    if count < 0:
        raise Error("negative")


@params
class Joined(MergeablePlugin[None, list[str]]):
    word: Field[str] = param(default="word")
    joined: Added[str] = param(default="joined")
    mergeable: bool

    def setup(self, setup: Setup) -> None:
        if not self.mergeable:
            setup.not_mergeable()

    def add(self, words: list[str], row: Row, _: Random) -> None:
        if (word := row.get(self.word)) is None:
            raise Error("no word")
        words.append(word)

    def merge(self, words: list[str], later: list[str]) -> None:
        words += later

    def finish(self, _: None, words: list[str], bounds: Bounds, out: Out) -> None:
        out.set(self.joined, "".join(words))


class Output(unittest.TestCase):
    def test_a_row_may_become_none_or_many_and_a_failure_takes_them_back(self) -> None:
        outcome = Trial(plugin(repeat)).series("x", [2, 0, -2, 1])
        self.assertEqual(outcome.rows, [{"x": 2, "y": 0}, {"x": 2, "y": 1}, {"x": 1, "y": 0}])
        self.assertEqual(outcome.errors, ["negative"])

    def test_what_was_set_but_not_emitted_does_not_reach_the_next_row(self) -> None:
        def leave_unfinished(self: Any, x: int, out: Out) -> None:  # noqa: ANN401
            if x:
                out.set(self.y, x)
                out.skip()

        self.assertEqual(Trial(plugin(leave_unfinished)).series("x", [5, 0]).rows, [{"x": 0, "y": None}])

    def test_the_rest_of_a_batch_is_postponed_after_many_rows(self) -> None:
        blueprint, counts = Blueprint(plugin(repeat)), [1, ROWS_PER_ANSWER, 1]
        driver = Driver(blueprint, *blueprint.set_up({}, [Input("in", [FieldInfo("x", Kind.INT)], None)], []))
        self.assertEqual(driver.rows([0] * 3, [Columns([0] * 3, [counts])]).handled, 2)
        self.assertEqual(len(Trial(plugin(repeat)).series("x", counts).rows), sum(counts))

    def test_a_failing_row_leaves_what_the_timer_before_it_emitted(self) -> None:
        def timed(self: Any, count: int, out: Out) -> None:  # noqa: ANN401
            out.set_timer(out.now + 1)
            repeat(self, count, out)

        outcome = Trial(plugin(timed, Setup.use_timers)).rows([{"time": 0, "x": 1}, {"time": 5, "x": -1}])
        self.assertEqual((outcome.column("y"), outcome.errors), ([0, -1], ["negative"]))

    def test_a_cleared_timer_does_not_fire(self) -> None:
        def timed(_: object, keep: int, out: Out) -> None:
            out.set_timer(out.now + 1)
            if not keep:
                out.clear_timer()

        trial = Trial(plugin(timed, Setup.use_timers))
        self.assertEqual([len(trial.rows([{"time": 0, "x": x}], until=5).rows) for x in (1, 0)], [1, 0])

    def test_an_output_that_stands_alone_has_only_the_added_fields(self) -> None:
        def declare(setup: Setup) -> object:
            setup.stand_alone()
            return setup.add_time()

        def stamp(self: Any, x: int, out: Out) -> None:  # noqa: ANN401
            out.set(self.declared, x * 10**9)
            out.emit_at(x * 10**9)

        self.assertEqual(Trial(plugin(stamp, declare)).series("x", [7]).rows, [{"time": 7.0, "y": None}])

    def test_carry_and_replace_choose_the_fields(self) -> None:
        def declare(setup: Setup) -> object:
            setup.carry("b")
            setup.carry("a", "renamed")
            return setup.replace("b", str)

        trial = Trial(plugin(lambda self, _, out: out.set(self.declared, "new"), declare))
        row = trial.rows([{"x": 0, "a": 1, "b": 2}]).rows[0]
        self.assertEqual(list(row.items()), [("b", "new"), ("renamed", 1), ("y", None)])

    def test_random_numbers_follow_the_seed_and_survive_a_move(self) -> None:
        def draws(seed: int) -> list[int]:
            drawing = plugin(
                lambda self, _, out: out.set(self.y, out.random.below(10**9)),
                lambda setup: setup.use_random(seed),
            )
            return Trial(drawing).series("x", [0, 0, 0]).column("y")

        self.assertEqual(len({*draws(1), *draws(1), *draws(2)}), 6)
        self.assertEqual(Random().bits(), 0xE220A8397B1DCDAF)

    def test_a_bad_row_spoils_its_window_whether_merged_or_not(self) -> None:
        windows = [[{"word": word} for word in words] for words in ["abc", ["a", None], "de"]]
        for mergeable in (True, False):
            outcome = Trial(Joined, {"mergeable": mergeable}).windows(windows)
            self.assertEqual((outcome.column("joined"), outcome.errors), (["abc", "de"], ["no word"]))

    def test_a_value_of_the_wrong_type_is_blamed_on_the_line_that_set_it(self) -> None:
        trial = Trial(plugin(lambda self, x, out: out.set(self.y, x)))
        try:
            trial.series("x", [0.5])
        except TypeError as error:
            message = blame(error, os.path.dirname(__file__))
        self.assertRegex(
            message, r"^TypeError at test_output.py:\d+: field `y` is int, but was set to float$"
        )
        overflowing = Trial(plugin(lambda self, x, out: out.set(self.y, x * 2)))
        self.assertRaisesRegex(OverflowError, "field `y`", overflowing.series, "x", [2**62])

    def test_columns_have_the_contracts_layout(self) -> None:
        cells = ["é", None, "", *"abcdef"]
        packed = Packed("éabcdef".encode(), [0, 2, 2, 2, 3, 4, 5, 6, 7, 8], bytes([0b1111_1101, 1]))
        self.assertEqual((pack("x", Kind.TEXT, cells), unpack(Kind.TEXT, packed)), (packed, cells))
        floats = Packed([1e308, 1e308, math.nan, -math.inf], [], b"")
        self.assertEqual(unpack(Kind.FLOAT, floats), [1e308, 1e308, None, None])
