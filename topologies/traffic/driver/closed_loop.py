"""One run: the road feeds the topology, and obeys it."""

from dataclasses import dataclass, field

from controller import OPENS_SHOULDER, Controller, Verdict
from highway import Highway, Traffic

ACCIDENT_TICK = 500


@dataclass
class Run:
    traffic: list[Traffic] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)
    # The ticks at whose end the shoulder opened or closed. The first is an opening.
    switches: list[int] = field(default_factory=list)


def drive(highway: Highway, controller: Controller | None, ticks: int) -> Run:
    """Without a controller the shoulder never opens."""
    run, is_open = Run(), False
    for tick in range(1, ticks + 1):
        run.traffic.append(highway.step())
        if tick == ACCIDENT_TICK:
            highway.have_accident()
        if controller and (verdict := controller.report(tick, highway.occupancies())):
            run.verdicts.append(verdict)
            if OPENS_SHOULDER[verdict.command] != is_open:
                is_open = not is_open
                highway.set_shoulder(is_open)
                run.switches.append(tick)
    return run
