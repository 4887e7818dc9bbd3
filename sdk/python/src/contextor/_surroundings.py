"""What the standard library finds inside the sandbox."""

import importlib
import io
import logging
import sys
from collections.abc import Callable

# The library imports these on first use, when there are no files left to import from.
_IMPORTED_LATE = ["_strptime", "heapq", "copyreg", "unicodedata"] + [
    f"encodings.{name}" for name in "ascii cp1252 cp437 latin_1 utf_8_sig utf_16 utf_16_be utf_16_le".split()
]

# The sandbox has none of these anyway. Saying so here gives the author a line number and a cure.
_ABSENT = {
    "open": "a plugin cannot open files; it can read one that a `File` parameter names",
    "socket.__new__": "a plugin cannot use the network",
    "socket.getaddrinfo": "a plugin cannot use the network",
    "time.sleep": "a plugin cannot sleep; it can set a timer",
}


class _Lines(io.TextIOBase):
    """Logs each line that is printed."""

    def __init__(self, log: Callable[[int, str], None]) -> None:
        self.log = log
        self.unfinished = ""

    def write(self, text: str) -> int:
        *lines, self.unfinished = (self.unfinished + text).split("\n")
        for line in lines:
            self.log(logging.INFO, line)
        return len(text)

    def flush(self) -> None:
        if self.unfinished:
            self.write("\n")


class _Handler(logging.Handler):
    def __init__(self, log: Callable[[int, str], None]) -> None:
        super().__init__()
        self.log = log

    def emit(self, record: logging.LogRecord) -> None:
        self.log(record.levelno, self.format(record))


def while_building() -> None:
    for module in _IMPORTED_LATE:
        importlib.import_module(module)
    # The host chooses what to show.
    logging.root.setLevel(logging.DEBUG)


def once_running(log: Callable[[int, str], None]) -> None:
    sys.stdout = sys.stderr = _Lines(log)
    logging.root.handlers = [_Handler(log)]
    sys.addaudithook(_refuse_what_is_absent)


def _refuse_what_is_absent(event: str, _: object) -> None:
    if event in _ABSENT:
        raise PermissionError(_ABSENT[event])
