"""Rates and latency through real brokers, which share the cores with both ends."""

import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import mqtt_devices
from measure import HERE, WORK, Command, Sample, report_ratio, run, verdict

sys.path.append(str(HERE.parent / "services"))
import services as services  # noqa: E402

STATE = WORK / "state"
DEVICES, EACH = 800, 250
KAFKA_MESSAGES = 3_000_000


def topology(contextor: Path, name: str, keeps_state: bool = True, **variables: object) -> Command:
    shutil.rmtree(STATE, ignore_errors=True)
    settings = [f"--set={name}={value}" for name, value in variables.items()]
    return [
        contextor,
        "run",
        HERE / f"{name}.yaml",
        *settings,
        f"--state={STATE}" if keeps_state else "--no-state",
    ]


@contextmanager
def started(command: Command, output: Path = Path("/dev/null")) -> Iterator[subprocess.Popen[bytes]]:
    with (
        open(output, "w") as file,
        subprocess.Popen(command, stdout=file, stderr=subprocess.DEVNULL) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


def time_to_receive(port: int, command: Command) -> Sample:
    """From the first message sent until the command has printed the last."""
    output = WORK / "received.jsonl"
    with started(command, output), open(output) as file:
        with mqtt_devices.connect(port, "first") as first:
            while not file.readline():
                first.sendall(mqtt_devices.publish("devices/first", 0, '{"id":"first"}'))
                time.sleep(0.2)
        began, text = mqtt_devices.flood(port, DEVICES, EACH), []
        lines, unfinished = 0, ""
        while lines < DEVICES * EACH:
            time.sleep(0.005)
            text.append(file.read())
            finished, _, unfinished = (unfinished + text[-1]).rpartition("\n")
            lines += finished.count(".5}")
            if time.perf_counter() - began > 300:
                raise SystemExit(f"{command} got only {lines} messages")
        wall = time.perf_counter() - began
    if len({line for line in "".join(text).splitlines() if "first" not in line}) != DEVICES * EACH:
        raise SystemExit(f"{command} got other messages than were sent")
    return Sample(wall, 0, 0)


def mqtt_rate(contextor: Path) -> None:
    ours, theirs = [], []
    for _ in range(3):
        with services.running("mosquitto") as broker:
            ours.append(time_to_receive(broker.port, topology(contextor, "mqtt-in", port=broker.port)))
        with services.running("mosquitto") as broker:
            subscriber = [
                "mosquitto_sub",
                "-h",
                "127.0.0.1",
                "-p",
                str(broker.port),
                "-q",
                "1",
                "-t",
                "devices/#",
            ]
            theirs.append(time_to_receive(broker.port, subscriber))
    report_ratio(f"{DEVICES} devices over MQTT, rate to mosquitto_sub's", theirs, ours, least=0.8)


def peak_megabytes(process: subprocess.Popen[bytes]) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def mqtt_latency(contextor: Path) -> None:
    def p99(port: int, command: Command) -> tuple[float, float]:
        with started(command) as process:
            times = mqtt_devices.round_trips(port, "out", "back", rate=1000, count=5000)
            return statistics.quantiles(times, n=100)[98] * 1000, peak_megabytes(process)

    for keeps_state in (False, True):
        ours, bare = [], []
        for _ in range(3):
            with services.running("mosquitto") as broker:
                ours.append(
                    p99(broker.port, topology(contextor, "mqtt-relay", keeps_state, port=broker.port))
                )
            with services.running("mosquitto") as broker:
                bare.append(
                    p99(
                        broker.port,
                        [contextor.parent / "examples/bare-loop", "mqtt", str(broker.port), "out", "back"],
                    )
                )
        more = sorted(a - b for (a, _), (b, _) in zip(ours, bare, strict=True))
        peak, what = (
            max(peak for _, peak in ours),
            f"MQTT to MQTT {'with' if keeps_state else 'without'} state",
        )
        bare_p99 = statistics.median(p99 for p99, _ in bare)
        spread = f"{more[0]:.2f} to {more[-1]:.2f}; its own is {bare_p99:.2f}"
        print(f"{what}, p99 above a bare relay's: {more[1]:.2f} ms ({spread}), {verdict(more[1], most=2)}")
        print(f"{what}, peak memory: {peak:.0f} MB, {verdict(peak, most=50)}")


def kafka(contextor: Path) -> None:
    with services.running("kafka", fast=True) as broker:
        brokers = f"127.0.0.1:{broker.port}"
        lines = [
            f'd{n % 1000}|{{"id":"d{n % 1000}","number":{n},"value":{n % 97}.5}}\n'
            for n in range(KAFKA_MESSAGES)
        ]
        broker.obey(["topic", "in", "4"])
        kcat = ["kcat", "-b", brokers, "-K", "|", "-t"]
        subprocess.run([*kcat, "in", "-P"], input="".join(lines), text=True, check=True)
        ours, bare = [], []
        for turn in range(4):
            broker.obey(["topic", f"ours-{turn}", "4"])
            broker.obey(["topic", f"bare-{turn}", "4"])
            ours.append(run(topology(contextor, "kafka-copy", brokers=brokers, output=f"ours-{turn}")))
            bare.append(
                run(
                    [
                        contextor.parent / "examples/bare-loop",
                        "kafka",
                        brokers,
                        "in",
                        f"bare-{turn}",
                        str(KAFKA_MESSAGES),
                    ]
                )
            )
        copied = subprocess.run(
            [*kcat, "ours-3", "-C", "-e", "-q"], capture_output=True, text=True, check=True
        )
        if sorted(copied.stdout.splitlines(keepends=True)) != sorted(lines):
            raise SystemExit("the copy differs from its input")
    report_ratio("Kafka to Kafka, rate to a bare copy loop's", bare[1:], ours[1:], least=0.7)
