"""Failures that are reported as a message, without a traceback."""

import subprocess
from pathlib import Path
from pwd import struct_passwd


class Failure(Exception):
    pass


def tail(text: str) -> str:
    return "\n".join(text.splitlines()[-40:])


def run_quietly(
    *command: str | Path, folder: Path | None = None, user: struct_passwd | None = None, given: str = ""
) -> None:
    """Shows what the command printed only if it fails."""
    done = subprocess.run(
        command,
        cwd=folder,
        user=user.pw_uid if user else None,
        group=user.pw_gid if user else None,
        extra_groups=[] if user else None,
        input=given,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if done.returncode != 0:
        raise Failure(f"`{' '.join(map(str, command))}` failed:\n{tail(done.stdout)}")
