"""Installs Debian's packages without starting their daemons."""

import fcntl
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from failure import Failure, run_quietly

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "contextor-services"
START_POLICY = Path("/usr/sbin/policy-rc.d")
CLUSTER_POLICY = Path("/etc/postgresql-common/createcluster.d/contextor.conf")
DAEMONS = {"mosquitto", "rabbitmq-server", "epmd", "postgresql", "pgbouncer", "influxdb"}


def find_program(name: str) -> str | None:
    # Debian leaves /usr/sbin off a normal user's PATH.
    return shutil.which(name) or shutil.which(name, path="/usr/sbin")


def missing(package_by_program: Mapping[str, str]) -> list[str]:
    return sorted({package for program, package in package_by_program.items() if not find_program(program)})


@contextmanager
def one_installer_at_a_time() -> Iterator[None]:
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def install(packages: list[str]) -> None:
    if not packages:
        return
    if not find_program("apt-get") or (os.geteuid() != 0 and not find_program("sudo")):
        raise Failure(f"install these packages of Debian's, or their equivalents: {' '.join(packages)}")
    print(f"installing {', '.join(packages)}", file=sys.stderr)
    apt_get = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-y", "-o", "DPkg::Lock::Timeout=600"]
    apt_install = [*apt_get, "install", "--no-install-recommends", *packages]
    with no_daemon_started(), no_daemon_enabled(), no_cluster_made(packages):
        try:
            as_root(*apt_install)
        except Failure:
            # The package lists may be absent or stale.
            as_root(*apt_get, "update")
            as_root(*apt_install)


def as_root(*command: str | Path) -> None:
    run_quietly(*([] if os.geteuid() == 0 else ["sudo"]), *command)


@contextmanager
def policy(path: Path, text: str, mode: str) -> Iterator[None]:
    # A policy that is already there is the administrator's.
    if path.exists():
        yield
        return
    draft = CACHE / path.name
    draft.write_text(text)
    as_root("install", "-D", "-m", mode, draft, path)
    try:
        yield
    finally:
        as_root("rm", path)


def no_daemon_started() -> AbstractContextManager[None]:
    return policy(START_POLICY, "#!/bin/sh\nexit 101\n", "755")


def no_cluster_made(packages: list[str]) -> AbstractContextManager[None]:
    if "postgresql" not in packages:
        return nullcontext()
    return policy(CLUSTER_POLICY, "create_main_cluster = false\n", "644")


@contextmanager
def no_daemon_enabled() -> Iterator[None]:
    """Otherwise RabbitMQ would listen on every interface after the next boot."""

    def enabled() -> set[Path]:
        return {link for link in Path("/etc/systemd/system").glob("*.wants/*") if link.stem in DAEMONS}

    before = enabled()
    try:
        yield
    finally:
        for link in enabled() - before:
            as_root("rm", link)
