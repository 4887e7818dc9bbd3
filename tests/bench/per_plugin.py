"""What each built-in costs for one row, on the example in its own description."""

import json
import random
import re
import shutil
import subprocess
import textwrap
from dataclasses import dataclass
from pathlib import Path

import inputs
from measure import HERE, WORK, in_turns, run, verdict
from workloads import OURS, digest, plain_detect

ROWS = 200_000
# Of the node, side by side, so that its cost stands out from that of reading the file.
COPIES = 12
FIELDS = (
    "id: text, value: float, timestamp: time, temperature: float, humidity: float, energy: float, "
    "count_hits: int, status: text, message: text"
)
HEADER = ",".join(re.findall(r"(\w+):", FIELDS)) + "\n"
# The plugins that have a target, which is a third of their cost in release 1.0.0. Each has that cost,
# relative to the plain loop's for a row of `detect`, and the start of the SHA-256 of that release's output.
COSTLY = {
    "latest": (3.76, "f8ee717ff2d9cabe"),
    "lookup": (3.37, "6f6fc6fb2fb72d57"),
    "merge": (4.00, "48ce6d8db6cbaaa3"),
    "nest": (16.45, "6818e5d66f072c1f"),
    "pool": (1.56, "fc86b2a62e0a5885"),
    "unwindow": (4.04, "ff5ebc1458474f0c"),
}
ALARM_NETWORK = HERE.parents[2] / "shared/data/bnlearn/alarm.bif"


def write_rooms() -> None:
    draw = random.Random(1)
    with open(WORK / "hall.csv", "w") as file:
        file.write(HEADER)
        for row in range(ROWS):
            numbers = f"{draw.gauss(21, 2):.2f},{draw.gauss(40, 9):.1f},{row + 1}.5,{draw.randrange(9)}"
            status = draw.choice(["on", "on", "on", "off"])
            start = f"room-{row % 100},{draw.gauss(50, 1):.3f},{1_700_000_000_000 + row * 10}"
            file.write(f"{start},{numbers},{status},fan {draw.randrange(99)}\n")
    (WORK / "empty.csv").write_text(HEADER)
    (WORK / "limits.csv").write_text("id,low,high\n" + "".join(f"room-{n},0,9\n" for n in range(100)))
    shutil.copy(HERE.parent / "fixtures/onnx/example.onnx", WORK / "model.onnx")


def cpu_seconds(contextor: Path, topologies: list[str]) -> list[float]:
    files = [WORK / f"case-{number}.yaml" for number in range(len(topologies))]
    for file, topology in zip(files, topologies, strict=True):
        file.write_text(topology)
    samples = in_turns([[contextor, "run", file, "--threads", "1", "--strict"] for file in files], rounds=3)
    return [min(sample.cpu for sample in each) for each in samples]


@dataclass
class Example:
    """A node, and the nodes that it needs between itself and the source."""

    node: str
    upstream: str

    def topology(self, file: str, copies: int, more_sinks: str = "") -> str:
        """Only `.errors` is written, so no time goes into formatting."""
        named = "".join(f"  n{number}:\n{textwrap.indent(self.node, '    ')}\n" for number in range(copies))
        ends = [f"n{number}.errors" for number in range(copies)] + ["hall.rejects"]
        ends += [f"{name}.errors" for name in re.findall(r"^  (\w+):", self.upstream, re.MULTILINE)]
        sinks = "".join(
            f"  s{number}: {{from: {end}, file: end-{number}.csv}}\n" for number, end in enumerate(ends)
        )
        source = f"file: {file}, fields: {{{FIELDS}}}, key: id, time: timestamp"
        return f"sources:\n  hall: {{{source}}}\nnodes:\n{self.upstream}{named}sinks:\n{sinks}{more_sinks}"


def examples(contextor: Path) -> dict[str, Example]:
    found = {}
    for page in subprocess.check_output([contextor, "plugins", "--markdown"], text=True).split("\n## ")[1:]:
        name, node = page.split("\n")[0], page.split("### Example")[1].split("```yaml\n")[1].split("```")[0]
        node, upstream = node.replace("kitchen]", "hall2]"), ""
        takes_fused = "Families: fused to" in page
        if takes_fused or "hall2" in node:
            upstream = "  hall2: {from: hall, use: pass}\n"
        if takes_fused:
            upstream += "  merged: {from: [hall, hall2], window: {size: 1m}, use: merge}\n"
        if not node.startswith("from:"):
            node += f"from: {'merged' if takes_fused else 'hall'}\n"
        found[name] = Example(node, upstream)
    return found


