"""How `detect` grows with rows, keys and nodes, and what is left of it on one row."""

import json
import statistics
from functools import partial
from pathlib import Path

import inputs
from measure import WORK, Command, Sample, in_turns, report_ratio, report_spread, run, verdict
from workloads import EXPECTED, OURS, plain_detect, run_verified, workload

TURNS = 5
MANY_SENSORS = 1_000_000
# `cusum` and `shewhart`. `filter` keeps nothing.
KEYED_NODES = 2
ADDED_NODES = 8
CHAIN_TURNS = 15


def detect_in_turns(contextor: Path, files: list[Path], turns: int = TURNS) -> list[list[Sample]]:
    answers = {file: WORK / f"expected-{number}.csv" for number, file in enumerate(files)}
    for file, answer in answers.items():
        run(plain_detect(file, answer))
    samples = [
        [run_verified(workload(contextor, "detect", file), "detect", answers[file]) for file in files]
        for _ in range(turns + 1)
    ]
    return [list(column) for column in zip(*samples[1:], strict=True)]


def median_megabytes(samples: list[Sample]) -> float:
    return statistics.median(sample.megabytes for sample in samples)


def rows(contextor: Path) -> None:
    many, few = detect_in_turns(contextor, [inputs.readings(), inputs.readings(inputs.ROWS // 10)])
    report_ratio("ten times the rows, time", many, few, most=11)
    growth = [a.megabytes / b.megabytes for a, b in zip(many, few, strict=True)]
    peaks = f"{median_megabytes(many):.0f} MB and {median_megabytes(few):.0f} MB"
    # A tenth more still counts as the same, since a peak varies by that much between runs.
    report_spread("ten times the rows, peak memory", growth, detail=peaks, most=1.1)


def keys(contextor: Path) -> None:
    many, few = detect_in_turns(contextor, [inputs.readings(sensors=MANY_SENSORS), inputs.readings()])
    report_ratio("a million keys, speed to a thousand's", few, many, least=0.5)
    states = (MANY_SENSORS - inputs.SENSORS) * KEYED_NODES
    sizes = [(a.megabytes - b.megabytes) * 2**20 / states for a, b in zip(many, few, strict=True)]
    peaks = f"{median_megabytes(many):.0f} MB and {median_megabytes(few):.0f} MB"
    report_spread("a million keys, bytes for each key and node", sizes, detail=peaks, most=200)


def write_chain(length: int) -> Path:
    """Every node's signal is written, so that none can be left out of the run."""
    fields = {"id": "text", "value": "float", "timestamp": "int"}
    cusum = {"field": "value", "target": 50, "tolerance": 1, "threshold": 8}
    nodes: dict[str, object] = {}
    last = "readings"
    for name in (f"cusum{number}" for number in range(length)):
        nodes[name] = {"from": last, "use": "cusum", "with": {**cusum, "as": name}}
        last = name
    nodes["alarms"] = {"from": last, "use": "filter", "with": {"where": f"{last} <> 0"}}
    topology = {
        "sources": {"readings": {"file": str(inputs.readings()), "fields": fields, "key": "id"}},
        "nodes": nodes,
        "sinks": {"out": {"from": "alarms", "file": str(OURS)}},
    }
    path = WORK / f"chain-{length}.yaml"
    path.write_text(json.dumps(topology))
    return path


def chain(contextor: Path) -> None:
    """Noise only adds time, so the figure is the difference between each chain's fastest run."""
    run(plain_detect(inputs.readings(), EXPECTED))
    commands: list[Command] = [[contextor, "run", write_chain(length)] for length in (1 + ADDED_NODES, 1)]
    long, short = (
        sorted(sample.cpu / ADDED_NODES / inputs.ROWS * 1e9 for sample in samples)
        for samples in in_turns(commands, CHAIN_TURNS, partial(run_verified, check="chain"))
    )
    cost, typical = long[0] - short[0], statistics.median(long) - statistics.median(short)
    outcome = f"{cost:.1f} ns ({typical:.1f} ns between the median runs), {verdict(cost, most=10)}"
    print(f"one more keyed plugin in a chain, CPU time a row: {outcome}")


def start(contextor: Path) -> None:
    # It is far enough off to give a signal, so there is output to check.
    (one_row := WORK / "one-row.csv").write_text("id,value,timestamp\nsensor-0,60.5,1700000000000\n")
    [samples] = detect_in_turns(contextor, [one_row], turns=21)
    report_spread("start to exit on one row, ms", [sample.wall * 1000 for sample in samples], most=50)
