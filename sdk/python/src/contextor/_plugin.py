"""The three kinds of plugin. Derive from one, and name the class in `export`."""

from abc import ABC, abstractmethod
from enum import Enum
from typing import ClassVar, Generic, TypeVar

from ._input import Bounds, Row, Window
from ._output import Out
from ._random import Random
from ._setup import Setup

State = TypeVar("State")
Partial = TypeVar("Partial")


class Role(Enum):
    ALGORITHM = 0
    FORMATTER = 1
    """Converts one family into another. The planner may insert it."""
    DEFAULT_FORMATTER = 2
    """The formatter to insert when several would do."""


class Plugin:
    NAME: ClassVar[str] = ""
    """What a topology's `use` says, if not the class's name in kebab case."""
    NEEDS_ORDER: ClassVar[bool] = False
    """It needs each key's rows in order of time, and the host sends older ones to `.late`."""
    INPUT_FAMILY: ClassVar[str] = "window"
    OUTPUT_FAMILY: ClassVar[str] = "row"
    ROLE: ClassVar[Role] = Role.ALGORITHM

    def setup(self, setup: Setup, /) -> None:
        """Checks the parameters, and declares whatever they do not. It runs at `check` too."""

    def prepare(self) -> None:
        """Costly preparation that `check` can do without."""


class RowPlugin(Plugin, ABC, Generic[State]):
    """Handles one row at a time. `State` is kept for each key; `None` makes the plugin stateless."""

    INPUT_FAMILY: ClassVar[str] = "row"

    @abstractmethod
    def row(self, state: State, row: Row, out: Out, /) -> None:
        """Unless it says otherwise through `out`, the row goes on with whatever was set.

        An `Error` sends it to the node's `.errors`; raise it before changing the state.
        """

    def timer(self, state: State, out: Out, /) -> None:
        """The key's timer has fired. See `Setup.use_timers`."""


class WindowPlugin(Plugin, ABC, Generic[State]):
    """Handles one window at a time, with all its rows at hand. `State` is kept from one to the next."""

    @abstractmethod
    def window(self, state: State, window: Window, out: Out, /) -> None:
        """The host adds the key, `window_start` and `window_end` to each result."""


class MergeablePlugin(Plugin, ABC, Generic[State, Partial]):
    """A window plugin whose result can be built from partial results, so that its windows keep no rows.

    `Partial` is what is known about some rows. Its default is what is known about none.
    """

    @abstractmethod
    def add(self, partial: Partial, row: Row, random: Random, /) -> None:
        """Rows come in order of arrival. An `Error` sets aside every window that holds the row."""

    @abstractmethod
    def merge(self, partial: Partial, later: Partial, /) -> None:
        """Must be associative, and must neither change `later` nor share its lists or dicts."""

    @abstractmethod
    def finish(self, state: State, whole: Partial, bounds: Bounds, out: Out, /) -> None:
        """The host adds the key, `window_start` and `window_end` to each result."""
