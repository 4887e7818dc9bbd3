"""Contextor from start to exit, against the job time of DuckDB, Polars and Pathway."""

import subprocess
from pathlib import Path

import downloads
import inputs
from measure import HERE, Sample, report_ratio, run
from workloads import THEIRS, plain_detect, plain_windows, run_verified, verify, workload


def run_peer(peer: str, name: str, readings: Path) -> Sample:
    python = downloads.python_environment(peer) / "bin/python"
    THEIRS.unlink(missing_ok=True)
    seconds = subprocess.check_output([python, HERE / f"python/{peer}_jobs.py", name, readings, THEIRS])
    verify("detect-in-any-order" if name == "detect" else name, THEIRS)
    return Sample(float(seconds), 0, 0)


def take_turns(
    contextor: Path, peer: str, name: str, readings: Path, rounds: int
) -> tuple[list[Sample], list[Sample]]:
    """Our samples and the peer's. A first turn warms both sides."""
    run(plain_detect(readings) if name == "detect" else plain_windows(readings))
    ours = workload(contextor, name, readings)
    turns = [(run_verified(ours, name), run_peer(peer, name, readings)) for _ in range(rounds + 1)]
    return [turn[0] for turn in turns[1:]], [turn[1] for turn in turns[1:]]


def duckdb(contextor: Path) -> None:
    ours, theirs = take_turns(contextor, "duckdb", "windows", inputs.readings(), rounds=5)
    report_ratio("windows, to DuckDB", ours, theirs, most=0.4)


def polars(contextor: Path) -> None:
    ours, theirs = take_turns(contextor, "polars", "windows", inputs.readings(), rounds=5)
    report_ratio("windows, to Polars", ours, theirs)


def pathway(contextor: Path) -> None:
    """All the rows would take minutes."""
    for name in ("detect", "windows"):
        ours, theirs = take_turns(contextor, "pathway", name, inputs.readings(inputs.ROWS // 10), rounds=3)
        report_ratio(f"{name} on a tenth of the rows, times as fast as Pathway", theirs, ours)
