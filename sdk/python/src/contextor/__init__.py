"""Write a Contextor plugin: a parameter dataclass, a state, and one function over one row.

Derive a `@params` class from `RowPlugin`, `WindowPlugin` or `MergeablePlugin`, and name it in `export`. The
class's name, in kebab case, is the plugin's. The first paragraph of its docstring is the summary, and the
rest is its page in `contextor plugins`. `contextor.trial` runs it natively, for tests.

The SDK makes `Setup`, `Row`, `Out`, `Field` and the like, and hands them to the plugin. Their constructors,
and every name that begins with an underscore, may change.
"""

from ._blueprint import export
from ._error import Error
from ._input import Bounds, Row, Rows, Window
from ._migration import migration
from ._output import Out
from ._parameter import Added, Field, File, param, params
from ._plan import FieldInfo, Input, Output, Table
from ._plugin import MergeablePlugin, Role, RowPlugin, WindowPlugin
from ._random import Random
from ._setup import Setup
from ._value import Duration, Kind, Time, Value

__all__ = [
    "Added",
    "Bounds",
    "Duration",
    "Error",
    "Field",
    "FieldInfo",
    "File",
    "Input",
    "Kind",
    "MergeablePlugin",
    "Out",
    "Random",
    "Role",
    "Row",
    "RowPlugin",
    "Rows",
    "Setup",
    "Output",
    "Table",
    "Time",
    "Value",
    "Window",
    "WindowPlugin",
    "export",
    "migration",
    "param",
    "params",
]
