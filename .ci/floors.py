"""Prints each dependency that users install, pinned to its lower bound in pyproject.toml."""

import re
import tomllib
from pathlib import Path

FOR_DEVELOPERS = {"test", "benchmarks"}

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
extras = project["optional-dependencies"]
requirements = project["dependencies"] + [
    requirement for extra in extras.keys() - FOR_DEVELOPERS for requirement in extras[extra]
]
floors = {}
for requirement in requirements:
    name = re.match(r"[\w.-]+", requirement)[0]
    floor = re.search(r">=([\d.]+)", requirement)
    # An extra may name a dependency again, without its bounds.
    if not (floor or name in floors):
        raise SystemExit(f"{requirement} needs a lower bound in pyproject.toml.")
    if floor:
        floors[name] = floor[1]
        print(f"{name}=={floor[1]}")
