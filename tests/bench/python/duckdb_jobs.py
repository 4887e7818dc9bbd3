"""`windows` as one batch query of DuckDB."""

import duckdb  # type: ignore[import-not-found]
from job import PANES, SIZE_MS, SLIDE_MS, THREADS, run_one_of

SETTINGS = {"threads": THREADS, "preserve_insertion_order": False, "autoinstall_known_extensions": False}

# A window may start at a pane without readings, so `starts` lists the panes that a sensor lacks too.
# The window function is faster than copying each pane into its 30 windows and grouping those.
WINDOWS = f"""
COPY (
    WITH panes AS MATERIALIZED (
        SELECT id, timestamp // {SLIDE_MS} AS pane, count(*) AS n, sum(value) AS total, max(value) AS peak
        FROM read_csv(
            $readings, header = true, auto_detect = false, quote = '', escape = '',
            columns = {{id: 'VARCHAR', value: 'DOUBLE', timestamp: 'BIGINT'}}
        )
        GROUP BY id, pane
    ), starts AS (
        SELECT id, unnest(range(min(pane) - {PANES - 1}, max(pane) + 1)) AS pane FROM panes GROUP BY id
    )
    SELECT
        id,
        epoch_ms(pane * {SLIDE_MS}) AS window_start,
        epoch_ms(pane * {SLIDE_MS} + {SIZE_MS}) AS window_end,
        (sum(n) OVER ahead)::BIGINT AS value_count,
        sum(total) OVER ahead / value_count AS value_mean,
        max(peak) OVER ahead AS value_max
    FROM starts LEFT JOIN panes USING (id, pane)
    WINDOW ahead AS (PARTITION BY id ORDER BY pane ROWS BETWEEN CURRENT ROW AND {PANES - 1} FOLLOWING)
    QUALIFY value_count > 0
) TO $output (FORMAT csv, HEADER)
"""


def windows(readings: str, output: str) -> None:
    connection.execute(WINDOWS, {"readings": readings, "output": output})


if __name__ == "__main__":
    connection = duckdb.connect(config=SETTINGS)
    run_one_of(windows)
