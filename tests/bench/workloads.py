"""The commands for `detect` and `windows`, and the check of their output against the plain loop's."""

import hashlib
import subprocess
import sys
from pathlib import Path

from measure import HERE, WORK, Command, Sample, run

PLAIN_LOOP, LIMIT_PROGRAM = WORK / "plain-loop", WORK / "limit-detect"
OURS, THEIRS, EXPECTED = WORK / "ours.csv", WORK / "theirs.csv", WORK / "expected.csv"

passed: set[tuple[str, bytes, bytes]] = set()


def build_plain_loop() -> None:
    run(["rustc", "--edition=2024", "-Copt-level=3", HERE / "plain_loop.rs", "-o", PLAIN_LOOP])


def build_limit_program() -> None:
    rustc = ["rustc", "--edition=2024", "-Copt-level=3", "-Ctarget-cpu=native"]
    run([*rustc, HERE / "limit_detect.rs", "-o", LIMIT_PROGRAM])


def plain_detect(readings: Path, output: Path = EXPECTED) -> Command:
    return [PLAIN_LOOP, "detect", readings, output]


def plain_windows(readings: Path, size_seconds: int = 600, slide_seconds: int = 20) -> Command:
    return [PLAIN_LOOP, "windows", readings, EXPECTED, f"{size_seconds}000", f"{slide_seconds}000"]


def workload(contextor: Path, name: str, readings: Path, *variables: str, output: Path = OURS) -> Command:
    settings = [f"--set={variable}" for variable in (f"input={readings}", f"output={output}", *variables)]
    return [contextor, "run", HERE / f"{name}.yaml", *settings]


def digest(path: Path) -> bytes:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def verify(check: str, output: Path = OURS, expected: Path = EXPECTED) -> None:
    """A check takes longer than most runs, so the same bytes are checked only once."""
    if (case := (check, digest(output), digest(expected))) in passed:
        return
    if subprocess.run([sys.executable, HERE / "verify.py", check, output, expected]).returncode != 0:
        raise SystemExit(1)
    passed.add(case)


def run_verified(command: Command, check: str, expected: Path = EXPECTED) -> Sample:
    # What an earlier run left must not pass for this one's.
    OURS.unlink(missing_ok=True)
    sample = run(command)
    verify(check, OURS, expected)
    return sample
