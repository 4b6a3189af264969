"""Measure the CPU time of `gpufleet import` for 5,000 nodes. The release has no such command to compare with."""

from __future__ import annotations

import random
import resource
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from speed.figure import Figure, seconds_of

NEEDS_CROWD = False

NODES = 5000

_START = "ClusterName=big\nSlurmctldHost=head\nSelectType=select/cons_tres\nGresTypes=gpu\n"
_LAYOUT = "CPUs=128 Boards=1 SocketsPerBoard=2 CoresPerSocket=32 ThreadsPerCore=2"


def measure() -> Iterator[Figure]:
    memory = random.Random(1)
    cases: dict[str, Callable[[int], str]] = {
        "of two kinds": lambda number: f"RealMemory=515000{' Gres=gpu:h100:8' * (number % 2)}",
        "each with its own address, memory and features": lambda number: (
            f"NodeAddr=10.0.{number // 250}.{number % 250 + 1} RealMemory={memory.randrange(500_000, 520_000)} "
            f"Gres=gpu:h100:8 Features=rack{number // 20},slot{number % 20}"
        ),
    }
    for name, rest_of_line in cases.items():
        seconds = min(_cpu_seconds(_slurm_conf(rest_of_line)) for _ in range(2))
        yield Figure(f"gpufleet import, {NODES:,} nodes {name}", seconds, "s of CPU", at_most=5)


def _slurm_conf(rest_of_line: Callable[[int], str]) -> str:
    nodes = (f"NodeName=n{number:04} {_LAYOUT} {rest_of_line(number)}\n" for number in range(NODES))
    partitions = (
        f"PartitionName=p{first} Nodes=n[{first:04}-{first + 999:04}]\n" for first in range(0, NODES - 500, 500)
    )
    return "".join([_START, *nodes, "PartitionName=all Nodes=ALL Default=YES\n", *partitions])


def _cpu_seconds(slurm_conf: str) -> float:
    def so_far() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "slurm.conf").write_text(slurm_conf)
        before = so_far()
        seconds_of(
            [str(Path(sys.executable).with_name("gpufleet")), "import", "slurm.conf", "--into", "out"], cwd=folder
        )
        return so_far() - before
