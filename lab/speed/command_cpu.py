"""Compare the CPU time of a gpufleet command with the last release's, on the same input."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from labctl.state import REPOSITORY
from speed.figure import Figure
from speed.release import released_tree

_RUNS = 5


def against_release(commands: Mapping[str, Sequence[str]], exit_code: int, expected: str) -> Iterator[Figure]:
    """Every run must end with `exit_code` and print `expected`: a run that fails early would look fast."""
    with released_tree() as release:
        for name, arguments in commands.items():
            trees = (REPOSITORY, release)
            runs = [[_cpu_seconds(tree, arguments, exit_code, expected) for tree in trees] for _ in range(_RUNS)]
            ours, released = map(min, zip(*runs))
            detail = f"{ours:.2f} s of CPU against {released:.2f} s, best of {_RUNS}"
            yield Figure(f"{name}, over 0.1.0", ours / released, "x", detail, at_most=1.1)


def _cpu_seconds(tree: Path, arguments: Sequence[str], exit_code: int, expected: str) -> float:
    argv = [str(Path(sys.executable).with_name("gpufleet")), *arguments]
    environment = os.environ | {"PYTHONPATH": str(tree / "src")}
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, cwd=tree, env=environment) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) != exit_code or expected not in output:
        raise SystemExit(f"gpufleet {arguments[0]} in {tree} gave a wrong result:\n{output[:3000]}")
    return usage.ru_utime + usage.ru_stime
