"""The benchmark: bench.py CONTEXTOR [PART...]

Each figure is a ratio to a peer that takes turns with it, and counts only if the output is right.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import brokers
import cluster
import history
import hosting
import per_plugin
import swap
import sweep
from make_readings import write_readings
from measure import HERE, WORK, Command, in_turns, median_wall, report_memory, report_ratio, run

ROWS = 10_000_000
READINGS = WORK / "readings.csv"
PLAIN_LOOP = WORK / "plain-loop"
OURS, THEIRS = WORK / "ours.csv", WORK / "theirs.csv"


def prepare() -> None:
    WORK.mkdir(parents=True, exist_ok=True)
    run(["rustc", "--edition=2024", "-Copt-level=3", HERE / "plain_loop.rs", "-o", PLAIN_LOOP])
    if not READINGS.exists():
        print(f"making {ROWS:,} readings", flush=True)
        with open(partial := READINGS.with_suffix(".partial"), "w") as file:
            write_readings(file, ROWS, sensors=1000)
        partial.rename(READINGS)


def workload(contextor: Path, name: str, *variables: str, output: Path = OURS) -> Command:
    settings = [f"--set={variable}" for variable in (f"input={READINGS}", f"output={output}", *variables)]
    return [contextor, "run", HERE / f"{name}.yaml", *settings]


def verify(name: str, output: Path = OURS) -> None:
    subprocess.run([sys.executable, HERE / "verify.py", name, output, THEIRS], check=True)


def detect(contextor: Path) -> None:
    ours, plain = in_turns([workload(contextor, "detect"), [PLAIN_LOOP, "detect", READINGS, THEIRS]])
    verify("detect")
    report_ratio("detect, to the plain loop", ours, plain, most=1.5)
    report_memory("detect, peak memory", ours, most=150)


def checkpoints(contextor: Path) -> None:
    keeping, plain = [], []
    for _ in range(10):
        shutil.rmtree(brokers.STATE, ignore_errors=True)
        keeping.append(run([*workload(contextor, "detect"), f"--state={brokers.STATE}"]))
        plain.append(run(workload(contextor, "detect", output=THEIRS)))
    if OURS.read_bytes() != THEIRS.read_bytes():
        raise SystemExit("checkpoints changed the output")
    report_ratio("detect with checkpoints every second, to detect", keeping[1:], plain[1:], most=1.1)


def windows(contextor: Path) -> None:
    ours, detecting = in_turns([workload(contextor, "windows"), workload(contextor, "detect", output=THEIRS)])
    run([PLAIN_LOOP, "windows", READINGS, THEIRS, "600000", "20000"])
    verify("windows")
    report_ratio("windows, to detect", ours, detecting, most=2)
    report_memory("windows, peak memory", ours, most=200)

    # The readings span 10,000 s. Windows that fill well within that keep the two runs' work alike.
    sizes = {"20s": WORK / "short.csv", "2000s": WORK / "long.csv"}
    commands = [
        workload(contextor, "windows", f"size={size}", "slide=10s", output=sizes[size]) for size in sizes
    ]
    short, long = in_turns(commands)
    results = []
    for size, output in sizes.items():
        run([PLAIN_LOOP, "windows", READINGS, THEIRS, size.replace("s", "000"), "10000"])
        verify("windows", output)
        with open(output) as file:
            results.append(sum(1 for _ in file) - 1)
    report_ratio(
        "a window 100 times longer, for one result", long, short, most=1.3, scale=results[0] / results[1]
    )


def plugins(contextor: Path) -> None:
    [plain] = in_turns([[PLAIN_LOOP, "detect", READINGS, THEIRS]], rounds=3)
    per_plugin.report(contextor, plain_loop_ns=median_wall(plain) / ROWS * 1e9)
    per_plugin.report_bayes(contextor)


if __name__ == "__main__":
    parts = {
        "detect": detect,
        "windows": windows,
        "plugins": plugins,
        "checkpoints": checkpoints,
        "mqtt-rate": brokers.mqtt_rate,
        "mqtt-latency": brokers.mqtt_latency,
        "kafka": brokers.kafka,
        "swap": swap.report,
        "sweep": sweep.report,
        "server": hosting.report,
        "history": history.report,
        "cluster": cluster.report,
    }
    prepare()
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]).resolve())
