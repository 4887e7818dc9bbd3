"""Fetches Java libraries from Maven Central into the cache."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from failure import run_quietly

PROJECT = """\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>contextor</groupId><artifactId>libraries</artifactId><version>1</version>
  <dependencies>{}</dependencies>
</project>
"""
DEPENDENCY = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"


def fetch(title: str, home: Path, *artifacts: str) -> None:
    with fetching(title, home, *artifacts):
        pass


@contextmanager
def fetching(title: str, home: Path, *artifacts: str) -> Iterator[Path]:
    """Yields a folder with each GROUP:NAME:VERSION in `libs`. It becomes `home` if the block succeeds."""
    print(f"fetching {title}", file=sys.stderr)
    partial = home.with_name(f"{home.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    dependencies = "".join(DEPENDENCY.format(*artifact.split(":")) for artifact in artifacts)
    (partial / "pom.xml").write_text(PROJECT.format(dependencies))
    run_quietly(
        *("mvn", "--batch-mode", "--quiet", "--strict-checksums", "-DoutputDirectory=libs"),
        "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies",
        folder=partial,
    )
    yield partial
    partial.rename(home)
