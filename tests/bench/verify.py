"""Compares an output with the plain loop's: verify.py CHECK OUTPUT EXPECTED

It runs as a process of its own, since a child's peak memory is never reported as less than its parent's.
"""

import csv
import math
import sys
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from operator import itemgetter

# For ten million readings of a thousand sensors.
SIGNALS = {
    ("cusum", "1"): 19_581,
    ("cusum", "-1"): 19_345,
    ("shewhart", "1"): 43_541,
    ("shewhart", "-1"): 42_828,
}


def rows(path: str) -> Iterator[dict[str, str]]:
    with open(path, newline="") as file:
        yield from csv.DictReader(file)


def alarms(path: str) -> list[dict[str, str | float]]:
    return [{**row, "value": float(row["value"])} for row in rows(path)]


def detect(output: str, expected: str) -> bool:
    return alarms(output) == alarms(expected)


def detect_with_known_counts(output: str, expected: str) -> bool:
    signals = Counter(cell for row in rows(output) for cell in row.items() if cell in SIGNALS)
    return detect(output, expected) and signals == SIGNALS


def detect_by_key(output: str, expected: str) -> bool:
    """A peer need only keep the order within each sensor."""
    return sorted(alarms(output), key=itemgetter("id")) == sorted(alarms(expected), key=itemgetter("id"))


def chain(output: str, expected: str) -> bool:
    """Every `cusum` of the chain gives the signals of the one in `detect`."""

    def drifts(path: str) -> list[tuple[object, ...]]:
        return [
            (row["id"], row["value"], row["timestamp"], {row[name] for name in row if "cusum" in name})
            for row in alarms(path)
            if row.get("cusum") != "0"
        ]

    return drifts(output) == drifts(expected)


def window_results(path: str) -> Iterator[tuple[tuple[str, int], tuple[float, ...]]]:
    """Contextor writes a window's start as a date, and the peers in milliseconds."""
    with open(path, newline="") as file:
        lines = csv.reader(file)
        header = next(lines)
        columns = ["id", "window_start", "value_count", "value_mean", "value_max"]
        for sensor, start, count, mean, most in map(itemgetter(*map(header.index, columns)), lines):
            moment = (
                int(start) if start.isdigit() else round(datetime.fromisoformat(start).timestamp() * 1000)
            )
            yield (sensor, moment), (float(count), float(mean), float(most))


def windows(output: str, expected: str) -> bool:
    awaited = dict(window_results(expected))
    for window, values in window_results(output):
        if window not in awaited or not math.dist(values, awaited.pop(window)) <= 1e-9:
            return False
    return not awaited


CHECKS = {
    "detect": detect,
    "detect-with-known-counts": detect_with_known_counts,
    "detect-by-key": detect_by_key,
    "chain": chain,
    "windows": windows,
}

if __name__ == "__main__":
    check, output_file, expected_file = sys.argv[1:]
    if not CHECKS[check](output_file, expected_file):
        sys.exit(f"{check}: {output_file} differs from {expected_file}")
