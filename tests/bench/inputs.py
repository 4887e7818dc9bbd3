"""The files of readings, each made once."""

import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from make_readings import write_readings
from measure import WORK

ROWS, SENSORS = 10_000_000, 1000


def kept(name: str, write: Callable[[TextIO], None]) -> Path:
    path = WORK / name
    if not path.exists():
        print(f"making {name}", flush=True)
        with open(partial := WORK / f"{name}.partial", "w") as file:
            write(file)
        partial.rename(path)
    return path


def readings(rows: int = ROWS, sensors: int = SENSORS) -> Path:
    name = "readings.csv" if (rows, sensors) == (ROWS, SENSORS) else f"readings-{rows}-of-{sensors}.csv"
    return kept(name, lambda file: write_readings(file, rows, sensors))


def newest_first(csv: Path) -> Path:
    def reverse(file: TextIO) -> None:
        subprocess.run(["sh", "-c", 'head -n 1 "$0" && tail -n +2 "$0" | tac', csv], stdout=file, check=True)

    return kept(f"{csv.stem}-newest-first.csv", reverse)


def as_json(line: str) -> str:
    sensor, value, timestamp = line.rstrip().split(",")
    return f'{{"id":"{sensor}","value":{value},"timestamp":{timestamp}}}'


def json_lines(csv: Path) -> Path:
    def convert(file: TextIO) -> None:
        with open(csv) as lines:
            next(lines)
            file.writelines(f"{as_json(line)}\n" for line in lines)

    return kept(f"{csv.stem}.jsonl", convert)
