"""Compares an output with the plain loop's: verify.py CHECK OUTPUT EXPECTED

For the check `median`, EXPECTED is the input, from which the check works out the answer.

It runs as a process of its own, since a child's peak memory is never reported as less than its parent's.
"""

import bisect
import csv
import math
import sys
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from operator import itemgetter
from typing import TextIO

# For ten million readings of a thousand sensors.
SIGNALS = {
    ("cusum", "1"): 19_581,
    ("cusum", "-1"): 19_345,
    ("shewhart", "1"): 43_541,
    ("shewhart", "-1"): 42_828,
}


def rows(path: str) -> Iterator[dict[str, str]]:
    with open(path, newline="") as file:
        yield from csv.DictReader(file, header_of(file))


def header_of(file: TextIO) -> list[str]:
    """Pathway reserves the name `id`, and writes `sensor` instead."""
    return ["id" if name == "sensor" else name for name in next(csv.reader(file))]


def milliseconds(moment: str) -> int:
    """Some programs write a time in milliseconds, and some as a date in UTC."""
    if moment.isdigit():
        return int(moment)
    return round(datetime.fromisoformat(moment).replace(tzinfo=UTC).timestamp() * 1000)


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


def detect_in_any_order(output: str, expected: str) -> bool:
    """Pathway's result is a table, which has no order. It also has two columns of Pathway's own."""
    cells = itemgetter("id", "timestamp", "value", "cusum", "shewhart")
    return sorted(map(cells, alarms(output))) == sorted(map(cells, alarms(expected)))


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
    with open(path, newline="") as file:
        header, lines = header_of(file), csv.reader(file)
        columns = ["id", "window_start", "value_count", "value_mean", "value_max"]
        for sensor, start, count, mean, most in map(itemgetter(*map(header.index, columns)), lines):
            yield (sensor, milliseconds(start)), (float(count), float(mean), float(most))


def windows(output: str, expected: str) -> bool:
    awaited = dict(window_results(expected))
    for window, values in window_results(output):
        if window not in awaited or not math.dist(values, awaited.pop(window)) <= 1e-9:
            return False
    return not awaited


def median(output: str, readings: str) -> bool:
    """The readings are one sensor's, a second apart, and the windows slide by a second."""
    values, results = [float(row["value"]) for row in rows(readings)], list(rows(output))
    first = int(next(rows(readings))["timestamp"])
    size = (milliseconds(results[0]["window_end"]) - milliseconds(results[0]["window_start"])) // 1000
    window: list[float] = []
    for last, result in enumerate(results):
        if last < len(values):
            bisect.insort(window, values[last])
        if last >= size:
            del window[bisect.bisect_left(window, values[last - size])]
        if not window or milliseconds(result["window_end"]) != first + (last + 1) * 1000:
            return False
        middle = (window[(len(window) - 1) // 2] + window[len(window) // 2]) / 2
        if not abs(float(result["value_median"]) - middle) <= 1e-9:
            return False
    return len(results) == len(values) + size - 1


CHECKS = {
    "detect": detect,
    "detect-with-known-counts": detect_with_known_counts,
    "detect-by-key": detect_by_key,
    "detect-in-any-order": detect_in_any_order,
    "chain": chain,
    "median": median,
    "windows": windows,
}

if __name__ == "__main__":
    check, output_file, expected_file = sys.argv[1:]
    if not CHECKS[check](output_file, expected_file):
        sys.exit(f"{check}: {output_file} differs from {expected_file}")
