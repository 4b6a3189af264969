"""Write the benchmark's settings on the controller."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from gpufleet.bench.campaign.settings import FORMAT, SETTINGS_FILE, BenchmarkSettings
from gpufleet.bench.campaign.store import CampaignStore
from gpufleet.common import systemd
from gpufleet.common.changes import Changes
from gpufleet.common.hostlist import fold
from gpufleet.common.tools import run_tool
from gpufleet.errors import UserError

_TIMER = systemd.UNITS / "gpufleet-benchmark.timer"


def install(request: Mapping[str, Any]) -> dict[str, Any]:
    """The inventory is the source of this file, so one that cannot be read is simply written again."""
    changes, schedule = Changes(request), request["schedule"]
    if schedule and run_tool("systemd-analyze", "calendar", "--", schedule).exit_code:
        raise UserError(f"benchmark_schedule is {schedule!r}, which systemd cannot read. Write it like 'Sun 03:00'.")
    changed = True
    with suppress(UserError):
        changed = BenchmarkSettings.load(SETTINGS_FILE) != BenchmarkSettings.from_json(request["settings"])
    if changed:
        changes.missing_folder(SETTINGS_FILE.parent, 0o700)  # benchmark_env may hold a secret
        changes.write(SETTINGS_FILE, FORMAT.as_text(request["settings"]), secret=True)
    with suppress(UserError):  # a damaged file must not stop site.yml; the next campaign reports it
        departed = CampaignStore().judged_hosts().difference(request["settings"]["machines"])
        if departed and changes.record(f"forget the verdicts on {fold(departed)}, which the inventory no longer has"):
            CampaignStore().forget(departed)
    return changes.result(has_timer=_TIMER.exists())
