"""Run the checks of checks.py on this node, for the agent, playbooks/health-check.yml and `gpufleet check`."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from gpufleet.common.light_typing import NamedTuple
from gpufleet.common.process import ToolError
from gpufleet.errors import UserError
from gpufleet.findings import JSON_SCHEMA, Finding, Status, unknown, worst, worst_first
from gpufleet.health.adapters import GpuDirect, Port
from gpufleet.health.checks import CHECK_NAMES, HOST_CHECKS
from gpufleet.health.collect.gpudirect import GpuDirectProbe
from gpufleet.health.collect.gpus import GpuProbe
from gpufleet.health.collect.host import file_system, site_check
from gpufleet.health.collect.live_host import Host
from gpufleet.health.collect.ports import PortProbe
from gpufleet.health.devices import Gpu, GpuListing
from gpufleet.health.installed import Installed
from gpufleet.health.settings import HealthSettings

_GRACE_S = 2  # extra time, in which a check reports that its tool has timed out
_HELD_UP_S = 0.1
_AGENT_DCGM_TIMEOUT_S = 60


class CheckResults(NamedTuple):
    """The result of one pass of all checks."""

    log_findings: tuple[Finding, ...] = ()
    other_findings: tuple[Finding, ...] = ()
    gpus: tuple[Gpu, ...] = ()
    ports: tuple[Port, ...] = ()
    driver_version: str = ""
    roce_settings: Mapping[str, str] = {}
    gpudirect: GpuDirect | None = None

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(worst_first([*self.log_findings, *self.other_findings]))

    @property
    def status(self) -> Status:
        return worst(finding.status for finding in self.findings)

    def with_log(self, findings: Iterable[Finding]) -> CheckResults:
        return self._replace(log_findings=tuple(findings))

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": JSON_SCHEMA,
            "status": self.status.value,
            "findings": [finding.to_json() for finding in self.findings],
            "gpus": len(self.gpus),
            "ports_up": sum(port.is_up for port in self.ports),
            "driver_version": self.driver_version,
            "roce_settings": dict(self.roce_settings),
        }


class _Task:
    """One check, which can hang or crash without stopping the others."""

    def __init__(self, check: str, function: Callable[[], Iterable[Finding]], limit_s: float) -> None:
        self._check, self._function, self._limit_s = check, function, limit_s
        self._found: list[Finding] = []
        self.started_at = 0.0
        self.is_idle = threading.Event()
        self.is_idle.set()

    def run(self) -> None:
        try:
            for finding in self._function():
                self._found.append(finding)
        except (ToolError, UserError) as error:
            self._found.append(unknown(self._check, str(error)))
        except Exception as error:  # a missing file, or a bug in gpufleet, says nothing about the node
            self._found.append(unknown(self._check, f"The {self._check} check could not run: {error}", repr(error)))
        self.is_idle.set()

    def reset(self) -> None:
        self._found = []
        self.is_idle.clear()

    def findings(self) -> list[Finding]:
        if self.is_idle.wait(max(0, self.started_at + self._limit_s + _GRACE_S - time.monotonic())):
            return self._found
        return [*self._found, unknown(self._check, f"The {self._check} check hangs")]


def _start(tasks: Sequence[_Task]) -> None:
    """One thread runs them in turn, which needs the least CPU. When it is held up, another thread takes the rest."""
    waiting = deque(tasks)

    def work() -> None:
        with suppress(IndexError):  # none is left
            while True:
                waiting.popleft().run()

    for task in tasks:
        task.reset()
    while waiting:
        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        thread.join(_HELD_UP_S)
    for task in tasks:
        task.started_at = time.monotonic()


class Checker:
    """With `service`, as in the agent, it saves state, and keeps DCGM at level 1 since a job may start at any time."""

    def __init__(self, settings: HealthSettings, service: bool = False, before_slurmd: bool = False) -> None:
        for name in settings.skip:
            if name not in CHECK_NAMES:
                raise UserError(f"health_skip holds {name!r}. Make it one of {', '.join(CHECK_NAMES)}.")
        if service:
            dcgm_timeout_s = min(settings.dcgm_timeout_s, _AGENT_DCGM_TIMEOUT_S)
            settings = replace(settings, dcgm_level=min(settings.dcgm_level, 1), dcgm_timeout_s=dcgm_timeout_s)
        self._host = host = Host(settings, is_agent=service)
        self.settings, self.log = settings, host.log
        self._gpus, self._ports, self._gpudirect = GpuProbe(host), PortProbe(host), GpuDirectProbe(host)
        self._installed = Installed()
        self._not_yet_running = ("slurmd", "slurmd.service") if before_slurmd else ()
        self._tasks = list(self._tasks_for(self._installed))

    def run(self) -> CheckResults:
        problems = self._reload_installed()
        _start([task for task in self._tasks if task.is_idle.is_set()])
        found = (*problems, *(finding for task in self._tasks for finding in task.findings()))
        listing = self._gpus.listing or GpuListing((), 0)
        return CheckResults(
            log_findings=tuple(self.log.findings()),
            other_findings=found,
            gpus=listing.gpus,
            ports=self._ports.ports,
            driver_version=listing.driver_version,
            roce_settings=self._ports.roce_settings,
            gpudirect=self._gpudirect.state,
        )

    def _reload_installed(self) -> list[Finding]:
        try:
            installed = Installed.load()
        except UserError as error:
            return [unknown("settings", str(error))]
        if installed != self._installed:
            self._installed, self._tasks = installed, list(self._tasks_for(installed))
        return []

    def _tasks_for(self, installed: Installed) -> Iterator[_Task]:
        host, settings, limit_s = self._host, self._host.settings, self._host.settings.timeout_s
        if "gpus" not in settings.skip:
            yield _Task("gpus", self._gpus.findings, limit_s + (settings.dcgm_timeout_s if settings.dcgm_level else 0))
        services = installed.services if settings.services is None else settings.services
        host.services = [name for name in services if name not in self._not_yet_running]
        functions: dict[str, Callable[[], Iterable[Finding]]] = {
            "ports": self._ports.findings,
            "gpudirect": self._gpudirect.findings,
            **{name: partial(check, host) for name, check in HOST_CHECKS.items()},
        }
        yield from (_Task(name, function, limit_s) for name, function in functions.items() if name not in settings.skip)
        shares = installed.shares if settings.mounts is None else ()
        mounts = () if "mounts" in settings.skip else settings.mounts or shares
        disks = () if "disks" in settings.skip else settings.disks
        for path in dict.fromkeys([*mounts, *disks]):
            check = partial(file_system, host, path, path in mounts, path in disks, path in shares)
            yield _Task("mounts" if path in mounts else "disks", check, limit_s)
        for path in settings.site_checks:
            yield _Task("site", partial(site_check, host, path), limit_s)


def check_once(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The playbook calls this on each host."""
    return Checker(HealthSettings.from_json(settings)).run().to_json()
