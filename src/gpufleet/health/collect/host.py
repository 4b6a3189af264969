"""Check the host's CPUs, memory, file systems, clock and services, and run the site's own checks."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from gpufleet.common import mounts
from gpufleet.common.process import Output, ToolError, ToolMissingError
from gpufleet.findings import Action, Finding, fail, unknown, warn
from gpufleet.hardware import Hardware
from gpufleet.health.collect.tools import ToolRunner
from gpufleet.health.judge import host as judge
from gpufleet.health.judge import nvswitch, tools
from gpufleet.health.settings import HealthSettings

_CHRONY_OFFSET_FIELD = 4
_RESTART_POLL_S = 0.5


class Host:
    """What a check gets. Tests and the lab move `sysfs` and `procfs`, so a check never names /sys or /proc itself."""

    def __init__(self, settings: HealthSettings, runner: ToolRunner) -> None:
        self.settings = settings
        self.expected = settings.hardware or Hardware()
        self.sysfs, self.procfs = Path(settings.sysfs), Path(settings.procfs)
        self._runner = runner

    def run(self, *argv: str) -> Output:
        """Run a tool, for at most health_timeout_s."""
        return self._runner.run(argv, self.settings.timeout_s)


def cpus(host: Host) -> Iterator[Finding]:
    if host.expected.cpus:
        spans = (host.sysfs / "devices/system/cpu/online").read_text().strip().split(",")
        ends = [span.split("-") for span in spans]
        yield from judge.cpus(sum(int(end[-1]) - int(end[0]) + 1 for end in ends), host.expected)


def memory(host: Host) -> Iterator[Finding]:
    if host.expected.memory_mb:
        yield from judge.memory(memory_mb(host.procfs), host.expected)


def memory_mb(procfs: Path) -> int:
    return int((procfs / "meminfo").read_text().partition("MemTotal:")[2].split()[0]) // 1024


def clock(host: Host) -> Iterator[Finding]:
    """chrony knows the offset. For any other time service, systemd knows whether the clock is synchronised."""
    with suppress(ToolMissingError):
        tracking = host.run("chronyc", "-c", "tracking")
        if tracking.exit_code == 0:
            values = tracking.stdout.strip().split(",")
            offset_s, is_synchronised = float(values[_CHRONY_OFFSET_FIELD]), values[-1] != "Not synchronised"
            yield from judge.clock(is_synchronised, offset_s, f"chronyc: {tracking.stdout}", host.settings)
            return
    with suppress(ToolMissingError):
        shown = host.run("timedatectl", "show", "--property=NTPSynchronized")
        if shown.exit_code == 0:
            is_synchronised = shown.stdout.strip().endswith("=yes")
            yield from judge.clock(is_synchronised, 0, f"timedatectl: {shown.stdout}", host.settings)
            return
    yield warn("clock", "No time service answers", Action.FIX_CONFIG, "asked chronyc and timedatectl")


def services(host: Host) -> Iterator[Finding]:
    """Fabric Manager is among them, because GPUs still report a healthy fabric after it has stopped."""
    names = [*(host.settings.services or ()), *([nvswitch.SERVICE] if host.expected.fabric_manager else [])]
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
    if len(states) == len(names):
        yield from judge.services(dict(zip(names, states)))
    else:
        yield unknown("services", "systemctl does not say which services run", output.stderr)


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
    if is_mount:
        yield from judge.mounted(path, mount)
    if is_disk:
        yield from judge.disk(path, judge.Disk(*map(int, output.stdout.split())), mount, host.settings)


def site_check(host: Host, path: str) -> Iterator[Finding]:
    program = Path(path)
    if program.exists() and (program.stat().st_uid not in (0, os.geteuid()) or program.stat().st_mode & 0o002):
        summary = f"{path} is not run, because other users can change it. Make root its owner and its only writer"
        yield unknown("site", summary)
        return
    yield from tools.site_check(program.name, host.run(path))
