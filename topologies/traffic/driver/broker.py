"""A Kafka broker, and topics on it for one run."""

import json
import subprocess
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka.admin import AdminClient, NewTopic  # type: ignore[import-not-found]

SERVICES = Path(__file__).resolve().parents[3] / "tests/services/services.py"
PATIENCE_SECONDS = 60
SYSLOG_WARNING = 4


@dataclass(frozen=True)
class Topics:
    brokers: str
    readings: str
    commands: str


@contextmanager
def scratch_broker() -> Iterator[str]:
    """Gives its address. It ends when its standard input closes."""
    command = [sys.executable, str(SERVICES), "start", "kafka"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as service:
        assert service.stdout
        if not (description := service.stdout.readline()):
            sys.exit("Kafka did not start")
        yield json.loads(description)["address"]


@contextmanager
def fresh_topics(brokers: str) -> Iterator[Topics]:
    prefix = f"traffic.{uuid.uuid4().hex}"
    names = [f"{prefix}.occupancy", f"{prefix}.shoulder"]
    admin = AdminClient({"bootstrap.servers": brokers, "log_level": SYSLOG_WARNING})
    timeouts = {"request_timeout": PATIENCE_SECONDS, "operation_timeout": PATIENCE_SECONDS}
    # One partition keeps the ticks in order.
    for creation in admin.create_topics([NewTopic(name, 1) for name in names], **timeouts).values():
        creation.result()
    try:
        yield Topics(brokers, *names)
    finally:
        for deletion in admin.delete_topics(names, **timeouts).values():
            deletion.result()
