"""The benchmark: bench.py CONTEXTOR [PART...]

Each figure is a ratio to a peer that takes turns with it, and counts only if the output is right.
"""

import shutil
import sys
from functools import partial
from pathlib import Path

import brokers
import cluster
import history
import hosting
import inputs
import java_peers
import many_keys
import node_red
import per_plugin
import python_peers
import quality
import scaling
import state_size
import swap
import sweep
from measure import WORK, Command, in_turns, report_memory, report_ratio, report_spread, run
from workloads import (
    LIMIT_PROGRAM,
    OURS,
    THEIRS,
    build_limit_program,
    build_plain_loop,
    plain_detect,
    plain_windows,
    run_verified,
    verify,
    workload,
)


def detect(contextor: Path) -> None:
    readings = inputs.readings()
    run(plain_detect(readings))
    build_limit_program()
    commands: list[Command] = [
        workload(contextor, "detect", readings),
        plain_detect(readings, OURS),
        [LIMIT_PROGRAM, readings, OURS],
    ]
    ours, plain, limit = in_turns(commands, 9, partial(run_verified, check="detect-with-known-counts"))
    report_ratio("detect, to the limit program", ours, limit, most=2)
    report_ratio("detect, to the plain loop", ours, plain, most=0.67)
    names = ["detect", "the plain loop", "the limit program"]
    for name, samples in zip(names, [ours, plain, limit], strict=True):
        report_spread(f"{name}, CPU ns a row", [sample.cpu / inputs.ROWS * 1e9 for sample in samples])
    report_memory("detect, peak memory", ours, most=60)


def checkpoints(contextor: Path) -> None:
    readings, keeping, plain = inputs.readings(), [], []
    for _ in range(10):
        shutil.rmtree(brokers.STATE, ignore_errors=True)
        keeping.append(run([*workload(contextor, "detect", readings), f"--state={brokers.STATE}"]))
        plain.append(run(workload(contextor, "detect", readings, output=THEIRS)))
    if OURS.read_bytes() != THEIRS.read_bytes():
        raise SystemExit("checkpoints changed the output")
    report_ratio("detect with checkpoints every second, to detect", keeping[1:], plain[1:], most=1.1)


def windows(contextor: Path) -> None:
    readings = inputs.readings()
    ours, detecting = in_turns(
        [workload(contextor, "windows", readings), workload(contextor, "detect", readings, output=THEIRS)]
    )
    run(plain_windows(readings))
    verify("windows")
    report_ratio("windows, to detect", ours, detecting, most=2)
    report_memory("windows, peak memory", ours, most=200)

    # The readings span 10,000 s. Windows that fill well within that keep the two runs' work alike.
    sizes = {20: WORK / "short.csv", 2000: WORK / "long.csv"}
    commands = [
        workload(contextor, "windows", readings, f"size={size}s", "slide=10s", output=sizes[size])
        for size in sizes
    ]
    short, long = in_turns(commands)
    results = []
    for size, output in sizes.items():
        run(plain_windows(readings, size, slide_seconds=10))
        verify("windows", output)
        with open(output) as file:
            results.append(sum(1 for _ in file) - 1)
    report_ratio(
        "a window 100 times longer, for one result", long, short, most=1.3, scale=results[0] / results[1]
    )


def order(contextor: Path) -> None:
    readings = inputs.readings()
    ours, unchecked = in_turns(
        [
            workload(contextor, "order", readings, "order=time"),
            workload(contextor, "order", readings, "order=file", output=THEIRS),
        ],
        rounds=15,
    )
    if OURS.read_bytes() != THEIRS.read_bytes():
        raise SystemExit("the look for disorder changed the output")
    report_ratio("a file in order, to the same with `order: file`", ours, unchecked, most=1.1)

    newest_first = inputs.newest_first(readings)
    sorting, in_order = in_turns(
        [
            workload(contextor, "order", newest_first, "order=time"),
            workload(contextor, "order", readings, "order=time", output=THEIRS),
        ]
    )
    if sorted(OURS.read_bytes().splitlines()) != sorted(THEIRS.read_bytes().splitlines()):
        raise SystemExit("the order of the rows changed the output")
    report_ratio("a file that lists the newest first, to one in order", sorting, in_order)
    report_memory("a file that lists the newest first, peak memory", sorting, most=200)


if __name__ == "__main__":
    # Those that measure memory come first: a child's peak is never reported as less than this process's.
    parts = {
        "detect": detect,
        "windows": windows,
        "rows": scaling.rows,
        "keys": scaling.keys,
        "order": order,
        "lookup": state_size.lookup,
        "new-keys": state_size.new_keys,
        "median": state_size.median,
        "chain": scaling.chain,
        "start": scaling.start,
        "duckdb": python_peers.duckdb,
        "polars": python_peers.polars,
        "pathway": python_peers.pathway,
        "flink-csv": java_peers.flink_csv,
        "flink-json": java_peers.flink_json,
        "flink-panes": java_peers.flink_panes,
        "flink-sliding": java_peers.flink_sliding,
        "storm": java_peers.storm,
        "plugins": per_plugin.report,
        "costly-plugins": per_plugin.report_costly,
        "bayes": per_plugin.report_bayes,
        "quality": quality.report,
        "checkpoints": checkpoints,
        "checkpoint-writes": many_keys.writes,
        "checkpoint-pause": many_keys.pause,
        "mqtt-rate": brokers.mqtt_rate,
        "mqtt-latency": brokers.mqtt_latency,
        "node-red": node_red.report,
        "kafka": brokers.kafka,
        "swap": swap.report,
        "sweep": sweep.report,
        "server": hosting.report,
        "history": history.report,
        "cluster": cluster.report,
    }
    if unknown := set(sys.argv[2:]) - set(parts):
        sys.exit(f"there is no part {', '.join(sorted(unknown))}; the parts are {', '.join(parts)}")
    WORK.mkdir(parents=True, exist_ok=True)
    build_plain_loop()
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]).resolve())
