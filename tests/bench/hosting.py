"""Many small topologies in one server: their memory, their idling, and the API beside a busy one."""

import http.client
import json
import os
import re
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from brokers import services
from measure import WORK, verdict

TOPOLOGIES = 500
IDLE_SECONDS = 60
REQUESTS = 1000
PASSWORD = "only for the benchmark"

SMALL = """
sources:
  readings:
    mqtt: { url: "127.0.0.1:${port}", topic: "${name}" }
    fields: { id: text, value: float }
    key: id
nodes:
  drift: { from: readings, use: cusum, with: { field: value, target: 50, tolerance: 1, threshold: 8 } }
  alarms: { from: drift, use: filter, with: { where: cusum <> 0 } }
sinks:
  log: { from: alarms, file: "${name}.csv" }
"""

FLAT_OUT = """
sources:
  readings: { simulate: { sensors: 1000, drifts: 0, spikes: 0 }, key: id, time: timestamp }
nodes:
  drift:
    from: readings
    use: cusum
    parallelism: 2
    with: { field: value, target: 50, tolerance: 1, threshold: 8 }
  alarms: { from: drift, use: filter, with: { where: cusum <> 0 } }
sinks:
  log: { from: alarms, file: busy.csv }
"""


class Server:
    def __init__(self, process: subprocess.Popen[bytes], port: int) -> None:
        self.process, self.port, self.token = process, port, ""
        admin = {"name": "admin", "password": PASSWORD, "label": ""}
        self.token = json.loads(self.ask("POST", "/api/login", admin))["token"]

    def ask(self, method: str, path: str, body: object = None) -> str:
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        connection.request(method, path, json.dumps(body) if body else None, headers)
        response = connection.getresponse()
        text = response.read().decode()
        connection.close()
        if response.status != 200:
            raise SystemExit(f"{method} {path}: {text}")
        return text

    def total(self, metric: str, part: str) -> float:
        lines = re.findall(
            rf'^contextor_{metric}{{.*part="{part}"}} (.*)$', self.ask("GET", "/metrics"), re.M
        )
        return sum(map(float, lines))

    def megabytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmRSS:")[1].split()[0]) / 1024

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rsplit(")", 1)[1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def milliseconds(self, path: str, count: int) -> list[float]:
        times = []
        for _ in range(count):
            started = time.perf_counter()
            self.ask("GET", path)
            times.append((time.perf_counter() - started) * 1000)
            time.sleep(0.005)
        return sorted(times)


def wait_until(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 120
    while not holds():
        if time.monotonic() > deadline:
            raise SystemExit(f"waited in vain until {what}")
        time.sleep(0.2)


@contextmanager
def serving(contextor: Path) -> Iterator[Server]:
    data, log = WORK / "server", WORK / "server.log"
    shutil.rmtree(data, ignore_errors=True)
    options = ["--listen=0", "--allow=localhost:*", "--user-topologies=1000", "--user-memory=8192"]
    environment = {**os.environ, "CONTEXTOR_ADMIN_PASSWORD": PASSWORD}
    command = [str(contextor), "serve", f"--data={data}", *options]
    with open(log, "w") as said, subprocess.Popen(command, stderr=said, env=environment) as process:
        try:
            wait_until("the server listens", lambda: "Listening on" in log.read_text())
            yield Server(process, int(log.read_text().split("127.0.0.1:")[1].split()[0]))
        finally:
            process.terminate()
    shutil.rmtree(data)


def add_small(server: Server, broker_port: int, numbers: range) -> None:
    """Each has had 100 readings of ten sensors, and has written an alarm."""
    for name in (f"small-{number}" for number in numbers):
        variables = {"name": name, "port": str(broker_port)}
        server.ask("POST", "/api/topologies", {"name": name, "yaml": SMALL, "vars": variables})
    wait_until("all are connected", lambda: server.total("connected", "readings") == numbers.stop)
    readings = "".join(f'{{"id": "{row % 10}", "value": {70 if row == 99 else 50}}}\n' for row in range(100))
    for number in numbers:
        publish = ["mosquitto_pub", "-p", str(broker_port), "-t", f"small-{number}", "-q", "1", "-l"]
        subprocess.run(publish, input=readings.encode(), check=True)
    wait_until("all have their alarms", lambda: server.total("rows_out_total", "log") == numbers.stop)


def report(contextor: Path) -> None:
    with services.running("mosquitto", fast=True) as broker, serving(contextor) as server:
        add_small(server, broker.port, range(1))
        with_one = server.megabytes()
        add_small(server, broker.port, range(1, TOPOLOGIES))
        wait_until("all have checkpoints", lambda: server.total("backlog_bytes", "readings") == 0)
        time.sleep(3)

        before = server.cpu_seconds()
        time.sleep(IDLE_SECONDS)
        idle, with_all = (server.cpu_seconds() - before) / IDLE_SECONDS * 100, server.megabytes()
        each = (with_all - with_one) / (TOPOLOGIES - 1)
        whole = f"{with_all:.0f} MB in all, and {with_one:.0f} MB with one"
        print(f"memory for each of {TOPOLOGIES} topologies: {each:.2f} MB ({whole}), {verdict(each, most=1)}")
        print(f"all of them at rest: {idle:.2f}% of a core, {verdict(idle, most=2)}")

        paths = {"/api/topologies/me/small-7": REQUESTS, "/api/topologies": REQUESTS // 5}
        calm = {path: server.milliseconds(path, count) for path, count in paths.items()}
        server.ask("POST", "/api/topologies", {"name": "busy", "yaml": FLAT_OUT})
        began, before = time.perf_counter(), server.cpu_seconds()
        for path, count in paths.items():
            times = server.milliseconds(path, count)
            p99, calm_p99 = (statistics.quantiles(it, n=100)[98] for it in (times, calm[path]))
            spread = f"median {statistics.median(times):.1f}, longest {times[-1]:.1f}; {calm_p99:.1f} at rest"
            print(f"GET {path} beside a busy topology, p99: {p99:.1f} ms ({spread}), {verdict(p99, most=50)}")
        seconds = time.perf_counter() - began
        rate, cores = (
            server.total("rows_in_total", "drift") / seconds,
            (server.cpu_seconds() - before) / seconds,
        )
        print(f"the busy topology meanwhile: {rate / 1e6:.1f} million rows a second, on {cores:.1f} cores")
