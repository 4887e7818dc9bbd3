"""Draws the pictures of docs/guides/detectors.md: detector_pictures.py CONTEXTOR

The readings are made up and seeded. The signals, scores and forecasts are the plugins' own output.
"""

import io
import math
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from random import Random
from typing import Any

import made_series
from detectors import run_plugin, signals
from made_series import DAY
from matplotlib import pyplot  # type: ignore[import-not-found]
from measure import HERE
from PIL import Image  # type: ignore[import-not-found]

PICTURES = HERE.parents[1] / "docs/guides/detectors"
READING, SIGNAL, ESTIMATE, QUIET = "#52657a", "#d1341f", "#1f77d1", "#e9e9e9"


def detect(
    contextor: Path, plugin: str, parameters: Mapping[str, object], **columns: list[float]
) -> list[dict[str, str]]:
    rounded = {name: [round(value, 4) for value in values] for name, values in columns.items()}
    times = made_series.times(len(next(iter(columns.values()))))
    return run_plugin(contextor, plugin, parameters, times, rounded)


def days(rows: Sequence[object]) -> list[float]:
    return [row / DAY for row in range(len(rows))]


def numbers(rows: list[dict[str, str]], field: str) -> list[float]:
    return [float(row[field] or math.nan) for row in rows]


def panels(heights: dict[str, float]) -> list[Any]:
    """One below the other, each with its label and its height in inches."""
    size, ratios = (9, sum(heights.values()) + 0.5), list(heights.values())
    _, grid = pyplot.subplots(
        len(heights), figsize=size, height_ratios=ratios, sharex=True, squeeze=False, layout="constrained"
    )
    for panel, label in zip(grid.flat, heights, strict=True):
        panel.set_ylabel(label)
        panel.spines[["top", "right"]].set_visible(False)
        panel.margins(x=0)
    grid.flat[-1].set_xlabel("days")
    return list(grid.flat)


def save(name: str) -> None:
    """With few colours, for a small file."""
    pyplot.savefig(drawn := io.BytesIO(), format="png", dpi=110)
    pyplot.close()
    PICTURES.mkdir(exist_ok=True)
    picture = Image.open(drawn).convert("RGB").quantize(64, Image.Quantize.MAXCOVERAGE)
    picture.save(PICTURES / f"{name}.png", optimize=True)


