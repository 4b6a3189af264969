"""Check the host's CPUs, memory, file systems, clock and services, and run the site's own checks.

A fault that needs no technician has the action `fix-config`, so the node returns by itself.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from gpufleet.common import mounts
from gpufleet.common.process import ToolError, ToolMissingError
from gpufleet.findings import Action, Finding, fail, unknown, warn
from gpufleet.health.collect.live_host import Host
from gpufleet.health.judge import nvswitch

_CHRONY_OFFSET_FIELD = 4
_RESTART_POLL_S = 0.5


def cpus(host: Host) -> Iterator[Finding]:
    expected = host.expected
    if not expected.cpus:
        return
    spans = (host.sysfs / "devices/system/cpu/online").read_text().strip().split(",")
    ends = [span.split("-") for span in spans]
    online = sum(int(end[-1]) - int(end[0]) + 1 for end in ends)
    summary = f"{online} CPUs online, expected {expected.cpus}"
    shape = f"{expected.sockets} sockets of {expected.cores_per_socket} cores, {expected.threads_per_core} threads each"
    if online < expected.cpus:
        yield fail("cpus", summary, Action.FIX_CONFIG, f"the profile has {shape}")
    elif online > expected.cpus:
        yield warn("cpus", summary, Action.FIX_CONFIG, f"the profile has {shape}")


def memory(host: Host) -> Iterator[Finding]:
    if host.expected.memory_mb and (total_mb := memory_mb(host.procfs)) < host.expected.least_memory_mb:
        summary = f"{total_mb} MB of memory, expected {host.expected.memory_mb}"
        yield fail("memory", summary, Action.REPAIR, f"MemTotal: {total_mb} MB")


def memory_mb(procfs: Path) -> int:
    return int((procfs / "meminfo").read_text().partition("MemTotal:")[2].split()[0]) // 1024


def clock(host: Host) -> Iterator[Finding]:
    """munge, and with it Slurm, refuses a node whose clock is five minutes off.

    chrony knows the offset. For any other time service, systemd knows whether the clock is synchronised.
    """
    if tracking := _answer(host, "chronyc", "-c", "tracking"):
        values, evidence = tracking.split(","), f"chronyc: {tracking}"
        offset_s = abs(float(values[_CHRONY_OFFSET_FIELD]))
        if offset_s > host.settings.clock_offset_s:
            yield fail("clock", f"The clock is {offset_s:.0f} s off", Action.FIX_CONFIG, evidence, soft=True)
        elif values[-1] == "Not synchronised":
            yield warn("clock", "The clock is not synchronised", Action.FIX_CONFIG, evidence)
    elif not (shown := _answer(host, "timedatectl", "show", "--property=NTPSynchronized")):
        yield warn("clock", "No time service answers", Action.FIX_CONFIG, "asked chronyc and timedatectl")
    elif not shown.endswith("=yes"):
        yield warn("clock", "The clock is not synchronised", Action.FIX_CONFIG, f"timedatectl: {shown}")


def _answer(host: Host, *argv: str) -> str:
    """Empty if the tool is not installed, or fails."""
    with suppress(ToolMissingError):
        output = host.run(*argv)
        return "" if output.exit_code else output.stdout.strip()
    return ""


def services(host: Host) -> Iterator[Finding]:
    """Fabric Manager is among them, because GPUs still report a healthy fabric after it has stopped."""
    names = [*host.services, *([nvswitch.SERVICE] if host.expected.fabric_manager else [])]
    if not names or not list(_service_states(host, names)):
        return
    # A restart, by a playbook or a person, is not a fault: look again when systemd has finished it.
    deadline = time.monotonic() + host.settings.timeout_s / 2
    while (changing := _starting_or_stopping(host, names)) and time.monotonic() < deadline:
        time.sleep(_RESTART_POLL_S)
    yield from (unknown("services", f"Service {name} is still starting or stopping") for name in changing)
    if others := [name for name in names if name not in changing]:
        yield from _service_states(host, others)


def _service_states(host: Host, names: Sequence[str]) -> Iterator[Finding]:
    output = host.run("systemctl", "is-active", "--", *names)
    states = output.stdout.split()
    if len(states) != len(names):
        yield unknown("services", "systemctl does not say which services run", output.stderr)
        return
    for name, state in dict(zip(names, states)).items():
        if state not in ("active", "reloading"):
            evidence = f"systemctl is-active {name}: {state}"
            advice = nvswitch.HOW_TO_RESTART if name == nvswitch.SERVICE else ""
            yield fail("services", f"Service {name} is {state}", Action.FIX_CONFIG, evidence, advice, soft=True)


def _starting_or_stopping(host: Host, names: Sequence[str]) -> list[str]:
    show_job = ("systemctl", "show", "--property=Job", "--value", "--")
    return [name for name in names if host.run(*show_job, name).stdout.strip().isdecimal()]


def file_system(host: Host, path: str, is_mount: bool, is_disk: bool, is_share: bool) -> Iterator[Finding]:
    """This runs stat as a tool, because a process that touches a dead mount may hang for ever."""
    check = "mounts" if is_mount else "disks"
    try:
        output = host.run("stat", "-f", "-c", "%b %f %a %c %d", path)
    except ToolMissingError:
        raise
    except ToolError as error:
        yield fail(check, f"{path} does not answer", Action.FIX_CONFIG, str(error), soft=True)
        return
    if output.exit_code:
        yield fail(check, f"{path} cannot be reached", Action.FIX_CONFIG, output.stderr, soft=True)
        return
    # Only now, because stat makes an automounter mount the path.
    mount = mounts.of_share(path) if is_share else mounts.table().get(os.path.realpath(path))
    if is_mount and (mount is None or (mount.kind == "autofs" and not mount.is_map)):
        evidence = f"the table of mounts has no file system at {path}"
        yield fail("mounts", f"{path} is not mounted", Action.FIX_CONFIG, evidence, soft=True)
    if is_disk and mount and mount.is_read_only:
        yield fail("disks", f"{path} is read-only", Action.FIX_CONFIG, f"{mount.kind}, mounted ro", soft=True)
    if is_disk:
        yield from _disk_usage(host, path, output.stdout)


def _disk_usage(host: Host, path: str, from_stat: str) -> Iterator[Finding]:
    blocks, free_blocks, blocks_for_users, inodes, free_inodes = map(int, from_stat.split())
    used_blocks = blocks - free_blocks
    for what, used, size in (
        ("space", used_blocks, used_blocks + blocks_for_users),  # as df counts, without root's reserve
        ("inodes", inodes - free_inodes, inodes),
    ):
        percent = 100 * used // size if size else 0
        summary, evidence = f"{path} has used {percent}% of its {what}", f"{used} of {size} used"
        if percent >= host.settings.disk_fail_percent:
            yield fail("disks", summary, Action.FIX_CONFIG, evidence, soft=True)
        elif percent >= host.settings.disk_warn_percent:
            yield warn("disks", summary, Action.FIX_CONFIG, evidence)


def site_check(host: Host, path: str) -> Iterator[Finding]:
    """A Nagios plugin gives its verdict as the exit code, and its reason before the first bar."""
    program = Path(path)
    if program.exists() and (program.stat().st_uid not in (0, os.geteuid()) or program.stat().st_mode & 0o002):
        summary = f"{path} is not run, because other users can change it. Make root its owner and its only writer"
        yield unknown("site", summary)
        return
    output = host.run(path)
    lines = (output.stdout.strip() or output.stderr.strip()).splitlines()[:5]
    summary = f"{program.name}: {lines[0].partition('|')[0].strip() if lines else 'no output'}"
    evidence = (*lines, f"exit code {output.exit_code}")
    if output.exit_code == 1:
        yield warn("site", summary, Action.NONE, *evidence)
    elif output.exit_code == 2:
        yield fail("site", summary, Action.FIX_CONFIG, *evidence, soft=True)
    elif output.exit_code != 0:
        yield unknown("site", summary, *evidence)
