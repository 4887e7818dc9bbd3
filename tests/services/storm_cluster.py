"""Apache Storm's libraries, from Maven Central. A test runs its cluster, inside one JVM.

As a script: storm_cluster.py PROGRAM.java [ARGUMENT...] compiles that into the working folder and runs it.
"""

import os
import sys
from pathlib import Path

import maven
import packages
from failure import Failure, run_quietly

VERSION = "2.8.0"
HOME = packages.CACHE / f"storm-{VERSION}"
PACKAGE_BY_PROGRAM = {"javac": "default-jdk-headless", "mvn": "maven"}
ARTIFACTS = [f"org.apache.storm:storm-{part}:{VERSION}" for part in ("server", "client")]


def is_installed() -> bool:
    return not packages.missing(PACKAGE_BY_PROGRAM) and HOME.exists()


def install() -> None:
    packages.install(packages.missing(PACKAGE_BY_PROGRAM))
    if not HOME.exists():
        maven.fetch(f"Apache Storm {VERSION}", HOME, *ARTIFACTS)


def run(program: Path, arguments: list[str]) -> None:
    if not is_installed():
        script = Path(__file__).with_name("services.py")
        raise Failure(f"storm is not installed: run `python3 {script} install storm`")
    class_path = f"classes:{HOME}/libs/*"
    run_quietly(
        "javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", class_path, "-d", "classes", program
    )
    options = ["-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]
    options += [f"-Djava.io.tmpdir={Path.cwd()}", "-Djava.net.preferIPv4Stack=true", "-Dlog4j2.level=INFO"]
    os.execvp("java", ["java", *options, "-cp", class_path, program.stem, *arguments])


if __name__ == "__main__":
    try:
        run(Path(sys.argv[1]), sys.argv[2:])
    except (Failure, OSError) as error:
        sys.exit(str(error))
