"""Compares count windows as controllers of a simulated highway's shoulder lane."""

import argparse
import json
import tempfile
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path

import controller
import highway
import table
from broker import scratch_broker
from closed_loop import ACCIDENT_TICK, Run, drive
from measures import measure
from window import Window, window

WINDOWS = [Window(50, 50), Window(300, 300), Window(500, 500), Window(500, 250)]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the path of contextor")
    parser.add_argument("--brokers", help="Kafka's address; by default a scratch broker is started")
    parser.add_argument("--windows", type=window, nargs="+", default=WINDOWS, metavar="COUNT[/SLIDE]")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(1, 11), metavar="SEED")
    parser.add_argument("--ticks", type=int, default=5000)
    parser.add_argument("--json", action="store_true", help="print each run with its verdicts, and no table")
    given = parser.parse_args()
    if not given.binary.is_file():
        parser.error(f"{given.binary} is missing; `make build` makes it")
    if given.ticks <= ACCIDENT_TICK:
        parser.error(f"--ticks must be past the accident, at {ACCIDENT_TICK}")
    return given


def as_json(name: str, seed: int, run: Run) -> str:
    verdicts = [asdict(verdict) for verdict in run.verdicts]
    return json.dumps({"window": name, "seed": seed, **asdict(measure(run)), "verdicts": verdicts})


def compare(given: argparse.Namespace, brokers: str, network: Path) -> None:
    def run_once(chosen: Window | None, seed: int) -> Run:
        control = controller.running(given.binary.resolve(), brokers, chosen) if chosen else nullcontext()
        with control as topology, highway.simulated(network, seed) as road:
            return drive(road, topology, given.ticks)

    if not given.json:
        print(table.HEAD, flush=True)
    for chosen in [None, *given.windows]:
        name = str(chosen or "never open")
        if given.json:
            for seed in given.seeds:
                print(as_json(name, seed, run_once(chosen, seed)), flush=True)
        else:
            print(table.row(name, [measure(run_once(chosen, seed)) for seed in given.seeds]), flush=True)


def main() -> None:
    given = parse_arguments()
    broker = nullcontext(given.brokers) if given.brokers else scratch_broker()
    with broker as brokers, tempfile.TemporaryDirectory(prefix="contextor-traffic-") as folder:
        compare(given, brokers, highway.build_network(Path(folder)))


if __name__ == "__main__":
    main()
