"""Contextor from start to exit, against the job time of Flink and of Storm in a JVM that is already warm."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import downloads
import inputs
from measure import HERE, WORK, Command, Sample, median_wall, report_ratio, run
from workloads import THEIRS, plain_detect, plain_windows, run_verified, verify, workload

TURNS = 3
# For `detect`, against a job with keyBy.
TIMES_FLINK = 5
# FlinkJobs.java describes them. The fastest layout of a style counts.
LAYOUTS_BY_STYLE = {"with keyBy": ["keyby-1", "keyby-2"], "without a shuffle": ["chained"]}
# The throughput collector, on a heap that never has to grow.
JVM_OPTIONS = ["-XX:+UseParallelGC", "-Xms2g", "-Xmx2g", "-XX:+AlwaysPreTouch", "-XX:-UsePerfData"]

Job = Callable[[Sequence[str | Path]], Sample]


@contextmanager
def jvm(engine: str, home: Path) -> Iterator[Job]:
    """Compiles and starts the engine's program. What it yields runs one job."""
    sources = [*(HERE / "java").glob("*.java"), *(HERE / "java" / engine.lower()).glob("*.java")]
    log = WORK / f"{engine.lower()}.log"
    with tempfile.TemporaryDirectory(prefix="contextor-jvm-") as folder, open(log, "w") as said:
        class_path = ["-cp", f"{folder}:{home}/libs/*"]
        run(["javac", "-proc:none", *class_path, "-d", folder, *sources])
        properties = [f"-Djava.io.tmpdir={folder}", "-Djava.net.preferIPv4Stack=true"]
        command = ["java", *JVM_OPTIONS, *properties, *class_path, f"{engine}Jobs"]
        pipe = subprocess.PIPE
        with subprocess.Popen(
            command, cwd=folder, stdin=pipe, stdout=pipe, stderr=said, text=True
        ) as process:

            def job(request: Sequence[str | Path]) -> Sample:
                assert process.stdin and process.stdout
                print(*request, sep="\t", file=process.stdin, flush=True)
                if not (seconds := process.stdout.readline()):
                    raise SystemExit(f"{engine} failed; see {log}")
                return Sample(float(seconds), 0, 0)

            try:
                yield job
            finally:
                process.kill()


def take_turns(
    ours: Command, job: Job, requests: Sequence[Sequence[str | Path]], check: str, their_check: str
) -> tuple[list[Sample], list[Sample]]:
    """Our samples, and those of the fastest request. A first turn warms both sides."""
    our_samples: list[Sample] = []
    their_samples: list[list[Sample]] = [[] for _ in requests]
    for _ in range(TURNS + 1):
        for request, samples in zip(requests, their_samples, strict=True):
            samples.append(job([*request, THEIRS]))
            verify(their_check, THEIRS)
        # Our runs are so short that one alone is noisy.
        short_runs = [run_verified(ours, check) for _ in range(3)]
        our_samples.append(sorted(short_runs, key=lambda sample: sample.wall)[1])
    return our_samples[1:], min((samples[1:] for samples in their_samples), key=median_wall)


def against_flink(
    what: str, ours: Command, flink_job: str, readings: Path, styles: dict[str, list[str]] = LAYOUTS_BY_STYLE
) -> None:
    checks = ("detect", "detect-by-key") if flink_job == "detect" else ("windows", "windows")
    home = downloads.flink()
    for style, layouts in styles.items():
        # A JVM for each, so that the JIT sees only the one path.
        with jvm("Flink", home) as job:
            requests: list[Command] = [[flink_job, layout, readings] for layout in layouts]
            our_samples, theirs = take_turns(ours, job, requests, *checks)
        target = TIMES_FLINK if (flink_job, style) == ("detect", "with keyBy") else 0
        report_ratio(f"{what}, times as fast as Flink {style}", theirs, our_samples, least=target)


def flink_csv(contextor: Path) -> None:
    readings = inputs.readings()
    run(plain_detect(readings))
    against_flink("detect from CSV", workload(contextor, "detect", readings), "detect", readings)


def flink_json(contextor: Path) -> None:
    run(plain_detect(inputs.readings()))
    readings = inputs.json_lines(inputs.readings())
    against_flink("detect from JSON Lines", workload(contextor, "detect", readings), "detect", readings)


def flink_panes(contextor: Path) -> None:
    readings = inputs.readings()
    run(plain_windows(readings))
    against_flink(
        "windows against hand-written panes", workload(contextor, "windows", readings), "panes", readings
    )


def flink_sliding(contextor: Path) -> None:
    """All the rows would take minutes. The windows set the pace, so only the layout with two tasks runs."""
    readings = inputs.readings(inputs.ROWS // 10)
    run(plain_windows(readings))
    ours, styles = workload(contextor, "windows", readings), {"with its sliding windows": ["keyby-2"]}
    against_flink("windows on a tenth of the rows", ours, "sliding", readings, styles)


def storm(contextor: Path) -> None:
    readings = inputs.readings()
    run(plain_detect(readings))
    with jvm("Storm", downloads.storm()) as job:
        command = workload(contextor, "detect", readings)
        ours, theirs = take_turns(command, job, [[readings]], "detect", "detect-by-key")
    report_ratio("detect from CSV, times as fast as Storm", theirs, ours)
