"""Compares Contextor's output with the plain loop's: verify.py detect|windows OURS THEIRS

It runs as a process of its own, since a child's peak memory is never reported as less than its parent's.
"""

import csv
import math
import sys
from collections import Counter
from collections.abc import Iterator
from datetime import datetime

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


def detect(ours: str, theirs: str) -> bool:
    def typed(path: str) -> list[dict[str, str | float]]:
        return [{**row, "value": float(row["value"])} for row in rows(path)]

    signals = Counter(cell for row in rows(ours) for cell in row.items() if cell in SIGNALS)
    return typed(ours) == typed(theirs) and signals == SIGNALS


def windows(ours: str, theirs: str) -> bool:
    columns = ["value_count", "value_mean", "value_max"]
    expected = {
        (row["id"], int(row["window_start"])): [float(row[c]) for c in columns] for row in rows(theirs)
    }
    for row in rows(ours):
        start = round(datetime.fromisoformat(row["window_start"]).timestamp() * 1000)
        values = expected.pop((row["id"], start), [math.nan] * len(columns))
        if not all(
            abs(float(row[column]) - value) <= 1e-9 for column, value in zip(columns, values, strict=True)
        ):
            return False
    return not expected


if __name__ == "__main__":
    workload, our_file, their_file = sys.argv[1:]
    if not {"detect": detect, "windows": windows}[workload](our_file, their_file):
        sys.exit(f"{workload}: the output is wrong")
