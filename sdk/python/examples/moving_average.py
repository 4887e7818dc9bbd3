from collections import deque

from contextor import Added, Field, Out, Row, RowPlugin, export, param, params


@params
class MovingAverage(RowPlugin[deque[float]]):
    """The mean of each key's last few readings."""

    # The reading to smooth.
    field: Field[float]
    # How many readings.
    count: int = param(default=10, min=1)
    # The name of the added field.
    average: Added[float] = param(default="average", rename="as")

    def row(self, recent: deque[float], row: Row, out: Out) -> None:
        if (value := row.get(self.field)) is not None:
            recent.append(value)
            while len(recent) > self.count:
                recent.popleft()
            out.set(self.average, sum(recent) / len(recent))


export(MovingAverage)
