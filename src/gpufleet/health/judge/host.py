"""Judge the host. A fault that needs no technician has the action `fix-config`, so the node returns by itself."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gpufleet.common.mounts import Mount
from gpufleet.findings import Action, Finding, fail, warn
from gpufleet.hardware import Hardware
from gpufleet.health.judge import nvswitch
from gpufleet.health.settings import HealthSettings

# MemTotal varies with the kernel and its crashkernel area. One missing DIMM out of 32 is 3%.
MEMORY_TOLERANCE = 0.02


class Disk(NamedTuple):
    blocks: int
    free_blocks: int
    blocks_for_users: int
    inodes: int
    free_inodes: int


def cpus(online: int, expected: Hardware) -> Iterator[Finding]:
    summary = f"{online} CPUs online, expected {expected.cpus}"
    shape = f"{expected.sockets} sockets of {expected.cores_per_socket} cores, {expected.threads_per_core} threads each"
    if online < expected.cpus:
        yield fail("cpus", summary, Action.FIX_CONFIG, f"the profile has {shape}")
    elif online > expected.cpus:
        yield warn("cpus", summary, Action.FIX_CONFIG, f"the profile has {shape}")


def memory(total_mb: int, expected: Hardware) -> Iterator[Finding]:
    if total_mb < expected.memory_mb * (1 - MEMORY_TOLERANCE):
        summary = f"{total_mb} MB of memory, expected {expected.memory_mb}"
        yield fail("memory", summary, Action.REPAIR, f"MemTotal: {total_mb} MB")


def mounted(path: str, mount: Mount | None) -> Iterator[Finding]:
    if mount is None or (mount.kind == "autofs" and not mount.is_map):
        evidence = f"the table of mounts has no file system at {path}"
        yield fail("mounts", f"{path} is not mounted", Action.FIX_CONFIG, evidence, soft=True)


def disk(path: str, usage: Disk, mount: Mount | None, settings: HealthSettings) -> Iterator[Finding]:
    if mount and mount.is_read_only:
        yield fail("disks", f"{path} is read-only", Action.FIX_CONFIG, f"{mount.kind}, mounted ro", soft=True)
    used_blocks = usage.blocks - usage.free_blocks
    for what, used, size in (
        ("space", used_blocks, used_blocks + usage.blocks_for_users),  # as df counts, without root's reserve
        ("inodes", usage.inodes - usage.free_inodes, usage.inodes),
    ):
        percent = 100 * used // size if size else 0
        summary, evidence = f"{path} has used {percent}% of its {what}", f"{used} of {size} used"
        if percent >= settings.disk_fail_percent:
            yield fail("disks", summary, Action.FIX_CONFIG, evidence, soft=True)
        elif percent >= settings.disk_warn_percent:
            yield warn("disks", summary, Action.FIX_CONFIG, evidence)


def clock(is_synchronised: bool, offset_s: float, evidence: str, settings: HealthSettings) -> Iterator[Finding]:
    """munge, and with it Slurm, refuses a node whose clock is five minutes off."""
    if abs(offset_s) > settings.clock_offset_s:
        yield fail("clock", f"The clock is {abs(offset_s):.0f} s off", Action.FIX_CONFIG, evidence, soft=True)
    elif not is_synchronised:
        yield warn("clock", "The clock is not synchronised", Action.FIX_CONFIG, evidence)


def services(states: Mapping[str, str]) -> Iterator[Finding]:
    for name, state in states.items():
        if state not in ("active", "reloading"):
            evidence = f"systemctl is-active {name}: {state}"
            advice = nvswitch.HOW_TO_RESTART if name == nvswitch.SERVICE else ""
            yield fail("services", f"Service {name} is {state}", Action.FIX_CONFIG, evidence, advice, soft=True)
