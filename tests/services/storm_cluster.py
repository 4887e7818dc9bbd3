"""Apache Storm's libraries, from Maven Central. A test runs its cluster, inside one JVM.

As a script: storm_cluster.py PROGRAM.java [ARGUMENT...] compiles that into the working folder and runs it.
"""

import os
import shutil
import sys
from pathlib import Path

import packages
from failure import Failure, run_quietly

VERSION = "2.8.0"
HOME = packages.CACHE / f"storm-{VERSION}"
PACKAGE_BY_PROGRAM = {"javac": "default-jdk-headless", "mvn": "maven"}

POM = f"""\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>contextor</groupId><artifactId>storm</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.storm</groupId><artifactId>storm-server</artifactId><version>{VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.storm</groupId><artifactId>storm-client</artifactId><version>{VERSION}</version>
    </dependency>
  </dependencies>
</project>
"""


def is_installed() -> bool:
    return not packages.missing(PACKAGE_BY_PROGRAM) and HOME.exists()


def install() -> None:
    packages.install(packages.missing(PACKAGE_BY_PROGRAM))
    if HOME.exists():
        return
    print(f"fetching Apache Storm {VERSION}", file=sys.stderr)
    partial = packages.CACHE / "storm.partial"
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    (partial / "pom.xml").write_text(POM)
    run_quietly(
        *("mvn", "--batch-mode", "--quiet", "--strict-checksums", "-DoutputDirectory=libs"),
        "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies",
        folder=partial,
    )
    partial.rename(HOME)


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
