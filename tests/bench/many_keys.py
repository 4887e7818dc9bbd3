"""What checkpoints cost a live run that holds millions of keys, of which only ten get rows."""

import json
import shutil
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from brokers import STATE
from measure import HERE, WORK, verdict

ACTIVE_KEYS = 10
# The first checkpoints have to save every key, so the measurement begins only after them.
SETTLING_SECONDS, MEASURED_SECONDS = 15, 45
LOG = WORK / "many-keys.log"


class Run:
    """Rows go to standard input, and each key's count comes from standard output."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        self.pid, self.input, self.output = process.pid, process.stdin, process.stdout
        self.repeats: Counter[int] = Counter()

    def send(self, keys: Iterable[int]) -> None:
        self.input.writelines(b'{"id":"sensor-%d","value":50.5}\n' % key for key in keys)
        self.input.flush()

    def receive(self) -> tuple[int, int]:
        if not (line := self.output.readline()):
            raise SystemExit(f"the run has ended; see {LOG}")
        row = json.loads(line)
        return int(row["id"].removeprefix("sensor-")), row["count"]

    def round_trip(self, key: int) -> float:
        """In seconds, for a key that has had its first row."""
        began = time.perf_counter()
        self.send([key])
        self.repeats[key] += 1
        if self.receive() != (key, 1 + self.repeats[key]):
            raise SystemExit(f"sensor-{key} has a wrong count")
        return time.perf_counter() - began

    def longest_wait(self, active: range, seconds: float) -> float:
        """In milliseconds. Each row is sent a millisecond after the answer to the row before."""
        end, longest = time.monotonic() + seconds, 0.0
        while time.monotonic() < end:
            for key in active:
                longest = max(longest, self.round_trip(key))
                time.sleep(0.001)
        return longest * 1000

    def bytes_written(self) -> int:
        """To the disk, so in whole pages, and without what goes to a pipe."""
        return int(Path(f"/proc/{self.pid}/io").read_text().split("\nwrite_bytes:")[1].split()[0])


@contextmanager
def running(contextor: Path, state_option: str) -> Iterator[Run]:
    """The run ends by a kill, so it saves nothing but its regular checkpoints."""
    command, pipe = [str(contextor), "run", str(HERE / "many-keys.yaml"), state_option], subprocess.PIPE
    with open(LOG, "w") as said, subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=said) as process:
        try:
            yield Run(process)
        finally:
            process.kill()


@dataclass
class Costs:
    kilobytes_a_second: float
    longest_wait: float
    longest_wait_while_settling: float


def load_and_measure(run: Run, keys: int) -> Costs:
    active = range(0, keys, keys // ACTIVE_KEYS)
    run.send(range(keys))
    for key in active:
        run.round_trip(key)
    settling = run.longest_wait(active, SETTLING_SECONDS)
    began, written = time.monotonic(), run.bytes_written()
    longest = run.longest_wait(active, MEASURED_SECONDS)
    return Costs((run.bytes_written() - written) / 1000 / (time.monotonic() - began), longest, settling)


def check_restored(run: Run, keys: int, counts: range) -> None:
    """Every key must go on from its count. The count of an active key may be any of `counts`."""
    # A key that was lost gives no output, so the next answer comes in its place. Key 0 is sent again at the
    # end, so that there always is a next answer.
    sender = threading.Thread(target=run.send, args=[chain(range(keys), [0])], daemon=True)
    sender.start()
    for expected in range(keys):
        key, count = run.receive()
        if key != expected or count - 1 not in (counts if key % (keys // ACTIVE_KEYS) == 0 else [1]):
            raise SystemExit(f"after a kill, sensor-{expected} has lost its count")
    sender.join()


def with_checkpoints(contextor: Path, keys: int) -> Costs:
    shutil.rmtree(STATE, ignore_errors=True)
    with running(contextor, f"--state={STATE}") as run:
        costs = load_and_measure(run, keys)
        last = 1 + run.repeats[0]
    with running(contextor, f"--state={STATE}") as run:
        # The kill loses the rows since the last checkpoint, but those are far fewer than half.
        check_restored(run, keys, range(last // 2, last + 1))
    shutil.rmtree(STATE)
    return costs


def writes(contextor: Path) -> None:
    rate = with_checkpoints(contextor, 1_000_000).kilobytes_a_second
    if rate == 0:
        raise SystemExit(f"writes cannot be measured, since {WORK} is not on a disk")
    print(f"a million keys of which ten change, written a second: {rate:,.0f} kB, {verdict(rate, most=100)}")


def pause(contextor: Path) -> None:
    keys = 5_000_000
    costs = with_checkpoints(contextor, keys)
    with running(contextor, "--no-state") as run:
        calm = load_and_measure(run, keys).longest_wait
    longest, what = costs.longest_wait, "five million keys of which ten change"
    outcome = f"{longest:.1f} ms ({calm:.1f} ms without state), {verdict(longest, most=20)}"
    print(f"{what}, longest pause: {outcome}")
    print(f"{what}, longest pause just after all were new: {costs.longest_wait_while_settling:.0f} ms")
