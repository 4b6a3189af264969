"""Work out the CPUs, memory and GPUs that a NodeName line gives to jobs, in the way that Slurm does."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from gpufleet.errors import UserError
from gpufleet.slurm.conf.meaning import layout_of
from gpufleet.slurm.conf.values import whole_number

_LAYOUT_KEYS = ("Boards", "Sockets", "SocketsPerBoard", "CoresPerSocket", "ThreadsPerCore", "CPUs")
_GPU = re.compile(r"gpu(?::(?![0-9]+$)([^:]+))?(?::([0-9]+))?", re.IGNORECASE)
_SOCKETS = re.compile(r"\([^)]*\)")  # as in gpu:8(S:0-1), where Slurm ignores them
_CPU_RANGE = re.compile(r"([0-9]{1,5})(?:-([0-9]{1,5}))?")


@dataclass(frozen=True)
class Resources:
    threads: int
    cpus: int  # as Slurm counts them: the threads, or only the cores
    memory_mb: int
    gpus: tuple[tuple[str, int], ...]
    job_cpus: int  # without those that are kept for the system
    job_memory_mb: int
    cpus_per_core: int

    @property
    def gpu_count(self) -> int:
        return sum(count for _, count in self.gpus)

    @property
    def cpus_per_gpu(self) -> int:
        """Whole cores, since Slurm never splits one between jobs."""
        return self.job_cpus // self.cpus_per_core // self.gpu_count * self.cpus_per_core

    @property
    def memory_per_cpu(self) -> int:
        return self.job_memory_mb // self.job_cpus


def resources_of(line: Mapping[str, str]) -> Resources:
    """`line` has its keys in lower case. Refuses the values that Slurm would silently replace by its own."""
    stated, layout = {key: _number(line, key, 0) for key in _LAYOUT_KEYS}, layout_of(line)
    cores = layout["sockets"] * layout["corespersocket"]
    threads, cpus = cores * layout["threadspercore"], stated["CPUs"] or layout["cpus"]
    if cpus != layout["cpus"]:
        raise UserError(
            f"Slurm would ignore CPUs={cpus}. Make it {cores} (the cores) or {threads} (the threads), "
            "or keep cores from jobs with CoreSpecCount."
        )
    cpus_per_core = max(cpus // cores, 1)
    kept_cores = len({cpu // cpus_per_core for cpu in _kept_cpus(line)}) or _number(line, "CoreSpecCount", 0, least=0)
    if kept_cores * cpus_per_core >= cpus:
        raise UserError(f"keeping {kept_cores} cores for the system leaves no core for jobs. Keep fewer.")
    memory_mb, kept_mb = _number(line, "RealMemory", 1), _number(line, "MemSpecLimit", 0, least=0)
    if kept_mb >= memory_mb:
        raise UserError(f"MemSpecLimit={kept_mb} leaves no memory for jobs. Make it less than {memory_mb}.")
    gpus = gpus_in(line.get("gres", ""))
    job_cpus = cpus - kept_cores * cpus_per_core
    return Resources(threads, cpus, memory_mb, gpus, job_cpus, memory_mb - kept_mb, cpus_per_core)


def gpus_in(gres: str) -> tuple[tuple[str, int], ...]:
    """Type and count; the type may be empty."""
    found = filter(None, map(_GPU.fullmatch, _SOCKETS.sub("", gres).split(",")))
    return tuple((gpu[1] or "", count) for gpu in found if (count := int(gpu[2] or 1)))


def _number(line: Mapping[str, str], key: str, default: int, least: int = 1) -> int:
    text = line.get(key.lower())
    if text is None:
        return default
    number = whole_number(text)
    if number is None or number < least:
        raise UserError(f"{key} is {text!r}. Make it a whole number, {least} or more.")
    return number


def _kept_cpus(line: Mapping[str, str]) -> set[int]:
    text = line.get("cpuspeclist", "")
    cpus: set[int] = set()
    for part in filter(None, text.split(",")):
        span = _CPU_RANGE.fullmatch(part)
        if not span:
            raise UserError(f"CpuSpecList is {text!r}. Write it like 0-3,8.")
        cpus.update(range(int(span[1]), int(span[2] or span[1]) + 1))
    return cpus