def nanoseconds_a_row(contextor: Path, example: Example) -> float:
    # Runs on the empty file show what it costs to start.
    cases = [example.topology(file, copies) for copies in (COPIES, 0) for file in ("hall.csv", "empty.csv")]
    full, start, reading, bare = cpu_seconds(contextor, cases)
    return (full - start - (reading - bare)) / (COPIES * ROWS * (2 if example.upstream else 1)) * 1e9


def plain_loop_nanoseconds() -> float:
    [samples] = in_turns([plain_detect(inputs.readings())], rounds=3)
    return min(sample.cpu for sample in samples) / inputs.ROWS * 1e9


def output_digest(contextor: Path, example: Example) -> str:
    (file := WORK / "case.yaml").write_text(
        example.topology("hall.csv", 1, f"  out: {{from: n0, file: {json.dumps(str(OURS))}}}\n")
    )
    run([contextor, "run", file, "--threads", "1", "--strict"])
    return digest(OURS).hex()[:16]


def report(contextor: Path) -> None:
    write_rooms()
    print(f"the plain loop beside the plugins, CPU time a row: {plain_loop_nanoseconds():.0f} ns")
    for name, example in examples(contextor).items():
        if name not in COSTLY:
            print(f"{name}, CPU time a row: {nanoseconds_a_row(contextor, example):.0f} ns", flush=True)


def report_costly(contextor: Path) -> None:
    write_rooms()
    found, plain_loop = examples(contextor), plain_loop_nanoseconds()
    for name, (first_cost, expected) in COSTLY.items():
        if output_digest(contextor, found[name]) != expected:
            raise SystemExit(f"the example of `{name}` gives another output than in release 1.0.0")
        nanoseconds = nanoseconds_a_row(contextor, found[name])
        cost = nanoseconds / plain_loop
        outcome = f"{cost:.2f} ({nanoseconds:.0f} ns), {verdict(cost, most=round(first_cost / 3, 2))}"
        print(f"{name}, CPU time a row to the plain loop's: {outcome}", flush=True)


def report_bayes(contextor: Path) -> None:
    if not ALARM_NETWORK.exists():
        print("bayes on the ALARM network was not run: its file is not there")
        return
    declared = re.findall(r"variable (\w+) \{\s*type discrete \[ \d+ \] \{(.*?)\}", ALARM_NETWORK.read_text())
    states = {name: listed.replace(",", " ").split() for name, listed in declared}
    findings = (
        "HISTORY CVP PCWP HRBP HREKG HRSAT EXPCO2 MINVOL FIO2 SAO2 PAP PRESS MINVOLSET CO BP TPR".split()
    )
    diagnoses = "HYPOVOLEMIA LVFAILURE INSUFFANESTH ANAPHYLAXIS KINKEDTUBE PULMEMBOLUS INTUBATION DISCONNECT"
    draw, rows = random.Random(1), set[str]()
    while len(rows) < 50_000:
        rows.add(",".join(draw.choice(states[finding]) for finding in findings))
    (WORK / "evidence.csv").write_text(
        "\n".join([",".join(f"e_{name}" for name in findings), *sorted(rows), ""])
    )
    evidence = {name: f"e_{name}" for name in findings}
    parameters = {"network": str(ALARM_NETWORK.resolve()), "evidence": evidence, "query": diagnoses.split()}
    bayes = {
        "sources": {"a": {"file": "evidence.csv", "fields": dict.fromkeys(evidence.values(), "text")}},
        "nodes": {"b": {"from": "a", "use": "bayes", "with": parameters}},
        "sinks": {"c": {"from": "b", "file": "posteriors.csv"}},
    }
    [seconds] = cpu_seconds(contextor, [json.dumps(bayes)])
    with open(WORK / "posteriors.csv") as posteriors:
        rate = (sum(1 for _ in posteriors) - 1) / seconds
    outcome = "met" if rate >= 20_000 else "MISSED"
    print(f"bayes, ALARM network: {rate:,.0f} different rows a second, target 20,000 {outcome}")