def anomaly(contextor: Path) -> None:
    draw = Random(1)
    load = [20 + reading for reading in made_series.daily(draw, 18 * DAY)]
    load[round(6.9 * DAY)] += 13
    load[9 * DAY : 10 * DAY] = [20 + noise for noise in made_series.normal(draw, DAY)]
    stuck = round(12.4 * DAY)
    load[stuck : stuck + DAY // 2] = [load[stuck]] * (DAY // 2)
    for row in range(round(14.85 * DAY), round(15.15 * DAY)):
        load[row] += draw.gauss(0, 2.5)
    rows = detect(contextor, "anomaly", {"field": "load"}, load=load)

    top, bottom = panels({"load": 2.2, "anomaly_score": 1.1})
    top.plot(days(rows), load, color=READING, linewidth=0.5)
    for row in signals(rows, "anomaly"):
        reason, line = rows[row]["anomaly_reason"], {"arrowstyle": "-", "color": SIGNAL}
        top.plot(row / DAY, load[row], "o", color=SIGNAL)
        label = reason.replace(" the ", " the\n").replace(" at ", " at\n")
        top.annotate(
            label, (row / DAY, load[row]), (row / DAY, 37), ha="center", color=SIGNAL, arrowprops=line
        )
    top.set_ylim(12, 42)
    bottom.plot(days(rows), numbers(rows, "anomaly_score"), color=ESTIMATE, linewidth=0.6)
    bottom.axhline(0.5, color=SIGNAL, linewidth=0.6, linestyle="--")
    bottom.set_xticks(range(0, 18, 2))
    save("anomaly")


def multivariate(contextor: Path) -> None:
    draw, count, learn = Random(2), 7 * DAY, 2 * DAY
    demand = [math.sin(row / 14) + 0.6 * math.sin(row / 37) for row in range(count)]
    sensors = {
        name: [level + slope * now + draw.gauss(0, 0.08 * slope) for now in demand]
        for name, (level, slope) in {"speed": (1450, 100), "current": (12, 2), "flow": (30, 5)}.items()
    }
    # A blocked filter takes less from the flow than the demand's own swings do.
    blocked = range(round(4.5 * DAY), round(5.5 * DAY))
    for row in blocked:
        sensors["flow"][row] -= 2
    rows = detect(contextor, "multivariate", {"fields": list(sensors), "learn": learn}, **sensors)

    *upper, bottom = panels({**dict.fromkeys(sensors, 0.8), "multivariate\n_score": 1.1})
    for panel, readings in zip(upper, sensors.values(), strict=True):
        panel.plot(days(rows), readings, color=READING, linewidth=0.7)
    upper[-1].plot(days(rows)[blocked.start : blocked.stop], [18] * len(blocked), color="black")
    upper[-1].text(blocked.stop / DAY + 0.05, 18, "the fault", va="center")
    upper[-1].set_ylim(bottom=13)
    for panel in [*upper, bottom]:
        panel.axvspan(0, learn / DAY, color=QUIET)
    scores, alarms = numbers(rows, "multivariate_score"), signals(rows, "multivariate")
    bottom.plot(days(rows), scores, color=ESTIMATE, linewidth=0.8)
    bottom.fill_between(days(rows), scores, where=numbers(rows, "multivariate"), color=SIGNAL, alpha=0.3)
    bottom.text(learn / DAY / 2, 0.5, "learning", ha="center")
    cause = rows[alarms[0]]["multivariate_cause"]
    bottom.text(alarms[0] / DAY - 0.1, 0.6, f"alarm, with the cause: {cause}", ha="right", color=SIGNAL)
    save("multivariate")


def changepoint(contextor: Path) -> None:
    draw = Random(1)
    stretches = [(500, 0, 1), (450, 0.8, 1), (400, -2.5, 1), (380, -2.5, 2.5)]
    weight = [draw.gauss(250 + mean, sigma) for rows, mean, sigma in stretches for _ in range(rows)]
    weight[250] += 7
    rows = detect(contextor, "changepoint", {"field": "weight"}, weight=weight)

    [panel] = panels({"weight": 2.4})
    panel.plot(days(rows), weight, color=READING, linewidth=0.5)
    for row in signals(rows, "changepoint"):
        start = (row - int(rows[row]["changepoint_delay"])) / DAY
        panel.axvline(start, color=ESTIMATE, linestyle="--", linewidth=1, label="changepoint_start")
        panel.axvline(row / DAY, color=SIGNAL, linewidth=1, label="the signal")
        panel.text(row / DAY + 0.04, 256, rows[row]["changepoint_reason"], color=SIGNAL)
    panel.legend(handles=panel.get_legend_handles_labels()[0][:2], loc="lower left", frameon=False)
    save("changepoint")


def forecast(contextor: Path) -> None:
    draw, limit, ahead = Random(4), 90, DAY // 4
    used = [
        40 + 4 * row / DAY + 0.6 * made_series.daytime_load(row) + draw.gauss(0, 0.7)
        for row in range(13 * DAY)
    ]
    parameters = {"field": "used", "ahead": "6h", "limit": limit, "per": "1d"}
    rows = detect(contextor, "forecast", parameters, used=used)

    top, bottom = panels({"disk used, %": 2.8, "days to the limit": 1.3})
    due = [day + ahead / DAY for day in days(rows)]
    low, high = numbers(rows, "forecast_low"), numbers(rows, "forecast_high")
    top.fill_between(
        due, low, high, color=ESTIMATE, alpha=0.3, linewidth=0, label="as forecast 6 hours before"
    )
    top.plot(days(rows), used, color="black", linewidth=0.25, label="readings")
    for edge in (low, high):
        top.plot(due, edge, color=ESTIMATE, linewidth=0.4)
    top.axhline(limit, color=SIGNAL, linewidth=0.8, label="the limit")
    top.set(ylim=(30, 100), xlim=(0, 13))
    top.legend(loc="lower right", frameon=False)
    reached = next(row for row, reading in enumerate(used) if reading >= limit) / DAY
    bottom.plot([0, reached], [reached, 0], color="black", linewidth=0.7, linestyle="--", label="the truth")
    field = "forecast_time_to_limit"
    bottom.plot(days(rows), numbers(rows, field), color=ESTIMATE, linewidth=1, label=field)
    bottom.set_ylim(0, 15)
    bottom.legend(loc="upper right", frameon=False)
    save("forecast")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for picture in (anomaly, multivariate, changepoint, forecast):
        picture(Path(sys.argv[1]).resolve())
