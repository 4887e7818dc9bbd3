"""Fails if a dependency would compile twice, or if the library needs a client without its feature."""

import subprocess
import sys

CLIENTS = {
    "axum",
    "lapin",
    "openssl-sys",
    "rdkafka",
    "reqwest",
    "rumqttc",
    "rusqlite",
    "scylla",
    "tokio-postgres",
}


def packages(*selection: str) -> set[str]:
    """Each package that the selection builds, with its version and its features."""
    command = ["cargo", "tree", "--locked", "--prefix=none", "--format={p} [{f}]", *selection]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    return {line.removesuffix(" (*)") for line in lines if line}


def main() -> int:
    unshared = packages("--package=contextor-cli", "--edges=no-dev") - packages("--workspace")
    problems = [
        f"{it} has more features in the tests: turn them on in host/cli/Cargo.toml" for it in unshared
    ]
    of_library = {line.split()[0] for line in packages("--package=contextor", "--edges=no-dev")}
    problems += [f"the library needs {client} even without features" for client in of_library & CLIENTS]
    for problem in sorted(problems):
        print(problem, file=sys.stderr)
    return min(len(problems), 1)


if __name__ == "__main__":
    sys.exit(main())
