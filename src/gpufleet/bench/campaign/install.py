"""Put the settings in place on the controller. Ansible calls this there."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpufleet.bench.campaign.settings import FORMAT, SETTINGS_FILE, Settings
from gpufleet.bench.campaign.store import Store
from gpufleet.common import process
from gpufleet.common.hostlist import fold
from gpufleet.errors import UserError

_TIMER = Path("/etc/systemd/system/gpufleet-benchmark.timer")


def install(request: Mapping[str, Any]) -> dict[str, Any]:
    """The inventory is the source of this file, so one that cannot be read is simply written again."""
    schedule = request["schedule"]
    if schedule and process.run(["systemd-analyze", "calendar", "--", schedule], timeout_s=30).exit_code:
        raise UserError(f"benchmark_schedule is {schedule!r}, which systemd cannot read. Write it like 'Sun 03:00'.")
    changed = True
    with suppress(UserError):
        changed = Settings.load(SETTINGS_FILE) != Settings.from_json(request["settings"])
    if changed and not request["check"]:
        SETTINGS_FILE.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # benchmark_env may hold a secret
        FORMAT.save(SETTINGS_FILE, request["settings"])
    changes = [f"write {SETTINGS_FILE}"] if changed else []
    with suppress(UserError):  # the next campaign names a damaged file, and that must not stop site.yml
        if departed := Store().judged_hosts().difference(request["settings"]["machines"]):
            changes.append(f"forget the verdicts on {fold(departed)}, which the inventory no longer has")
            if not request["check"]:
                Store().forget(departed)
    return {"changes": changes, "has_timer": _TIMER.exists()}
