"""A cluster's members against a run of its own and against each other, and how long a restore takes."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from brokers import peak_megabytes, services, topology
from kafka_server import Kafka
from measure import HERE, WORK, Command, Sample, report_ratio, verdict

PARTITIONS = 4
COPIED, COSTLY, KEYS, FLEET = 3_000_000, 400_000, 100_000, 1_000_000


def readings(count: int, keys: int) -> list[str]:
    return [f'd{n % keys}|{{"id":"d{n % keys}","number":{n},"value":{n % 97}.5}}\n' for n in range(count)]


def publish(kafka: Kafka, topic: str, lines: Sequence[str]) -> None:
    command = ["kcat", "-b", kafka.address, "-K", "|", "-t", topic, "-P"]
    subprocess.run(command, input="".join(lines), text=True, check=True)


def committed(kafka: Kafka, topic: str) -> list[str]:
    command = ["kcat", "-b", kafka.address, "-K", "|", "-t", topic, "-C", "-e", "-q"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines(True)


def wait_until(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 300
    while not holds():
        if time.monotonic() > deadline:
            raise SystemExit(f"the cluster has come to a halt; see the logs in {WORK}")
        time.sleep(0.02)


def await_written(kafka: Kafka, topic: str, count: int) -> None:
    """Each commit takes an offset too, so the last few rows may still be on their way."""
    wait_until(lambda: sum(kafka.ends({topic: PARTITIONS})) >= count)


@contextmanager
def running(command: Command, log: Path) -> Iterator[subprocess.Popen[bytes]]:
    with open(log, "w") as file, subprocess.Popen(command, stderr=file) as process:
        try:
            yield process
        finally:
            process.terminate()


def member(contextor: Path, kafka: Kafka, file: str, name: str, source: str) -> Command:
    settings = [f"--set=brokers={kafka.address}", f"--set=input={source}", f"--set=output={name}"]
    cluster = [f"--cluster={kafka.address}", f"--partitions={PARTITIONS}"]
    return [contextor, "run", HERE / f"{file}.yaml", *settings, *cluster]


def check_counts(kafka: Kafka, topic: str, count: int, keys: int) -> None:
    wait_until(lambda: len(committed(kafka, topic)) >= count)
    rows = [json.loads(line.partition("|")[2]) for line in committed(kafka, topic)]
    if sorted((row["number"], row["count"]) for row in rows) != [(n, n // keys + 1) for n in range(count)]:
        raise SystemExit(f"topic {topic} has wrong counts")


def time_to_write(kafka: Kafka, command: Command, output: str) -> Sample:
    kafka.create_topic(output, PARTITIONS)
    began = time.perf_counter()
    with running(command, WORK / "member.log") as process:
        await_written(kafka, output, COPIED)
        sample = Sample(time.perf_counter() - began, 0, peak_megabytes(process))
        wait_until(lambda: len(committed(kafka, output)) >= COPIED)
    return sample


def one_member(contextor: Path, kafka: Kafka) -> None:
    lines = readings(COPIED, keys=1000)
    kafka.create_topic("in", PARTITIONS)
    publish(kafka, "in", lines)

    alone: list[Sample] = []
    copying: list[Sample] = []
    counting: list[Sample] = []
    for turn in range(4):
        name = f"alone-{turn}"
        command = topology(contextor, "cluster-copy", brokers=kafka.address, input="in", output=name)
        alone.append(time_to_write(kafka, command, name))
        for file, samples in (("cluster-copy", copying), ("cluster-count", counting)):
            name = f"{file}-{turn}"
            samples.append(time_to_write(kafka, member(contextor, kafka, file, name, "in"), name))
    if sorted(committed(kafka, "cluster-copy-3")) != sorted(lines):
        raise SystemExit("the copy differs from its input")
    check_counts(kafka, "cluster-count-3", COPIED, keys=1000)
    report_ratio("one member, rate to a run of its own", alone[1:], copying[1:], least=0.6)
    report_ratio("the same with a keyed stage, rate to that copy's", alone[1:], counting[1:])
    print(f"that member's peak memory: {max(sample.megabytes for sample in counting):.0f} MB")


def two_members(contextor: Path, kafka: Kafka) -> None:
    lines = readings(COSTLY, keys=4000)

    def time_on(cores: Sequence[int], name: str) -> Sample:
        source, logs = f"{name}-in", [WORK / f"member-{core}.log" for core in cores]
        kafka.create_topic(source, PARTITIONS)
        kafka.create_topic(name, PARTITIONS)
        with ExitStack() as members:
            for core, log in zip(cores, logs, strict=True):
                command = [
                    "taskset",
                    "-c",
                    str(core),
                    *member(contextor, kafka, "cluster-costly", name, source),
                ]
                members.enter_context(running(command, log))
                share = 2 * PARTITIONS // (logs.index(log) + 1)
                wait_until(lambda: log.read_text().count("runs here") >= share)  # noqa: B023
            began = time.perf_counter()
            publish(kafka, source, lines)
            await_written(kafka, name, COSTLY)
            sample = Sample(time.perf_counter() - began, 0, 0)
            check_counts(kafka, name, COSTLY, keys=4000)
        return sample

    cores = sorted(os.sched_getaffinity(0))[:2]
    turns = [(time_on(cores[:1], f"one-{turn}"), time_on(cores, f"two-{turn}")) for turn in range(3)]
    one, two = [turn[0] for turn in turns], [turn[1] for turn in turns]
    report_ratio("two members on a core each, rate to one's", one, two, least=1.7)


def restore(contextor: Path, kafka: Kafka) -> None:
    """From the start of a host without a cache until all its tasks run. Each key's count must then go on."""
    lines, times = readings(4 * KEYS, KEYS), []
    kafka.create_topic("keys-in", PARTITIONS)
    kafka.create_topic("keys", PARTITIONS)
    for turn in range(4):
        publish(kafka, "keys-in", lines[turn * KEYS : (turn + 1) * KEYS])
        began, log = time.perf_counter(), WORK / "member.log"
        with running(member(contextor, kafka, "cluster-count", "keys", "keys-in"), log):
            wait_until(lambda: log.read_text().count("of `seen` runs here") == PARTITIONS)  # noqa: B023
            times.append(time.perf_counter() - began)
            check_counts(kafka, "keys", (turn + 1) * KEYS, KEYS)
    least, median, most = sorted(times[1:])
    print(f"restoring {KEYS:,} keys: {median:.2f} s ({least:.2f} to {most:.2f}), {verdict(median, most=5)}")


def fleet(contextor: Path, kafka: Kafka) -> None:
    """With so many keys, nearly every row changes an entry of the changelog. The figures are for sizing."""
    kafka.create_topic("fleet-in", PARTITIONS)
    publish(kafka, "fleet-in", readings(COPIED, FLEET))
    samples = []
    for name in ("fleet-0", "fleet-1", "fleet-2"):
        command = member(contextor, kafka, "cluster-count", name, "fleet-in")
        samples.append(time_to_write(kafka, command, name))
    check_counts(kafka, "fleet-2", COPIED, FLEET)
    least, median, most = sorted(COPIED / sample.wall for sample in samples)
    peak = max(sample.megabytes for sample in samples)
    print(f"{FLEET:,} keys: {median:,.0f} rows a second ({least:,.0f} to {most:,.0f}), {peak:.0f} MB")


def report(contextor: Path) -> None:
    for part in (one_member, two_members, restore, fleet):
        with services.running("kafka", fast=True) as kafka:
            assert isinstance(kafka, Kafka)
            part(contextor, kafka)
