"""What state costs as it grows: a table in `lookup`, keys that come and go, and a long window's median."""

import csv
import random
import subprocess
import time
from pathlib import Path
from typing import TextIO

import inputs
from brokers import peak_megabytes
from make_readings import FIRST_MILLISECOND
from measure import HERE, WORK, Sample, report_ratio, report_spread, run, verdict
from workloads import OURS, run_verified, workload

TABLE_LINES = 1_000_000
NEW_KEYS_A_SECOND, WRITES_A_SECOND = 50_000, 100
EARLY_SECONDS, LATE_SECONDS = 10, 40
MEDIAN_ROWS = 200_000
TURNS = 3


def limits_of(sensor: int) -> dict[str, str]:
    return {"low": f"{10 + sensor % 37}.5", "high": f"{55 + sensor % 41}.5", "room": f"r{100 + sensor % 900}"}


def table(lines: int) -> Path:
    def write(file: TextIO) -> None:
        file.write("id,low,high,room\n")
        file.writelines(f"sensor-{n},{','.join(limits_of(n).values())}\n" for n in range(lines))

    return inputs.kept(f"table-{lines}.csv", write)


def run_lookup(contextor: Path, lines: int, tasks: int) -> Sample:
    readings, absent = inputs.readings(100_000, sensors=TABLE_LINES), dict.fromkeys(limits_of(0), "")
    sample = run(workload(contextor, "lookup", readings, f"table={table(lines)}", f"tasks={tasks}"))
    with open(readings) as given, open(OURS) as written:
        for reading, row in zip(csv.DictReader(given), csv.DictReader(written), strict=True):
            sensor = int(reading["id"].removeprefix("sensor-"))
            expected = {"id": reading["id"], **(limits_of(sensor) if sensor < lines else absent)}
            if not expected.items() <= row.items():
                raise SystemExit(f"lookup gave {row} in place of {expected}")
    return sample


def lookup(contextor: Path) -> None:
    """The table's memory is the peak above that of the same run with a table of one line."""
    megabytes = table(TABLE_LINES).stat().st_size / 2**20
    for tasks, named in {1: "one task", 8: "eight tasks"}.items():
        turns = [[run_lookup(contextor, lines, tasks) for lines in (TABLE_LINES, 1)] for _ in range(TURNS)]
        shares = [(full.megabytes - bare.megabytes) / tasks / megabytes for full, bare in turns]
        what = f"lookup with {named}, memory for each task to the table's size"
        report_spread(
            what, shares, most=3, detail=f"{max(full.megabytes for full, _ in turns):.0f} MB in all"
        )


def send_new_keys(process: subprocess.Popen[bytes], seconds: range) -> None:
    """Each row has a key of its own, and is stamped with the time at which it is sent."""
    assert process.stdin
    began, rows = time.monotonic(), NEW_KEYS_A_SECOND // WRITES_A_SECOND
    for step in range(len(seconds) * WRITES_A_SECOND):
        time.sleep(max(0, began + step / WRITES_A_SECOND - time.monotonic()))
        first, now = seconds.start * NEW_KEYS_A_SECOND + step * rows, time.time_ns() // 10**6
        lines = (f'{{"id":"{key}","timestamp":{now}}}\n' for key in range(first, first + rows))
        process.stdin.write("".join(lines).encode())
        process.stdin.flush()


def new_keys(contextor: Path) -> None:
    command = [str(contextor), "run", str(HERE / "new-keys.yaml")]
    with (
        open(OURS, "w") as output,
        open(WORK / "new-keys.log", "w") as said,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=said) as process,
    ):
        send_new_keys(process, range(EARLY_SECONDS))
        early = peak_megabytes(process)
        send_new_keys(process, range(EARLY_SECONDS, LATE_SECONDS))
        late = peak_megabytes(process)
    counts = bytearray(LATE_SECONDS * NEW_KEYS_A_SECOND)
    with open(OURS) as file:
        for row in csv.DictReader(file):
            counts[int(row["id"])] += int(row["count"])
    if process.returncode != 0 or set(counts) != {1}:
        raise SystemExit("not every new key was counted once")
    # A tenth more still counts as the same, since a peak varies by that much between runs.
    growth = f"{late / early:.2f} ({late:.0f} MB and {early:.0f} MB), {verdict(late / early, most=1.1)}"
    print(f"ever-new keys, peak memory after {LATE_SECONDS} s to that after {EARLY_SECONDS} s: {growth}")


def write_one_sensor(file: TextIO) -> None:
    draw = random.Random(1)
    file.write("id,value,timestamp\n")
    for second in range(MEDIAN_ROWS):
        file.write(f"sensor-0,{draw.gauss(50, 1):.3f},{FIRST_MILLISECOND + second * 1000}\n")


def median(contextor: Path) -> None:
    readings = inputs.kept(f"one-sensor-{MEDIAN_ROWS}.csv", write_one_sensor)

    def run_with(size: int) -> Sample:
        return run_verified(workload(contextor, "median", readings, f"size={size}s"), "median", readings)

    def results(size: int) -> int:
        return MEDIAN_ROWS + size - 1

    turns = [{size: run_with(size) for size in (100, 1000, 10_000)} for _ in range(TURNS + 1)][1:]
    # The targets are the growth of the window's logarithm.
    for size, target in {1000: 1.5, 10_000: 2}.items():
        long, short = [turn[size] for turn in turns], [turn[100] for turn in turns]
        what = f"a sliding median over {size:,} s, to one over 100 s, for one result"
        report_ratio(what, long, short, most=target, scale=results(100) / results(size))
