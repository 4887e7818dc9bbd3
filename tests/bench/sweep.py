"""A sweep of a hundred settings, against a run for each."""

import json
import statistics
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from measure import HERE, Command, verdict

NAB = HERE.parents[2] / "shared" / "data" / "nab"
MACHINE = "machine_temperature_system_failure.csv"
TOPOLOGY: Command = [HERE / "sweep.yaml", f"--set=input={NAB / MACHINE}"]


def timed_rows(command: Command) -> tuple[float, list[dict[str, Any]]]:
    started = time.perf_counter()
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    return time.perf_counter() - started, [json.loads(line) for line in printed.splitlines()]


def moment(text: str) -> float:
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def measures(signals: list[float], incidents: list[tuple[float, float]]) -> dict[str, float | None]:
    within = [[at - start for at in signals if start <= at <= end] for start, end in incidents]
    delays = [min(offsets) for offsets in within if offsets]
    return {
        "signals": len(signals),
        "caught": len(delays),
        "false_alarms": len(signals) - sum(map(len, within)),
        "delay_seconds": sum(delays) / len(delays) if delays else None,
    }


def report(contextor: Path) -> None:
    if not NAB.is_dir():
        print(f"a sweep: not measured, since {NAB} is not there")
        return
    labels = NAB / "label_windows.json"
    windows = json.loads(labels.read_text())[f"realKnownCause/{MACHINE}"]
    incidents = [(moment(start), moment(end)) for start, end in windows]
    grid = ["--vary=tolerance=4..40:4", "--vary=threshold=50..500:50", "--signals=alarms"]
    command = [contextor, "sweep", *TOPOLOGY, *grid, f"--labels={labels}", "--format=json"]
    sweeps = [timed_rows(command) for _ in range(6)][1:]
    rows, apart = sweeps[0][1], 0.0
    for row in rows:
        setting = [f"--set={name}={value}" for name, value in row["vars"].items()]
        seconds, alarms = timed_rows([contextor, "run", *TOPOLOGY, *setting])
        apart += seconds
        if not measures([moment(alarm["timestamp"]) for alarm in alarms], incidents).items() <= row.items():
            raise SystemExit(f"a run of its own disagrees with {row}")
    times = sorted(seconds for seconds, _ in sweeps)
    median = statistics.median(times)
    print(
        f"a sweep of {len(rows)} settings, to a run for each: {median / apart:.2f}; "
        f"{median:.2f} s ({times[0]:.2f} to {times[-1]:.2f}), {verdict(median, most=5)}"
    )
