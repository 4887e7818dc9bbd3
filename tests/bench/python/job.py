"""The command line of a peer that is a Python library: NAME_jobs.py WORKLOAD INPUT OUTPUT

It prints the seconds that the job took. Python's start and the imports are not part of them.
"""

import sys
import time
from collections.abc import Callable

THREADS = 2
# The window of `windows`. A pane is one slide's worth of one sensor's readings.
SIZE_MS, SLIDE_MS = 600_000, 20_000
PANES = SIZE_MS // SLIDE_MS


def run_one_of(*jobs: Callable[[str, str], None]) -> None:
    workload, readings, output = sys.argv[1:]
    job = {job.__name__: job for job in jobs}[workload]
    started = time.perf_counter()
    job(readings, output)
    print(time.perf_counter() - started)
