"""Writes the benchmark's input: make_readings.py ROWS SENSORS > readings.csv

Readings lie 1 ms apart, each from a sensor picked at random. They are normal around 50 with sigma 1, and now
and then a sensor is off by 3 for 20 readings. The expected counts in verify.py hold for these very draws.
"""

import random
import sys
from typing import TextIO

FIRST_MILLISECOND = 1_700_000_000_000
DRIFT_CHANCE = 0.001
DRIFT_READINGS = 20


def write_readings(out: TextIO, rows: int, sensors: int) -> None:
    draw = random.Random(1)
    drifting: dict[int, tuple[int, float]] = {}
    out.write("id,value,timestamp\n")
    for millisecond in range(FIRST_MILLISECOND, FIRST_MILLISECOND + rows):
        sensor = int(draw.random() * sensors)
        remaining, shift = drifting.pop(sensor, (0, 0.0))
        if remaining > 1:
            drifting[sensor] = (remaining - 1, shift)
        elif remaining == 0 and draw.random() < DRIFT_CHANCE:
            drifting[sensor] = (DRIFT_READINGS, draw.choice((-3.0, 3.0)))
        level = 50.0 + (drifting[sensor][1] if sensor in drifting else 0.0)
        out.write(f"sensor-{sensor},{draw.gauss(level, 1.0):.3f},{millisecond}\n")


if __name__ == "__main__":
    write_readings(sys.stdout, int(sys.argv[1]), int(sys.argv[2]))
