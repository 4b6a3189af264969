"""Count what a job uses on one node. No name, command or environment leaves the node."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from operator import add
from typing import Any, NamedTuple


@dataclass(frozen=True)
class GpuUsage:
    samples: int = 0  # in which the job had a process on this GPU
    busy: int = 0  # of those, in which the GPU computed
    crowded: int = 0  # of those, in which the job had several processes on it
    most_processes: int = 0
    most_memory_mib: int = 0

    def plus(self, other: GpuUsage) -> GpuUsage:
        return GpuUsage(**_added(self, other))


@dataclass(frozen=True)
class Usage:
    """One sample, or the sum of many. So a job that runs for weeks needs no more space than a short one."""

    samples: int = 0
    working: int = 0  # samples in which the job had a process on the node
    gpus_seen: int = 0  # samples in which nvidia-smi said who uses the GPUs
    mixed_environments: int = 0  # samples in which a process had both conda and a virtualenv active
    most_gpu_processes: int = 0
    most_memory_mb: int = 0
    gpus: Mapping[str, GpuUsage] = field(default_factory=dict)  # the used ones, by their index on the node

    def plus(self, other: Usage) -> Usage:
        gpus = {gpu: self.gpus[gpu].plus(usage) if gpu in self.gpus else usage for gpu, usage in other.gpus.items()}
        return Usage(**_added(self, other), gpus={**self.gpus, **gpus})


class Sample(NamedTuple):
    job: int
    usage: Usage
    cgroup: str = ""  # differs between runs with the same job id

    @classmethod
    def from_json(cls, job: str, entry: Mapping[str, Any]) -> Sample:
        """Agents send true and false for 1 and 0. An agent that is not upgraded yet sends no cgroup."""
        gpus = {gpu: GpuUsage(**_counts(GpuUsage, usage)) for gpu, usage in entry["gpus"].items()}
        return cls(int(job), Usage(**_counts(Usage, entry), gpus=gpus), str(entry.get("cgroup", "")))


def _counts(kind: type, entry: Mapping[str, Any]) -> dict[str, int]:
    return {name: int(entry[name]) for name, _ in _counters(kind)}


def _added(one: Usage | GpuUsage, other: Usage | GpuUsage) -> dict[str, int]:
    kind: type = type(one)
    return {name: combine(getattr(one, name), getattr(other, name)) for name, combine in _counters(kind)}


@cache
def _counters(kind: type) -> list[tuple[str, Callable[[int, int], int]]]:
    """A field whose name starts with `most_` keeps the larger value. The others are summed."""
    return [(each.name, max if each.name.startswith("most_") else add) for each in fields(kind) if each.name != "gpus"]
