import statistics

from contextor import Added, Field, Out, Window, WindowPlugin, export, param, params


@params
class Median(WindowPlugin[None]):
    """The middle reading of each window."""

    field: Field[float]
    median: Added[float] = param(default="median", rename="as")

    def window(self, _: None, window: Window, out: Out) -> None:
        if values := window.rows.values(self.field):
            out.set(self.median, statistics.median(values))


export(Median)
