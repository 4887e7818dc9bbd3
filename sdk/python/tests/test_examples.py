import unittest

from bands import Bands
from contextor.trial import Trial
from cusum import PythonCusum
from decoder import ClimateFrame
from median import Median
from moving_average import MovingAverage
from spread import Spread
from watchdog import Watchdog


class Examples(unittest.TestCase):
    def test_moving_average(self) -> None:
        outcome = Trial(MovingAverage, {"field": "x", "count": 2}).series("x", [1, 2, None, 6])
        self.assertEqual(outcome.column("average"), [1.0, 1.5, None, 4.0])

    def test_cusum_signals_both_ways_and_resets(self) -> None:
        parameters = {"field": "x", "target": 10, "tolerance": 1, "threshold": 3, "sums": True}
        outcome = Trial(PythonCusum, parameters).series("x", [13, None, 13, 13, 4])
        self.assertEqual(outcome.column("cusum"), [0, None, 1, 0, -1])
        self.assertEqual(outcome.column("cusum_above"), [2.0, None, 4.0, 2.0, 0.0])

    def test_decoder_sets_bad_frames_aside(self) -> None:
        frames = [bytes.fromhex(frame) for frame in ["01ff385b0e10", "0100", "020000000000"]]
        outcome = Trial(ClimateFrame, {"payload": "raw"}).series("raw", frames)
        decoded = {"raw": frames[0], "temperature": -2.0, "humidity": 45.5, "battery_mv": 3600}
        self.assertEqual(outcome.rows, [decoded])
        self.assertEqual(outcome.errors, ["a frame has 6 bytes, not 2", "version 2 is unknown"])

    def test_watchdog_has_two_inputs_two_outputs_and_a_timer(self) -> None:
        rows: list[dict[str, object]] = [
            {"$from": "readings", "time": 0, "value": 9.0},
            {"$from": "limits", "time": 1, "limit": 5},
            {"$from": "readings", "time": 2, "value": 7.0},
            {"$from": "readings", "time": 30, "value": 4.0},
        ]
        trial = Trial(Watchdog, {"patience": "10s"})
        outcome = trial.rows(rows)
        self.assertEqual(outcome.rows, [{"excess": 2.0}])
        self.assertEqual(outcome.outputs, {"silent": [{"seconds": 10.0}]})
        self.assertEqual(len(trial.rows(rows, until=39).outputs["silent"]), 1)
        self.assertEqual(len(trial.rows(rows, until=41).outputs["silent"]), 2)
        self.assertEqual(trial.problems({"value": 1}), ["it takes two inputs: the readings, then the limits"])

    def test_median_emits_nothing_for_a_window_of_nulls(self) -> None:
        outcome = Trial(Median, {"field": "x"}).windows([[{"x": 9}, {"x": 1}, {"x": 2}], [{"x": None}]])
        self.assertEqual(outcome.rows, [{"median": 2.0}])

    def test_spread_merges_and_is_null_where_it_is_not_finite(self) -> None:
        outcome = Trial(Spread, {"field": "x"}).windows([[{"x": 4}, {"x": 9}, {"x": 1}], [{"x": None}]])
        self.assertEqual(outcome.column("spread"), [8.0, None])

    def test_bands_emits_windows_of_its_own_family(self) -> None:
        outcome = Trial(Bands).windows([[{"value": -1}, {"value": 2}], [{"value": 3}]])
        first = {"low": [{"reading": -1.0}], "high": [{"reading": 2.0}]}
        self.assertEqual(outcome.rows, [first, {"low": [], "high": [{"reading": 3.0}]}])
