from dataclasses import dataclass

from contextor import Added, Field, Out, Row, RowPlugin, Setup, export, param, params


@dataclass
class Sums:
    above: float = 0.0
    below: float = 0.0


@params
class PythonCusum(RowPlugin[Sums]):
    """Detects a small, lasting shift in a reading's level."""

    # The reading to watch.
    field: Field[float]
    # The level that the reading should keep.
    target: float
    # The deviation that counts as noise.
    tolerance: float = param(min=0)
    # The sum that gives a signal.
    threshold: float = param(min=0)
    # Also add the two sums.
    sums: bool = False
    # The name of the added field: 1 for a shift up, -1 for a shift down, else 0.
    signal: Added[int] = param(default="cusum", rename="as")

    def setup(self, setup: Setup) -> None:
        if self.sums:
            self.above = setup.add(f"{self.signal.name}_above", float)
            self.below = setup.add(f"{self.signal.name}_below", float)

    def row(self, sums: Sums, row: Row, out: Out) -> None:
        value = row.get(self.field)
        if value is None:
            return
        sums.above = max(0.0, value - (self.target + self.tolerance) + sums.above)
        sums.below = min(0.0, value - (self.target - self.tolerance) + sums.below)
        if self.sums:
            out.set(self.above, sums.above)
            out.set(self.below, sums.below)
        signal = 1 if sums.above > self.threshold else -1 if sums.below < -self.threshold else 0
        out.set(self.signal, signal)
        if signal:
            sums.above = sums.below = 0.0


export(PythonCusum)
