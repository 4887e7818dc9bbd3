"""The simulator that drives `topologies/traffic`, and the Kafka client of its driver."""

import subprocess

import packages

# Debian's modules are not on the path of any other Python.
DEBIAN_PYTHON = "/usr/bin/python3"


def is_installed() -> bool:
    if packages.missing({"sumo": "sumo", DEBIAN_PYTHON: "python3"}):
        return False
    return (
        subprocess.run([DEBIAN_PYTHON, "-c", "import confluent_kafka"], capture_output=True).returncode == 0
    )


def install() -> None:
    packages.install(["sumo", "python3-confluent-kafka"])
