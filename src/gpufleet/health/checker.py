"""One pass of all the checks on this node. The service, the playbook and `gpufleet check` all come here."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from gpufleet.common.process import ToolError
from gpufleet.errors import UserError
from gpufleet.findings import JSON_SCHEMA, Finding, Status, unknown, worst, worst_first
from gpufleet.health.adapters import GpuDirect, Port
from gpufleet.health.collect.gpudirect import GpuDirectProbe
from gpufleet.health.collect.gpus import GpuProbe
from gpufleet.health.collect.host import HostProbe
from gpufleet.health.collect.ports import PortProbe
from gpufleet.health.collect.tools import ToolRunner
from gpufleet.health.devices import Gpu
from gpufleet.health.installed import Installed
from gpufleet.health.kernel.live import KernelLog
from gpufleet.health.settings import HealthSettings

_GRACE_S = 2  # for a check to report that its tool ran out of time
_SERVICE_DCGM_TIMEOUT_S = 60


@dataclass(frozen=True)
class Checkup:
    log_findings: tuple[Finding, ...] = ()
    other_findings: tuple[Finding, ...] = ()
    gpus: tuple[Gpu, ...] = ()
    ports: tuple[Port, ...] = ()
    driver_version: str = ""
    roce_settings: Mapping[str, str] = field(default_factory=dict)
    gpudirect: GpuDirect | None = None

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(worst_first([*self.log_findings, *self.other_findings]))

    @property
    def status(self) -> Status:
        return worst(finding.status for finding in self.findings)

    def with_log(self, findings: Iterable[Finding]) -> Checkup:
        return replace(self, log_findings=tuple(findings))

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
    """A check in a thread of its own, so that it can hang or break without stopping the others."""

    def __init__(self, check: str, look: Callable[[], Iterable[Finding]], limit_s: float) -> None:
        self._check = check
        self._look = look
        self._limit_s = limit_s
        self._thread = threading.Thread()
        self._found: list[Finding] = []
        self._deadline = 0.0

    def start(self) -> None:
        if not self._thread.is_alive():
            self._found = []
            self._deadline = time.monotonic() + self._limit_s + _GRACE_S
            self._thread = threading.Thread(target=self._run, daemon=True)
            self._thread.start()

    def findings(self) -> list[Finding]:
        self._thread.join(max(0, self._deadline - time.monotonic()))
        if self._thread.is_alive():
            return [*self._found, unknown(self._check, f"The {self._check} check hangs")]
        return self._found

    def _run(self) -> None:
        try:
            for finding in self._look():
                self._found.append(finding)
        except (ToolError, UserError) as error:
            self._found.append(unknown(self._check, str(error)))
        except Exception as error:  # a fault of ours says nothing about the node
            self._found.append(unknown(self._check, f"The {self._check} check broke: {error}", repr(error)))


class Checker:
    """Only as a `service` does it write to the disk. Then DCGM stays at level 1, since a job may start at any time."""

    def __init__(self, settings: HealthSettings, service: bool = False, before_slurmd: bool = False) -> None:
        if service:
            dcgm_timeout_s = min(settings.dcgm_timeout_s, _SERVICE_DCGM_TIMEOUT_S)
            settings = replace(settings, dcgm_level=min(settings.dcgm_level, 1), dcgm_timeout_s=dcgm_timeout_s)
        tools = ToolRunner()
        self.log = KernelLog(settings, save_state=service)
        self._gpus = GpuProbe(settings, tools, self.log, save_state=service)
        self._ports = PortProbe(settings, tools, self.log, save_state=service)
        self._gpudirect = GpuDirectProbe(settings)
        self._settings, self._host = settings, HostProbe(settings, tools)
        self._installed = Installed()
        self._not_yet_running = ("slurmd", "slurmd.service") if before_slurmd else ()
        self._tasks = list(self._tasks_for(self._installed))

    def run(self) -> Checkup:
        problems = self._follow_site_yml()
        for task in self._tasks:
            task.start()
        found = (*problems, *(finding for task in self._tasks for finding in task.findings()))
        checkup = Checkup(
            tuple(self.log.findings()),
            found,
            ports=self._ports.ports,
            roce_settings=self._ports.roce_settings,
            gpudirect=self._gpudirect.state,
        )
        listing = self._gpus.listing
        return replace(checkup, gpus=listing.gpus, driver_version=listing.driver_version) if listing else checkup

    def _follow_site_yml(self) -> list[Finding]:
        try:
            installed = Installed.load()
        except UserError as error:
            return [unknown("settings", str(error))]
        if installed != self._installed:
            self._installed, self._tasks = installed, list(self._tasks_for(installed))
        return []

    def _tasks_for(self, installed: Installed) -> Iterator[_Task]:
        settings, host, limit_s = self._settings, self._host, self._settings.timeout_s
        if "gpus" not in settings.skip:
            yield _Task("gpus", self._gpus.findings, limit_s + (settings.dcgm_timeout_s if settings.dcgm_level else 0))
        services = installed.services if settings.services is None else settings.services
        looks: dict[str, Callable[[], Iterable[Finding]]] = {
            "ports": self._ports.findings,
            "gpudirect": self._gpudirect.findings,
            "cpus": host.cpus,
            "memory": host.memory,
            "clock": host.clock,
            "services": partial(host.services, [name for name in services if name not in self._not_yet_running]),
        }
        yield from (_Task(check, look, limit_s) for check, look in looks.items() if check not in settings.skip)
        shares = installed.shares if settings.mounts is None else ()
        mounts = () if "mounts" in settings.skip else settings.mounts or shares
        disks = () if "disks" in settings.skip else settings.disks
        for path in dict.fromkeys([*mounts, *disks]):
            look = partial(
                host.file_system,
                path,
                must_be_mounted=path in mounts,
                must_have_room=path in disks,
                is_share=path in shares,
            )
            yield _Task("mounts" if path in mounts else "disks", look, limit_s)
        for path in settings.site_checks:
            yield _Task("site", partial(host.site_check, path), limit_s)


def check_once(settings: Mapping[str, Any]) -> dict[str, Any]:
    """What the playbook runs on each host."""
    return Checker(HealthSettings.from_json(settings)).run().to_json()
