"""What is measured of a run. The README defines each."""

from collections.abc import Sequence
from dataclasses import dataclass

from closed_loop import ACCIDENT_TICK, Run
from highway import Traffic

# Two of the longest window: a shorter calm at the end may be only the wait for the next verdict.
CALM_TICKS = 1000
KMH_PER_METRE_A_SECOND = 3.6


@dataclass(frozen=True)
class Measures:
    time_to_open: int | None
    settling_time: int | None
    switches: int
    mean_speed: float
    mean_speed_before_accident: float
    shoulder_car_ticks: int


def mean_speed(traffic: Sequence[Traffic]) -> float:
    metres, car_seconds = sum(tick.metres_driven for tick in traffic), sum(tick.cars for tick in traffic)
    return metres / car_seconds * KMH_PER_METRE_A_SECOND


def measure(run: Run) -> Measures:
    has_settled = bool(run.switches) and len(run.traffic) - run.switches[-1] >= CALM_TICKS
    return Measures(
        time_to_open=run.switches[0] - ACCIDENT_TICK if run.switches else None,
        settling_time=run.switches[-1] - ACCIDENT_TICK if has_settled else None,
        switches=len(run.switches),
        mean_speed=mean_speed(run.traffic[ACCIDENT_TICK:]),
        mean_speed_before_accident=mean_speed(run.traffic[:ACCIDENT_TICK]),
        shoulder_car_ticks=sum(tick.cars_passing_on_shoulder for tick in run.traffic),
    )
