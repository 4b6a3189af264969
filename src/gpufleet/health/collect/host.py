"""Look at the host's CPUs, memory, file systems, clock and services, and run the site's own checks."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from gpufleet.common import mounts
from gpufleet.common.process import ToolError, ToolMissingError
from gpufleet.findings import Action, Finding, fail, unknown, warn
from gpufleet.hardware import Hardware
from gpufleet.health.collect.tools import ToolRunner
from gpufleet.health.judge import host, nvswitch, tools
from gpufleet.health.settings import HealthSettings

_CHRONY_OFFSET_FIELD = 4
_RESTART_POLL_S = 0.5


class HostProbe:
    def __init__(self, settings: HealthSettings, run: ToolRunner) -> None:
        self._settings = settings
        self._expected = settings.hardware or Hardware()
        self._tools = run

    def cpus(self) -> Iterator[Finding]:
        if self._expected.cpus:
            spans = Path(self._settings.sysfs, "devices/system/cpu/online").read_text().strip().split(",")
            ends = [span.split("-") for span in spans]
            yield from host.cpus(sum(int(end[-1]) - int(end[0]) + 1 for end in ends), self._expected)

    def memory(self) -> Iterator[Finding]:
        if self._expected.memory_mb:
            yield from host.memory(memory_mb(self._settings), self._expected)

    def file_system(self, path: str, must_be_mounted: bool, must_have_room: bool, is_share: bool) -> Iterator[Finding]:
        """Another process asks, because one that touches a dead mount may never come back."""
        check = "mounts" if must_be_mounted else "disks"
        try:
            output = self._tools.run(["stat", "-f", "-c", "%b %f %a %c %d", path], self._settings.timeout_s)
        except ToolMissingError:
            raise
        except ToolError as error:
            yield fail(check, f"{path} does not answer", Action.FIX_CONFIG, str(error), soft=True)
            return
        if output.exit_code:
            yield fail(check, f"{path} cannot be reached", Action.FIX_CONFIG, output.stderr, soft=True)
            return
        # After stat, which wakes an automounter.
        mount = mounts.of_share(path) if is_share else mounts.table().get(os.path.realpath(path))
        if must_be_mounted:
            yield from host.mounted(path, mount)
        if must_have_room:
            yield from host.disk(path, host.Disk(*map(int, output.stdout.split())), mount, self._settings)

    def clock(self) -> Iterator[Finding]:
        """chrony knows the offset. For any other time service, systemd knows whether it is in step."""
        with suppress(ToolMissingError):
            tracking = self._tools.run(["chronyc", "-c", "tracking"], self._settings.timeout_s)
            if tracking.exit_code == 0:
                values = tracking.stdout.strip().split(",")
                offset_s, is_synchronised = float(values[_CHRONY_OFFSET_FIELD]), values[-1] != "Not synchronised"
                yield from host.clock(is_synchronised, offset_s, f"chronyc: {tracking.stdout}", self._settings)
                return
        with suppress(ToolMissingError):
            shown = self._tools.run(["timedatectl", "show", "--property=NTPSynchronized"], self._settings.timeout_s)
            if shown.exit_code == 0:
                is_synchronised = shown.stdout.strip().endswith("=yes")
                yield from host.clock(is_synchronised, 0, f"timedatectl: {shown.stdout}", self._settings)
                return
        yield warn("clock", "No time service answers", Action.FIX_CONFIG, "asked chronyc and timedatectl")

    def services(self, wanted: Sequence[str]) -> Iterator[Finding]:
        """GPUs go on reporting a healthy fabric after Fabric Manager has stopped."""
        names = [*wanted, *([nvswitch.SERVICE] if self._expected.fabric_manager else [])]
        if not names or not list(self._judge_services(names)):
            return
        # A restart, by a playbook or a person, is no fault: look again when systemd has finished it.
        deadline = time.monotonic() + self._settings.timeout_s / 2
        while (changing := self._being_started_or_stopped(names)) and time.monotonic() < deadline:
            time.sleep(_RESTART_POLL_S)
        yield from (unknown("services", f"Service {name} is still starting or stopping") for name in changing)
        if settled := [name for name in names if name not in changing]:
            yield from self._judge_services(settled)

    def _judge_services(self, names: Sequence[str]) -> Iterator[Finding]:
        output = self._tools.run(["systemctl", "is-active", "--", *names], self._settings.timeout_s)
        states = output.stdout.split()
        if len(states) == len(names):
            yield from host.services(dict(zip(names, states)))
        else:
            yield unknown("services", "systemctl does not say which services run", output.stderr)

    def _being_started_or_stopped(self, names: Sequence[str]) -> list[str]:
        show = ["systemctl", "show", "--property=Job", "--value", "--"]
        return [
            name
            for name in names
            if self._tools.run([*show, name], self._settings.timeout_s).stdout.strip().isdecimal()
        ]

    def site_check(self, path: str) -> Iterator[Finding]:
        program = Path(path)
        if program.exists() and (program.stat().st_uid not in (0, os.geteuid()) or program.stat().st_mode & 0o002):
            yield unknown("site", f"{path} is not run, since others than root can change it")
            return
        yield from tools.site_check(program.name, self._tools.run([path], self._settings.timeout_s))


def memory_mb(settings: HealthSettings) -> int:
    return int(Path(settings.procfs, "meminfo").read_text().partition("MemTotal:")[2].split()[0]) // 1024
