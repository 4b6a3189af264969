"""Notice that Fabric Manager has been started a second time since the boot.

On GPUs with NVLink multicast, that needs a reset in between. Without one, every other check passes, while jobs on
three or more GPUs die. A first start is harmless, however late it comes and however often it has failed before.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from gpufleet.common.process import ToolError
from gpufleet.findings import Finding
from gpufleet.health import memory
from gpufleet.health.collect.tools import Tools
from gpufleet.health.devices import Gpu
from gpufleet.health.judge import nvswitch
from gpufleet.health.kernel.live import KernelLog
from gpufleet.health.settings import Settings

_STARTED = "ActiveEnterTimestampMonotonic"
_PASSES_THAT_DRAIN = 3  # by default, for a service that does not run


class _Start(NamedTuple):
    """The last start that is known to be sound."""

    uptime_us: int
    passes_stopped: int = 0  # in a row

    @classmethod
    def from_json(cls, stored: Any) -> _Start:
        return cls(int(stored["uptime_us"]), int(stored["passes_stopped"]))


class FabricManagerWatch:
    def __init__(self, settings: Settings, run: Tools, log: KernelLog, remember: bool) -> None:
        self._settings = settings
        self._tools = run
        self._log = log
        self._remember = remember
        self._file = Path(settings.state_dir, "fabric-manager.json")

    def findings(self, gpus: Sequence[Gpu]) -> Iterator[Finding]:
        """GPUs that are too old for multicast, such as the A100, give no state of the fabric."""
        hardware = self._settings.hardware
        is_wanted = hardware and hardware.fabric_manager and "services" not in self._settings.skip
        if not (is_wanted and any(gpu.fabric_state for gpu in gpus)):
            return
        boot_id = self._log.boot_id
        sound = known = memory.recall(self._file, boot_id, _Start.from_json)
        state, started_us = self._ask_systemd()
        if state in ("inactive", "failed") and sound:
            sound = sound._replace(passes_stopped=min(sound.passes_stopped + 1, _PASSES_THAT_DRAIN))
        elif state == "active" and (not sound or self._log.cleared_at() > memory.booted_at() + started_us / 1e6):
            sound = _Start(started_us)
        elif state == "active" and sound and sound.uptime_us != started_us:
            was_drained = sound.passes_stopped >= _PASSES_THAT_DRAIN
            sound = sound if was_drained else sound._replace(passes_stopped=0)
            yield nvswitch.restart(was_drained)
        if self._remember and sound and sound != known:
            with suppress(OSError):  # the check of the disks tells of that
                memory.keep(self._file, boot_id, sound._asdict())

    def _ask_systemd(self) -> tuple[str, int]:
        """If it does not answer, the check of the services tells of that."""
        argv = ["systemctl", "show", f"--property=ActiveState,{_STARTED}", "--", nvswitch.SERVICE]
        try:
            shown = dict(line.split("=", 1) for line in self._tools.run(argv, self._settings.timeout_s).stdout.split())
            return shown["ActiveState"], int(shown[_STARTED])
        except (KeyError, ToolError, ValueError):
            return "", 0
