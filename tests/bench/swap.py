"""How long output pauses when a running topology changes."""

import json
import os
import select
import shutil
import statistics
import subprocess
import time
from pathlib import Path

from measure import HERE, WORK, verdict

SWAPS = 15


def longest_gap(process: subprocess.Popen[bytes], output: list[bytes], until: bytes | None) -> float:
    """In milliseconds: until the run has said so much and a little longer, or else for half a second."""
    assert process.stdout and process.stderr
    rows, said = process.stdout.fileno(), process.stderr.fileno()
    last, longest = time.perf_counter(), 0.0
    end = last + (60 if until else 0.5)
    while time.perf_counter() < end:
        ready = select.select([rows, said], [], [], 60)[0]
        now = time.perf_counter()
        if rows in ready:
            output.append(os.read(rows, 1 << 20))
            last, longest = now, max(longest, now - last)
        if said in ready and until and until in os.read(said, 1 << 16):
            end, until = now + 0.2, None
    if until:
        raise SystemExit(f"the run never said {until!r}")
    return longest * 1000


def report(contextor: Path) -> None:
    topology, text, state = WORK / "swap.yaml", (HERE / "swap.yaml").read_text(), WORK / "state"
    for what, options in {"a swap": ["--no-state"], "a swap with state": [f"--state={state}"]}.items():
        shutil.rmtree(state, ignore_errors=True)
        topology.write_text(text)
        command = [str(contextor), "run", str(topology), "--watch", *options]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            output: list[bytes] = []
            while len(output) < 200:
                longest_gap(process, output, until=None)
            calm, swapping = [], []
            for number in range(SWAPS):
                calm.append(longest_gap(process, output, until=None))
                topology.write_text(text.replace("threshold: 8", f"threshold: {9 + number}"))
                swapping.append(longest_gap(process, output, until=b"Swapped"))
            process.terminate()
            output.append(process.communicate()[0])
        counts = [json.loads(line)["count"] for line in b"".join(output).splitlines()]
        if counts != [row // 1000 + 1 for row in range(len(counts))]:
            raise SystemExit("the output has a gap or a repeat")
        pause = statistics.median(swapping)
        spread = f"{min(swapping):.1f} to {max(swapping):.1f}; {statistics.median(calm):.1f} without one"
        print(f"longest gap in the output at {what}: {pause:.1f} ms ({spread}), {verdict(pause, most=20)}")
