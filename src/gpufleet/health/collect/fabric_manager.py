"""Notice that Fabric Manager has been started a second time since the boot.

On GPUs with NVLink multicast, that needs a GPU reset in between. Without one, every other check passes, but jobs on
three or more GPUs crash. The first start is harmless, even if it is late or follows failed attempts.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from gpufleet.common.process import ToolError
from gpufleet.findings import Finding
from gpufleet.health import boot_state
from gpufleet.health.collect.tools import ToolRunner
from gpufleet.health.devices import Gpu
from gpufleet.health.judge import nvswitch
from gpufleet.health.kernel.live import KernelLog
from gpufleet.health.settings import HealthSettings

_STARTED = "ActiveEnterTimestampMonotonic"
_PASSES_THAT_DRAIN = 3  # by default, for a service that does not run


class _Start(NamedTuple):
    """The last start that is known to be harmless."""

    uptime_us: int
    passes_stopped: int = 0  # in a row

    @classmethod
    def from_json(cls, stored: Any) -> _Start:
        return cls(int(stored["uptime_us"]), int(stored["passes_stopped"]))


class FabricManagerProbe:
    def __init__(self, settings: HealthSettings, tools: ToolRunner, log: KernelLog, save_state: bool) -> None:
        self._settings = settings
        self._tools = tools
        self._log = log
        self._save_state = save_state
        self._file = Path(settings.state_dir, "fabric-manager.json")

    def findings(self, gpus: Sequence[Gpu]) -> Iterator[Finding]:
        """GPUs that are too old for multicast, such as the A100, report no fabric state."""
        hardware = self._settings.hardware
        is_wanted = hardware and hardware.fabric_manager and "services" not in self._settings.skip
        if not (is_wanted and any(gpu.fabric_state for gpu in gpus)):
            return
        boot_id = self._log.boot_id
        start = known = boot_state.load(self._file, boot_id, _Start.from_json)
        state, started_us = self._ask_systemd()
        if state in ("inactive", "failed") and start:
            start = start._replace(passes_stopped=min(start.passes_stopped + 1, _PASSES_THAT_DRAIN))
        elif state == "active" and (not start or self._log.cleared_at() > boot_state.booted_at() + started_us / 1e6):
            start = _Start(started_us)
        elif state == "active" and start and start.uptime_us != started_us:
            was_drained = start.passes_stopped >= _PASSES_THAT_DRAIN
            start = start if was_drained else start._replace(passes_stopped=0)
            yield nvswitch.restart(was_drained)
        if self._save_state and start and start != known:
            with suppress(OSError):  # the disks check reports a full disk
                boot_state.save(self._file, boot_id, start._asdict())

    def _ask_systemd(self) -> tuple[str, int]:
        """If it does not answer, the services check reports that."""
        argv = ["systemctl", "show", f"--property=ActiveState,{_STARTED}", "--", nvswitch.SERVICE]
        try:
            shown = dict(line.split("=", 1) for line in self._tools.run(argv, self._settings.timeout_s).stdout.split())
            return shown["ActiveState"], int(shown[_STARTED])
        except (KeyError, ToolError, ValueError):
            return "", 0
