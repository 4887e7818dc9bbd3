"""`windows` as one lazy query of Polars.

`detect` is not here. CUSUM's sums start again at zero depending on their own earlier values, and Polars has
no expression for such a recurrence. It would have to call a loop that is written outside Polars.
"""

import os

from job import PANES, SIZE_MS, SLIDE_MS, THREADS, run_one_of

os.environ["POLARS_MAX_THREADS"] = str(THREADS)
import polars as pl  # type: ignore[import-not-found]  # noqa: E402


def windows(readings: str, output: str) -> None:
    """Rolling functions over the panes are faster than `group_by_dynamic`, over the rows or the panes."""
    schema = {"id": pl.Categorical, "value": pl.Float64, "timestamp": pl.Int64}
    value, pane = pl.col("value"), pl.col("pane")
    panes = (
        pl.scan_csv(readings, schema=schema, quote_char=None)
        .group_by("id", pane=pl.col("timestamp") // SLIDE_MS)
        .agg(count=pl.len(), total=value.sum(), peak=value.max())
        .cache()
    )
    # A window may end with a pane without readings, so this lists the panes that a sensor lacks too.
    ends = panes.group_by("id").agg(pane=pl.int_range(pane.min(), pane.max() + PANES)).explode("pane")
    start = (pane + 1) * SLIDE_MS - SIZE_MS
    (
        ends.join(panes, on=["id", "pane"], how="left", maintain_order="left")
        .with_columns(
            pl.col("count", "total").rolling_sum(PANES, min_samples=1).over("id"),
            pl.col("peak").rolling_max(PANES, min_samples=1).over("id"),
        )
        .filter(pl.col("count") > 0)
        .select(
            "id",
            window_start=start.cast(pl.Datetime("ms")),
            window_end=(start + SIZE_MS).cast(pl.Datetime("ms")),
            value_count="count",
            value_mean=pl.col("total") / pl.col("count"),
            value_max="peak",
        )
        .sink_csv(output, engine="streaming")
    )


if __name__ == "__main__":
    run_one_of(windows)
