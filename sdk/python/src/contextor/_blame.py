"""Words an exception that nobody expected."""

import os
import traceback

_SDK = os.path.dirname(__file__) + os.sep


def blame(error: BaseException, project: str) -> str:
    """Its type, the last line of the project's own code that it passed, and its message."""
    place = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        file = frame.f_code.co_filename
        if file.startswith(project + os.sep) and not file.startswith(_SDK):
            place = f" at {file[len(project) + 1 :]}:{line}"
    message = " ".join(str(error).split())[:1000]
    return f"{type(error).__name__}{place}: {message}".removesuffix(": ")
