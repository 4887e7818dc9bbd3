"""The measures as Markdown: one row for each window, over all seeds."""

from collections.abc import Sequence
from statistics import median

from measures import Measures

HEAD = """\
| Window | Opened | Time to open | Settled | Settling time | Switches | Mean speed, km/h |
|---|---|---|---|---|---|---|"""


def median_and_range(values: Sequence[float]) -> str:
    if not values:
        return "-"
    low, middle, high = (f"{value:,.0f}" for value in (min(values), median(values), max(values)))
    return middle if low == high else f"{middle} ({low}–{high})"


def row(name: str, runs: Sequence[Measures]) -> str:
    openings = [run.time_to_open for run in runs if run.time_to_open is not None]
    settlings = [run.settling_time for run in runs if run.settling_time is not None]
    cells = [
        name,
        f"{len(openings)} of {len(runs)}",
        median_and_range(openings),
        f"{len(settlings)} of {len(runs)}",
        median_and_range(settlings),
        median_and_range([run.switches for run in runs]),
        median_and_range([run.mean_speed for run in runs]),
    ]
    return f"| {' | '.join(cells)} |"
