"""The simulated road."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

# TraCI inside this process. With the module `traci`, SUMO would listen on every interface.
import libsumo as traci  # type: ignore[import-not-found]

ROAD = Path(__file__).resolve().parent.parent / "road"
SHOULDER = ["approach_0", "site_0", "exit_0"]
ACCIDENT_LANE = "site_3"
# SUMO's vehicle classes. The two spare ones are for cars that are on a lane when it closes.
CAR, LEAVING_SHOULDER, LEAVING_ACCIDENT = "passenger", "custom1", "custom2"
# SUMO fetches the schemas that it does not find on disk.
NO_SCHEMAS = ["--xml-validation=never", "--xml-validation.net=never"]


@dataclass(frozen=True)
class Traffic:
    """One tick of the whole road. `cars` includes those that wait to get onto it."""

    cars: int
    metres_driven: float
    cars_passing_on_shoulder: int


class Highway:
    def step(self) -> Traffic:
        traci.simulationStep()
        speeds = [traci.vehicle.getSpeed(car) for car in traci.vehicle.getIDList()]
        return Traffic(
            cars=len(speeds) + len(traci.simulation.getPendingVehicles()),
            metres_driven=sum(speeds),
            cars_passing_on_shoulder=traci.lane.getLastStepVehicleNumber("site_0"),
        )

    def occupancies(self) -> dict[str, float]:
        """For each loop, the percentage of the last tick during which a car was above it."""
        loops = traci.inductionloop
        # SUMO counts two cars at once when one changes lanes above the loop.
        return {loop: min(loops.getLastStepOccupancy(loop), 100.0) for loop in loops.getIDList()}

    def have_accident(self) -> None:
        close_lane(ACCIDENT_LANE, LEAVING_ACCIDENT)

    def set_shoulder(self, is_open: bool) -> None:
        for lane in SHOULDER:
            if is_open:
                traci.lane.setAllowed(lane, [CAR, LEAVING_SHOULDER, LEAVING_ACCIDENT])
            else:
                close_lane(lane, LEAVING_SHOULDER)


def close_lane(lane: str, exempt_class: str) -> None:
    """The cars that are on it may drive on. SUMO would leave some of them stranded."""
    for car in traci.lane.getLastStepVehicleIDs(lane):
        traci.vehicle.setVehicleClass(car, exempt_class)
    traci.lane.setAllowed(lane, [exempt_class])


def build_network(folder: Path) -> Path:
    network = folder / "network.xml"
    sources = [f"--{kind}-files={ROAD}/{kind}s.xml" for kind in ("node", "edge", "connection")]
    # Without lanes inside the junctions, the lanes that are closed here are all that there is to close.
    command = ["netconvert", *sources, *NO_SCHEMAS, "--no-internal-links", f"--output-file={network}"]
    environment = {"SUMO_HOME": "/usr/share/sumo", **os.environ}
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=environment)
    return network


@contextmanager
def simulated(network: Path, seed: int) -> Iterator[Highway]:
    traci.start(
        [
            "sumo",
            f"--net-file={network}",
            f"--route-files={ROAD / 'routes.xml'}",
            f"--additional-files={ROAD / 'detectors.xml'}",
            *NO_SCHEMAS,
            "--xml-validation.routes=never",
            f"--seed={seed}",
            # Otherwise a car that is stuck for long jumps the queue.
            "--time-to-teleport=-1",
            # It warns of every car that brakes hard for a lane that has just closed.
            "--no-warnings",
            "--no-step-log",
        ]
    )
    try:
        highway = Highway()
        highway.set_shoulder(is_open=False)
        yield highway
    finally:
        traci.close()
