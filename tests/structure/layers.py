"""Fails if the modules of a crate under host/ import each other in a cycle.

In every crate the top-level modules must form layers. In the command line, every single file must.
"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Module = tuple[str, ...]

HOST = Path(__file__).resolve().parents[2] / "host"
CHECKED_BY_FILE = {"cli"}


def module_of(file: Path, source: Path) -> Module:
    parts = file.relative_to(source).with_suffix("").parts
    return parts[:-1] if parts[-1] in ("mod", "lib", "main") else parts


def paths_in(file: Path) -> Iterator[Module]:
    """Each path that starts with `crate`, `super` or `self`, outside comments and a trailing test module."""
    code = re.sub(r"//.*", "", file.read_text().split("#[cfg(test)]\nmod tests {")[0])
    for head, group in re.findall(r"\b((?:crate|super|self)(?=::)(?:::\w+)*)(?:::\{([^;]*)\};)?", code):
        for member in group.rstrip(", \n").split(","):
            yield tuple(head.split("::") + re.findall(r"\w+", member.split(" as ")[0]))


def resolve(path: Module, here: Module) -> Module:
    for step in path:
        here = {"crate": (), "self": here, "super": here[:-1]}.get(step, (*here, step))
    return here


def imports(source: Path, depth: int | None) -> dict[str, set[str]]:
    """For each module, the modules that it names. An item belongs to the module through which it is named."""
    files = {module_of(file, source): file for file in source.rglob("*.rs")}
    graph: dict[str, set[str]] = {}
    for module, file in files.items():
        for path in paths_in(file):
            target = resolve(path, module)
            while target not in files:
                target = target[:-1]
            if target[:depth] != module[:depth]:
                graph.setdefault(name(module[:depth]), set()).add(name(target[:depth]))
    return graph


def name(module: Module) -> str:
    return "::".join(("crate", *module))


def main() -> int:
    failures = 0
    for source in sorted(manifest.parent / "src" for manifest in HOST.glob("*/Cargo.toml")):
        crate = source.parent.name
        try:
            TopologicalSorter(imports(source, None if crate in CHECKED_BY_FILE else 1)).prepare()
        except CycleError as error:
            print(f"host/{crate}: {' imports '.join(reversed(error.args[1]))}", file=sys.stderr)
            failures += 1
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
