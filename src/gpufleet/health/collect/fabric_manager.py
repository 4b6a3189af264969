"""Notice that Fabric Manager has been started a second time since the boot.

On GPUs with NVLink multicast, that needs a GPU reset in between. Without one, every other check passes, but jobs on
three or more GPUs crash. The first start is harmless, even if it is late or follows failed attempts.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from gpufleet.common.process import ToolError
from gpufleet.findings import Action, Finding, fail, warn
from gpufleet.health import boot_state
from gpufleet.health.collect.live_host import Host
from gpufleet.health.devices import Gpu
from gpufleet.health.judge import nvswitch

FILE_NAME = "fabric-manager.json"  # in health_state_dir

_STARTED = "ActiveEnterTimestampMonotonic"
_PASSES_THAT_DRAIN = 3  # by default, for a service that does not run


class _Start(NamedTuple):
    """The last start that is known to be harmless."""

    uptime_us: int
    passes_stopped: int = 0  # in a row

    @classmethod
    def from_json(cls, stored: Any) -> _Start:
        return cls(int(stored["uptime_us"]), int(stored["passes_stopped"]))


def findings(host: Host, gpus: Sequence[Gpu]) -> Iterator[Finding]:
    """GPUs that are too old for multicast, such as the A100, report no fabric state."""
    is_wanted = host.expected.fabric_manager and "services" not in host.settings.skip
    if not (is_wanted and any(gpu.fabric_state for gpu in gpus)):
        return
    file = host.state_dir / FILE_NAME
    start = known = boot_state.load(file, host.log.boot_id, _Start.from_json)
    state, started_us = _ask_systemd(host)
    if state in ("inactive", "failed") and start:
        start = start._replace(passes_stopped=min(start.passes_stopped + 1, _PASSES_THAT_DRAIN))
    elif state == "active" and (not start or host.log.cleared_at() > boot_state.booted_at() + started_us / 1e6):
        start = _Start(started_us)
    elif state == "active" and start and start.uptime_us != started_us:
        # gpufleet cannot see whether the GPUs were reset, so this keeps a drained node drained, but drains no other.
        if start.passes_stopped >= _PASSES_THAT_DRAIN:
            summary = "Fabric Manager was stopped and started again, which can break NVLink multicast"
            yield fail("fabric", summary, Action.REBOOT, nvswitch.HOW_TO_RESTART, soft=True)
        else:
            start = start._replace(passes_stopped=0)
            summary = "Fabric Manager was restarted, which can break NVLink multicast"
            yield warn("fabric", summary, Action.REBOOT, nvswitch.HOW_TO_RESTART)
    if start and start != known:
        host.save(file, start._asdict())


def _ask_systemd(host: Host) -> tuple[str, int]:
    """If it does not answer, the services check reports that."""
    try:
        output = host.run("systemctl", "show", f"--property=ActiveState,{_STARTED}", "--", nvswitch.SERVICE)
        shown = dict(line.split("=", 1) for line in output.stdout.split())
        return shown["ActiveState"], int(shown[_STARTED])
    except (KeyError, ToolError, ValueError):
        return "", 0
