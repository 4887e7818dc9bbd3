"""The workloads as Pathway programs, in its static mode, which takes the whole file as one commit.

Pathway reserves the column name `id`, so its output has `sensor` in that place.
"""

import math
import os
from typing import Any

from job import PANES, SIZE_MS, SLIDE_MS, THREADS, run_one_of

# Without a licence key and a monitoring server, Pathway sends no telemetry.
for variable in [name for name in os.environ if name.startswith("PATHWAY_")]:
    del os.environ[variable]
os.environ["PATHWAY_THREADS"] = str(THREADS)
import pathway as pw  # type: ignore[import-not-found]  # noqa: E402

# The time, the value, and the signals of `cusum` and `shewhart`.
Alarm = tuple[int, float, int, int]


def read(readings: str) -> Any:  # noqa: ANN401
    schema = pw.schema_from_dict({"id": str, "value": float, "timestamp": int})
    renamed = pw.io.csv.read(readings, schema=schema, mode="static").rename_by_dict({"id": "sensor"})
    # Without this copy, `groupby` still takes the column for the row's own id, and groups nothing.
    return renamed.with_columns(sensor=pw.this.sensor + "")


def write(table: Any, output: str) -> None:  # noqa: ANN401
    pw.io.csv.write(table, output)
    pw.run(monitoring_level=pw.MonitoringLevel.NONE, default_logging=False)


def find_alarms(readings: tuple[tuple[int, float], ...]) -> list[Alarm]:
    """Both detectors, over one sensor's readings in order of time."""
    alarms = []
    above = below = mean = squares = 0.0
    for count, (timestamp, value) in enumerate(readings, 1):
        above, below = max(value - 51 + above, 0.0), min(value - 49 + below, 0.0)
        if cusum := (above > 8) - (below < -8):
            above = below = 0.0
        deviation = value - mean
        mean += deviation / count
        squares += deviation * (value - mean)
        limit = 3 * math.sqrt(squares / count)
        shewhart = (value > mean + limit) - (value < mean - limit)
        if cusum or shewhart:
            alarms.append((timestamp, value, cusum, shewhart))
    return alarms


def detect(readings: str, output: str) -> None:
    """No built-in reducer can express CUSUM, so Python is called, but only once for each sensor."""
    this = pw.this
    in_order = pw.reducers.sorted_tuple(pw.make_tuple(this.timestamp, this.value))
    sensors = read(readings).groupby(this.sensor).reduce(this.sensor, readings=in_order)
    alarms = pw.udf(find_alarms, deterministic=True)(this.readings)
    rows = sensors.select(this.sensor, alarm=alarms).flatten(this.alarm)
    alarm = this.alarm
    write(
        rows.select(this.sensor, value=alarm[1], timestamp=alarm[0], cusum=alarm[2], shewhart=alarm[3]),
        output,
    )


def windows(readings: str, output: str) -> None:
    """Each pane is copied into its 30 windows. That is faster than `windowby`, over the rows or the panes."""
    this, reducers = pw.this, pw.reducers
    panes = (
        read(readings)
        .select(this.sensor, this.value, pane=this.timestamp // SLIDE_MS)
        .groupby(this.sensor, this.pane)
        .reduce(
            this.sensor,
            this.pane,
            count=reducers.count(),
            total=reducers.sum(this.value),
            peak=reducers.max(this.value),
        )
    )
    start = (this.pane - pw.declare_type(int, this.earlier)) * SLIDE_MS
    results = (
        panes.with_columns(earlier=tuple(range(PANES)))
        .flatten(this.earlier)
        .select(this.sensor, this.count, this.total, this.peak, window_start=start)
        .groupby(this.sensor, this.window_start)
        .reduce(
            this.sensor,
            this.window_start,
            window_end=this.window_start + SIZE_MS,
            value_count=reducers.sum(this.count),
            value_mean=reducers.sum(this.total) / reducers.sum(this.count),
            value_max=reducers.max(this.peak),
        )
    )
    write(results, output)


if __name__ == "__main__":
    run_one_of(detect, windows)
