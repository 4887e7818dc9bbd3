"""Runs a plugin natively, for plain pytest or unittest. An unexpected exception reaches the test as it is."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

from ._blueprint import Blueprint
from ._error import Refused
from ._plugin import Plugin
from ._trial_run import Outcome, Record, Run, inputs_of
from ._value import NO_TIME, SECOND

__all__ = ["Outcome", "Trial"]


class Trial:
    """One key's run through a plugin, with parameters as a topology would give them.

    Rows are dicts, whose values give the fields their types. A field named `time` is the event time, in
    seconds, and times come out in seconds too. With several inputs, each row names its own, as in
    `"$from": "hall"`.

    A trial runs twice, and fails unless both runs agree: once straight through, and once with the state
    moving to a fresh instance after every row or window.
    """

    def __init__(self, plugin: type[Plugin], parameters: Mapping[str, Any] | None = None) -> None:
        self._blueprint = Blueprint(plugin)
        self._parameters = dict(parameters or {})
        self._key: list[str] = []
        self._interrupted = True
        self._earlier: Outcome | None = None

    def keyed_by(self, field: str) -> Self:
        """Tells the plugin that this field is part of the key. All rows still share one state."""
        self._key.append(field)
        return self

    def uninterrupted(self) -> Self:
        """Runs only straight through, which is far faster on many rows."""
        self._interrupted = False
        return self

    def resuming(self, earlier: Outcome) -> Self:
        """Starts from the state that another trial left, through a `migration` if its layout differs."""
        self._earlier = earlier
        return self

    def problems(self, *rows: Record) -> list[str]:
        """What `check` would object to, given rows like these."""
        try:
            self._blueprint.set_up(self._parameters, *inputs_of(rows, self._key))
        except Refused as refused:
            return refused.messages
        return []

    def rows(self, rows: Sequence[Record], until: float | None = None) -> Outcome:
        """Feeds rows. The stream's clock is the latest `time` so far, and then moves on to `until`."""
        return self._run(
            rows, lambda run: run.rows(rows, NO_TIME if until is None else round(until * SECOND))
        )

    def series(self, field: str, values: Iterable[object]) -> Outcome:
        """Feeds rows that have only this field, one for each value."""
        return self.rows([{field: value} for value in values])

    def windows(self, windows: Sequence[Sequence[Record]]) -> Outcome:
        """Feeds windows, each a list of rows. A mergeable plugin gets each window as two partial results."""
        return self._run([row for rows in windows for row in rows], lambda run: run.windows(windows))

    def window(self, rows: Sequence[Record]) -> Outcome:
        return self.windows([rows])

    def _run(self, rows: Sequence[Record], feed: Callable[[Run], None]) -> Outcome:
        def outcome(interrupted: bool) -> Outcome:
            run = Run(self._blueprint, self._parameters, *inputs_of(rows, self._key), interrupted)
            if self._earlier:
                run.take_over(self._earlier)
            feed(run)
            return run.finish()

        straight = outcome(False)
        if self._interrupted and (moved := outcome(True)) != straight:
            raise AssertionError(
                f"the output changed when the state was exported and imported:\n{straight}\n{moved}"
            )
        return straight
