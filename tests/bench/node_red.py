"""MQTT to MQTT through the detectors: Contextor, Node-RED, and a bare relay that shows the broker's limit."""

import csv
import json
import shutil
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import downloads
import inputs
import mqtt_devices
from brokers import services, started, topology
from measure import HERE, WORK, Command, Sample, median_wall, report_ratio, run
from workloads import EXPECTED, plain_detect

TURNS = 3
WARM_UP, TIMED = 20_000, 100_000
TIMES_NODE_RED = 5
# The relay's own rate varies by this much between turns.
SHARE_OF_LIMIT = 0.9
# The default of 20 unacknowledged messages holds back Node-RED, though not the others.
BROKER_SETTINGS = ["max_inflight_messages 0"]

Message = dict[str, Any]


def node_red(home: Path, port: int) -> Command:
    mqtt = {"z": "flow", "broker": "broker", "qos": "1"}
    flow = [
        {"id": "flow", "type": "tab"},
        {
            "id": "broker",
            "type": "mqtt-broker",
            "broker": "127.0.0.1",
            "port": port,
            "protocolVersion": "4",
            "cleansession": True,
        },
        {"id": "in", "type": "mqtt in", **mqtt, "topic": "out", "datatype": "json", "wires": [["detect"]]},
        {
            "id": "detect",
            "type": "function",
            "z": "flow",
            "initialize": 'context.set("sensors", new Map());',
            "func": (HERE / "node-red" / "detect.js").read_text(),
            "outputs": 1,
            "wires": [["out"]],
        },
        {"id": "out", "type": "mqtt out", **mqtt, "topic": "back"},
    ]
    folder = WORK / "node-red"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / "flows.json").write_text(json.dumps(flow))
    options: Command = [
        "--no-telemetry",
        "--settings",
        HERE / "node-red" / "settings.js",
        "--userDir",
        folder,
    ]
    return ["node", home / "node_modules" / "node-red" / "red.js", *options, folder / "flows.json"]


def with_signals(sent: list[Message], readings: Path) -> list[Message]:
    run(plain_detect(readings))
    with open(EXPECTED) as file:
        signals = {
            int(row["timestamp"]): {"cusum": int(row["cusum"]), "shewhart": int(row["shewhart"])}
            for row in csv.DictReader(file)
        }
    return [message | signals.get(message["timestamp"], {"cusum": 0, "shewhart": 0}) for message in sent]


def time_relay(command_for: Callable[[int], Command], payloads: list[str], expected: list[Message]) -> Sample:
    with services.running("mosquitto", BROKER_SETTINGS) as broker:
        command = command_for(broker.port)
        with started(command):
            seconds, answers = mqtt_devices.pump(broker.port, "out", "back", payloads, WARM_UP)
    # The sort is stable, so each sensor's order is checked.
    by_sensor = partial(sorted, key=itemgetter("id"))
    if by_sensor(map(json.loads, answers)) != by_sensor(expected):
        raise SystemExit(f"{command} gave wrong messages")
    return Sample(seconds, 0, 0)


def report(contextor: Path) -> None:
    home, readings = downloads.node_red(), inputs.readings(WARM_UP + TIMED)
    payloads = inputs.json_lines(readings).read_text().splitlines()
    sent = [json.loads(payload) for payload in payloads]
    detected = with_signals(sent, readings)
    relay = contextor.parent / "examples/bare-loop"
    ours, theirs, bare = [], [], []
    for _ in range(TURNS):
        ours.append(
            time_relay(lambda port: topology(contextor, "mqtt-detect", False, port=port), payloads, detected)
        )
        theirs.append(time_relay(partial(node_red, home), payloads, detected))
        bare.append(time_relay(lambda port: [relay, "mqtt", str(port), "out", "back"], payloads, sent))

    for name, samples in {"Contextor": ours, "Node-RED": theirs, "the bare relay": bare}.items():
        print(f"MQTT to MQTT, {name}: {TIMED / median_wall(samples):,.0f} messages a second")
    times = report_ratio("MQTT to MQTT, rate to Node-RED's", theirs, ours)
    share = report_ratio("MQTT to MQTT, rate to the bare relay's", bare, ours)
    outcome = "met" if times >= TIMES_NODE_RED or share >= SHARE_OF_LIMIT else "MISSED"
    print(f"MQTT to MQTT, target {TIMES_NODE_RED} times Node-RED or {SHARE_OF_LIMIT} of the relay {outcome}")
