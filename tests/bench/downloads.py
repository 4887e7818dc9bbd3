"""Installs a peer into the services' cache when a part first needs it. Each function returns its folder."""

import hashlib
import shutil
import sys
from pathlib import Path

from measure import HERE

sys.path.append(str(HERE.parent / "services"))
import maven  # noqa: E402
import packages  # noqa: E402
import services  # noqa: E402
import storm_cluster  # noqa: E402
from failure import run_quietly  # noqa: E402

FLINK_VERSION = "2.3.1"
CONNECTOR_VERSION = "2.3.0"
FLINK_ARTIFACTS = [
    f"org.apache.flink:flink-clients:{FLINK_VERSION}",
    f"org.apache.flink:flink-connector-base:{CONNECTOR_VERSION}",
    f"org.apache.flink:flink-connector-files:{CONNECTOR_VERSION}",
]


def flink() -> Path:
    home = packages.CACHE / f"flink-{FLINK_VERSION}"
    with packages.one_installer_at_a_time():
        packages.install(packages.missing(storm_cluster.PACKAGE_BY_PROGRAM))
        if not home.exists():
            maven.fetch(f"Apache Flink {FLINK_VERSION}", home, *FLINK_ARTIFACTS)
    return home


def storm() -> Path:
    services.install(["storm"])
    return storm_cluster.HOME


def node_red() -> Path:
    if not shutil.which("npm"):
        raise SystemExit("Node-RED needs Node.js 20.19 or later, with npm")
    source = HERE / "node-red"
    digest = hashlib.sha256((source / "package-lock.json").read_bytes()).hexdigest()
    home = packages.CACHE / f"node-red-{digest[:12]}"
    with packages.one_installer_at_a_time():
        if not home.exists():
            print("fetching Node-RED", file=sys.stderr)
            partial = home.with_name(f"{home.name}.partial")
            shutil.copytree(source, partial, dirs_exist_ok=True)
            run_quietly("npm", "ci", "--ignore-scripts", folder=partial)
            partial.rename(home)
    return home


def python_environment(peer: str) -> Path:
    requirements = HERE / f"python/{peer}-requirements.txt"
    home = packages.CACHE / f"{peer}-{hashlib.sha256(requirements.read_bytes()).hexdigest()[:12]}"
    installed = home / "installed"
    with packages.one_installer_at_a_time():
        if not installed.exists():
            print(f"fetching {peer}", file=sys.stderr)
            run_quietly(sys.executable, "-m", "venv", "--clear", home)
            run_quietly(home / "bin/pip", "install", "--only-binary=:all:", "--requirement", requirements)
            installed.touch()
    return home
