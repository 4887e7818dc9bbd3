"""Failures that are reported as a message, without a traceback."""

import subprocess
from pathlib import Path


class Failure(Exception):
    pass


def tail(text: str) -> str:
    return "\n".join(text.splitlines()[-40:])


def run_quietly(*command: str | Path, folder: Path | None = None) -> None:
    """Shows what the command printed only if it fails."""
    done = subprocess.run(
        command,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if done.returncode != 0:
        raise Failure(f"`{' '.join(map(str, command))}` failed:\n{tail(done.stdout)}")
