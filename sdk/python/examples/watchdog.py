import logging
from dataclasses import dataclass

from contextor import Duration, Error, Out, Row, RowPlugin, Setup, export, param, params


@dataclass
class Watch:
    limit: float | None = None


@params
class Watchdog(RowPlugin[Watch]):
    """Reports readings above each key's latest limit, and on `.silent` the keys that have stopped."""

    # How long a key may be silent.
    patience: Duration = param(default="5m")

    def setup(self, setup: Setup) -> None:
        if len(setup.inputs) != 2:
            raise Error("it takes two inputs: the readings, then the limits")
        self.value = setup.read_from(0, "value", float)
        self.limit = setup.read_from(1, "limit", float)
        self.excess = setup.add("excess", float)
        self.silent = setup.output("silent")
        self.seconds = setup.add_to(self.silent, "seconds", float)
        setup.use_timers()

    def row(self, watch: Watch, row: Row, out: Out) -> None:
        if row.input == 1:
            watch.limit = row.get(self.limit)
            logging.info("the limit is now %s", watch.limit)
            return
        out.set_timer(out.now + self.patience)
        value = row.get(self.value)
        if value is not None and watch.limit is not None and value > watch.limit:
            out.set(self.excess, value - watch.limit)

    def timer(self, watch: Watch, out: Out) -> None:
        out.set(self.seconds, self.patience.seconds)
        out.emit_to(self.silent)


export(Watchdog)
