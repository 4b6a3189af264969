"""Run the benchmarks, print each figure beside its target, and exit non-zero on a miss."""

from __future__ import annotations

import argparse
import pkgutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

from labctl.state import LAB_SOURCE

CROWD = 106


def main() -> int:
    modules = {found.name: import_module(f"speed.{found.name}") for found in _neighbours()}
    benchmarks = {name: module for name, module in modules.items() if hasattr(module, "measure")}
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(benchmarks)}")
    parser.add_argument("--here", action="store_true", help="use the lab that this already runs in")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(benchmarks):
        parser.error(f"there is no benchmark {', '.join(sorted(unknown))}. Choose from {', '.join(benchmarks)}.")

    names = arguments.names or list(benchmarks)
    in_crowd = [name for name in names if benchmarks[name].NEEDS_CROWD and not arguments.here]
    missed = [_misses(benchmarks[name]) for name in names if name not in in_crowd]
    if in_crowd:
        missed.append(_misses_in_crowd(in_crowd))
    return int(any(missed))


def _neighbours() -> list[pkgutil.ModuleInfo]:
    return [found for found in pkgutil.iter_modules([str(Path(__file__).parent)]) if found.name != "__main__"]


def _misses(benchmark: ModuleType) -> bool:
    missed = False
    for figure in benchmark.measure():
        print(figure, flush=True)
        missed |= figure.missed
    return missed


def _misses_in_crowd(names: list[str]) -> bool:
    lab = LAB_SOURCE / "lab"
    if subprocess.call([lab, "up", "--crowd", str(CROWD)]):
        return True
    try:
        return bool(subprocess.call([lab, "run", sys.executable, "-B", "-m", "speed", "--here", *names]))
    finally:
        subprocess.call([lab, "down"])


if __name__ == "__main__":
    sys.exit(main())
