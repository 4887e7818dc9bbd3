import math
from dataclasses import dataclass

from contextor import Added, Bounds, Field, MergeablePlugin, Out, Random, Row, export, param, params


@dataclass
class Extremes:
    least: float = math.inf
    greatest: float = -math.inf


@params
class Spread(MergeablePlugin[None, Extremes]):
    """The distance between each window's least and greatest reading."""

    field: Field[float]
    spread: Added[float] = param(default="spread", rename="as")

    def add(self, extremes: Extremes, row: Row, _: Random) -> None:
        if (value := row.get(self.field)) is not None:
            self.merge(extremes, Extremes(value, value))

    def merge(self, extremes: Extremes, later: Extremes) -> None:
        extremes.least = min(extremes.least, later.least)
        extremes.greatest = max(extremes.greatest, later.greatest)

    def finish(self, _: None, whole: Extremes, bounds: Bounds, out: Out) -> None:
        out.set(self.spread, whole.greatest - whole.least)


export(Spread)
