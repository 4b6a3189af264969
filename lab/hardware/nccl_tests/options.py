"""The flags of nccl-tests, and this task's place in the job."""

from __future__ import annotations

import getopt
import os
import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass

from simulator.throughput import RAILS

MEMORY_LIMIT = 4 * 2**20

_FLAGS = {
    "t": "nthreads",
    "g": "ngpus",
    "b": "minbytes",
    "e": "maxbytes",
    "i": "stepbytes",
    "f": "stepfactor",
    "n": "iters",
    "m": "agg_iters",
    "w": "warmup_iters",
    "N": "run_cycles",
    "p": "parallel_init",
    "c": "check",
    "o": "op",
    "d": "datatype",
    "r": "root",
    "z": "blocking",
    "T": "timeout",
    "G": "cudagraph",
    "a": "average",
}
_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30}
_FIRST_CONTROL_PORT = 0x7400  # beyond the shaped ports, and below those that the kernel hands out


@dataclass(frozen=True)
class Options:
    threads: int
    gpus: int
    min_bytes: int
    max_bytes: int
    step_bytes: int
    step_factor: int
    iterations: int
    warm_ups: int
    check: int
    datatype: str

    @classmethod
    def parse(cls, argv: Sequence[str]) -> Options:
        """Raises GetoptError for an unknown flag, and ValueError for a bad value."""
        pairs, _ = getopt.getopt(list(argv), ":".join(_FLAGS) + ":", [f"{name}=" for name in _FLAGS.values()])
        given = {_FLAGS.get(flag.lstrip("-"), flag.lstrip("-")): value for flag, value in pairs}
        return cls(
            threads=int(given.get("nthreads", 1)),
            gpus=int(given.get("ngpus", 1)),
            min_bytes=_size(given.get("minbytes", "32M")),
            max_bytes=_size(given.get("maxbytes", "32M")),
            step_bytes=_size(given.get("stepbytes", "1M")),
            step_factor=int(given.get("stepfactor", 1)),
            iterations=max(1, int(given.get("iters", 20))),
            warm_ups=int(given.get("warmup_iters", 1)),
            check=int(given.get("check", 1)),
            datatype=given.get("datatype", "float"),
        )

    def sizes(self) -> list[int]:
        last = min(self.max_bytes, MEMORY_LIMIT)
        sizes, size = [], min(self.min_bytes, last)
        while size <= last:
            sizes.append(size)
            size = size * self.step_factor if self.step_factor > 1 else size + self.step_bytes
        return sizes


def usage(program: str) -> str:
    return "\n\t".join([f"USAGE: {program} ", *(f"[-{letter},--{name} <value>] " for letter, name in _FLAGS.items())])


@dataclass(frozen=True)
class Task:
    number: int
    count: int
    number_on_host: int
    meeting_point: tuple[str, int]
    rails: tuple[int, ...]

    @classmethod
    def from_environment(cls) -> Task:
        env = os.environ
        if "OMPI_COMM_WORLD_RANK" in env:
            names = ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK")
            hosts, step = env.get("SLURM_JOB_NODELIST", ""), 0
        else:
            names = ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID")
            hosts, step = env.get("SLURM_STEP_NODELIST", ""), int(env.get("SLURM_STEP_ID", 0))
        job = int(env.get("SLURM_JOB_ID", os.getppid()))
        return cls(
            number=int(env.get(names[0], 0)),
            count=int(env.get(names[1], 1)),
            number_on_host=int(env.get(names[2], 0)),
            meeting_point=(_first_host(hosts), _FIRST_CONTROL_PORT + (job * 8 + step) % 2048),
            rails=_rails(env.get("NCCL_IB_HCA", "")),
        )


def _size(text: str) -> int:
    match = re.fullmatch(r"([0-9]+)([KMG]?)B?", text.upper())
    if not match or not int(match[1]):
        raise ValueError(f"invalid size specified: {text}")
    return int(match[1]) * _UNITS[match[2]]


def _first_host(hosts: str) -> str:
    match = re.match(r"([^,\[]+)(?:\[([0-9]+))?", hosts)
    return match[1] + (match[2] or "") if match else socket.gethostname()


def _rails(choice: str) -> tuple[int, ...]:
    """NCCL_IB_HCA lists prefixes of names; a leading ^ excludes them, and a leading = asks for whole names."""
    names = [name.partition(":")[0] for name in choice.lstrip("^=").split(",")]
    listed = [any(rail == name if "=" in choice else rail.startswith(name) for name in names) for rail in RAILS]
    return tuple(number for number, is_listed in enumerate(listed) if is_listed != choice.startswith("^"))
