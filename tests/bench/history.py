"""A query's first answer over 120 days in InfluxDB, against the store's own time for the same buckets."""

import json
import re
import subprocess
import time
import urllib.parse
import urllib.request
from datetime import datetime
from pathlib import Path

from brokers import services
from measure import Sample, report_memory, report_ratio

SECONDS = 120 * 86_400
QUERY = (
    "EVERY 5 minutes compute the mean of the download_speed of the last 120 days "
    "FROM influxdb database neubot series speedtest"
)
# Readings are a second's number modulo this, so that any span's mean is known.
CYCLE = 1009
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def call(url: str, route: str, body: bytes = b"", **options: str) -> bytes:
    with DIRECT.open(f"{url}/{route}?{urllib.parse.urlencode({'db': 'neubot', **options})}", body) as answer:
        return bytes(answer.read())


def fill(url: str, seconds: range) -> None:
    call(url, "query", q="CREATE DATABASE neubot")
    for first in range(0, len(seconds), 50_000):
        lines = (f"speedtest download_speed={at % CYCLE} {at}\n" for at in seconds[first : first + 50_000])
        call(url, "write", "".join(lines).encode(), precision="s")


def ask_store(url: str) -> Sample:
    summaries = ", ".join(f"{function}(download_speed)" for function in ("count", "sum", "min", "max"))
    statement = f"SELECT {summaries} FROM speedtest WHERE time >= now() - 120d GROUP BY time(5m) fill(none)"
    started = time.perf_counter()
    answer = call(url, "query", q=statement, epoch="ns", chunked="true")
    sample = Sample(time.perf_counter() - started, 0, 0)
    if (
        sum(len(json.loads(line)["results"][0]["series"][0]["values"]) for line in answer.splitlines())
        < 34_000
    ):
        raise SystemExit("the store's answer is short")
    return sample


def ask_contextor(contextor: Path, url: str, stored: range) -> Sample:
    command = [str(contextor), "query", QUERY, "--influxdb", url, "--format", "json"]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        answer, wall = json.loads(process.stdout.readline()), time.perf_counter() - started
        peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]
        process.terminate()
    seconds = range(int(datetime.fromisoformat(answer["window_start"]).timestamp()), stored.stop)
    if abs(answer["download_speed_mean"] / (sum(at % CYCLE for at in seconds) / len(seconds)) - 1) > 1e-9:
        raise SystemExit(f"the answer is wrong: {answer}")
    return Sample(wall, 0, int(peak) / 1024)


def report(contextor: Path) -> None:
    with services.running("influxdb") as influxdb:
        stored = range(int(time.time()) - SECONDS, int(time.time()))
        fill(influxdb.url, stored)
        turns = [(ask_contextor(contextor, influxdb.url, stored), ask_store(influxdb.url)) for _ in range(8)]
    ours, theirs = [turn[0] for turn in turns[1:]], [turn[1] for turn in turns[1:]]
    report_ratio("first answer over 120 days, to the store's own buckets", ours, theirs, most=1.5)
    report_memory("first answer over 120 days, peak memory", ours, most=100)
