"""Give the checks what they need of this machine: its settings, files and tools, and the agent's saved state."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

from gpufleet.common import process
from gpufleet.hardware import Hardware
from gpufleet.health import boot_state
from gpufleet.health.kernel.live import KernelLog
from gpufleet.health.settings import HealthSettings


class ToolStuckError(process.ToolError):
    """The tool waits in the kernel, where not even SIGKILL ends it."""


class Host:
    """Tests and the lab move `sysfs` and `procfs`, so a check never names /sys or /proc itself."""

    def __init__(self, settings: HealthSettings, is_agent: bool = False) -> None:
        self.settings, self.is_agent = settings, is_agent
        self.expected = settings.hardware or Hardware()
        self.sysfs, self.procfs, self.state_dir = Path(settings.sysfs), Path(settings.procfs), Path(settings.state_dir)
        self.log = KernelLog(settings, save_state=is_agent)
        self.services: list[str] = []  # those that must run now
        self._stuck: dict[tuple[str, ...], process.Process] = {}

    def run(self, *argv: str, timeout_s: float | None = None) -> process.Output:
        """Run a tool, by default for at most health_timeout_s. While it hangs, it is not started a second time."""
        if argv not in self._stuck or self._stuck[argv].poll() is not None:
            self._stuck.pop(argv, None)
            try:
                return process.run(argv, timeout_s or self.settings.timeout_s)
            except process.ToolHungError as error:
                if error.process.poll() is not None:
                    raise
                self._stuck[argv] = error.process
        raise ToolStuckError(f"{argv[0]} hangs, and cannot be killed")

    def save(self, file: Path, value: Any) -> None:
        """Keep a value until the next boot. Only the agent does so: a single run of the checks changes nothing."""
        if self.is_agent:
            with suppress(OSError):  # the disks check reports a full disk
                boot_state.save(file, self.log.boot_id, value)
