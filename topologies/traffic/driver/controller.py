"""The topology, run by the real binary and reached through Kafka."""

import json
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from broker import PATIENCE_SECONDS, Topics, fresh_topics
from confluent_kafka import Consumer, Producer, TopicPartition  # type: ignore[import-not-found]
from window import Window

TOPOLOGY = Path(__file__).resolve().parent.parent / "shoulder.yaml"
OPENS_SHOULDER = {"open the shoulder lane": True, "close": False}


class NoVerdict(Exception):
    pass


@dataclass(frozen=True)
class Verdict:
    tick: int
    occupancy: float
    command: str


class Controller:
    def __init__(self, window: Window, topics: Topics, process: subprocess.Popen[bytes]) -> None:
        self.window, self.topics, self.process = window, topics, process
        client = {"bootstrap.servers": topics.brokers}
        self.producer = Producer(client)
        # The client wants a group, though it joins none and commits nothing.
        self.consumer = Consumer({**client, "group.id": topics.commands, "enable.auto.commit": False})
        self.consumer.assign([TopicPartition(topics.commands, 0, 0)])

    def report(self, tick: int, occupancies: Mapping[str, float]) -> Verdict | None:
        """If this reading completes a window, waits for its verdict, so that no result depends on timing."""
        self.producer.produce(self.topics.readings, json.dumps({"tick": tick, **occupancies}))
        if not self.window.ends_at(tick):
            return None
        verdict = self.next_verdict()
        if verdict.tick != tick:
            raise NoVerdict(f"the verdict at tick {tick} is on tick {verdict.tick}")
        return verdict

    def next_verdict(self) -> Verdict:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.process.poll() is None:
            if (message := self.consumer.poll(1)) is not None:
                if message.error():
                    raise NoVerdict(f"Kafka: {message.error()}")
                return Verdict(**json.loads(message.value()))
            if time.monotonic() > deadline:
                raise NoVerdict(f"no verdict came within {PATIENCE_SECONDS} seconds")
        raise NoVerdict(f"contextor ended with {self.process.returncode}")

    def close(self) -> None:
        # A reading that came after its topic was deleted would create it again.
        self.producer.flush(PATIENCE_SECONDS)
        self.consumer.close()


@contextmanager
def running(binary: Path, brokers: str, window: Window) -> Iterator[Controller]:
    with fresh_topics(brokers) as topics, tempfile.TemporaryFile("w+") as log:
        settings = [f"--set={name}={value}" for name, value in (asdict(topics) | asdict(window)).items()]
        command = [str(binary), "run", str(TOPOLOGY), "--no-state", *settings]
        with subprocess.Popen(command, stderr=log) as process:
            try:
                with closing(Controller(window, topics, process)) as controller:
                    yield controller
            except NoVerdict as problem:
                log.seek(0)
                raise SystemExit(f"{problem}\n{log.read()}") from problem
            finally:
                process.kill()
