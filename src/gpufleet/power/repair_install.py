"""The role health_service calls this on the controller, to check and store the BMCs that a repair may use."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from gpufleet.common.changes import Changes
from gpufleet.power import repair_bmcs
from gpufleet.power.bmc import Bmc
from gpufleet.power.repair_bmcs import RepairBmcs
from gpufleet.power.uuid_check import refuse_wrong_bmcs, unread
from gpufleet.system.packages import Packages


def install(request: Mapping[str, Any]) -> dict[str, Any]:
    """`uuids` are those that this run has read, and `hosts` all of the inventory. No `bmcs` removes the passwords."""
    changes = Changes(request)
    bmcs = {node: Bmc(**entry) for node, entry in request["bmcs"].items()}
    if not bmcs:
        changes.remove(repair_bmcs.FILE, secret=True)
        return changes.result(unread=[])
    if any(bmc.method == "ipmi" for bmc in bmcs.values()):
        Packages(changes).install(["ipmitool"])
    uuids = RepairBmcs.load().uuids.updated(request["uuids"], request["hosts"])
    refuse_wrong_bmcs(bmcs, uuids, request["uuids"])
    changes.write(repair_bmcs.FILE, RepairBmcs(bmcs, uuids).as_text(), 0o400, secret=True)
    return changes.result(unread=unread(bmcs, uuids))
