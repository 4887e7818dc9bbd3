"""Timing commands side by side."""

import math
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]

HERE = Path(__file__).resolve().parent
# Inputs take a while to make, so they are kept.
WORK = HERE.parent.parent / "target" / "bench"


@dataclass
class Sample:
    wall: float
    cpu: float
    megabytes: float


def run(command: Command) -> Sample:
    with tempfile.TemporaryFile() as said:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=said, stderr=said)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            said.seek(0)
            raise SystemExit(f"{command} failed:\n{said.read().decode()}")
    return Sample(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def in_turns(
    commands: Sequence[Command], rounds: int = 5, run_one: Callable[[Command], Sample] = run
) -> list[list[Sample]]:
    """Each command's samples. They take turns, after one round that warms the caches."""
    samples = [[run_one(command) for command in commands] for _ in range(rounds + 1)]
    return [list(column) for column in zip(*samples[1:], strict=True)]


def median_wall(samples: list[Sample]) -> float:
    return statistics.median(sample.wall for sample in samples)


def report_ratio(
    what: str,
    ours: list[Sample],
    peer: list[Sample],
    most: float = math.inf,
    least: float = 0,
    scale: float = 1,
) -> float:
    ratios = [scale * a.wall / b.wall for a, b in zip(ours, peer, strict=True)]
    times = f"{median_wall(ours):.2f} s and {median_wall(peer):.2f} s"
    return report_spread(what, ratios, most, least, detail=times)


def report_spread(
    what: str, figures: list[float], most: float = math.inf, least: float = 0, detail: str = ""
) -> float:
    """Prints the median with its range, and returns it."""
    median = statistics.median(figures)
    spread = f"{min(figures):.2f} to {max(figures):.2f}" + (f"; {detail}" if detail else "")
    target = f", {verdict(median, most, least)}" if least or most < math.inf else ""
    print(f"{what}: {median:.2f} ({spread}){target}", flush=True)
    return median


def report_memory(what: str, samples: list[Sample], most: float) -> None:
    peak = max(sample.megabytes for sample in samples)
    print(f"{what}: {peak:.0f} MB, {verdict(peak, most)}")


def verdict(figure: float, most: float = math.inf, least: float = 0) -> str:
    is_met = figure >= least if least else figure <= most
    return f"target {least or most:g} {'met' if is_met else 'MISSED'}"
