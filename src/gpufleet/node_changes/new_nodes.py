"""Keep jobs off new nodes, until gpufleet-controller has drained them for their test. This runs on the controller.

A node gets no job before its slurmd has registered. So a playbook reserves it after slurmctld has learnt of it and
before slurmd starts. The reservation has no end, because on a new cluster gpufleet-controller is installed much later.
"""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpufleet.common.hostlist import fold
from gpufleet.common.stored import Format
from gpufleet.common.systemd import is_active
from gpufleet.errors import UserError
from gpufleet.protocol.client import Client
from gpufleet.protocol.settings import SETTINGS_FILE, ServiceSettings
from gpufleet.slurm import reservations
from gpufleet.slurm.command import SlurmError
from gpufleet.slurm.nodes import read_nodes
from gpufleet.slurm.setup.conf_files import conf_in, installed_files

RESERVATION = "gpufleet-new-nodes"

# Written before slurm.conf changes, so that the next run can finish one that was interrupted.
_PATH = Path("/var/lib/gpufleet/slurm/new-nodes.json")
_FORMAT = Format("new nodes that gpufleet-controller has not drained yet", 1)
_HAND_OVER_S = 120


def note(request: Mapping[str, Any]) -> dict[str, Any]:
    """Record the nodes that `conf` adds. `joining` are those that join a running cluster, whose jobs may be waiting."""
    known = set(conf_in(installed_files()).nodes)
    with suppress(SlurmError):
        known = set(read_nodes()) if is_active("slurmctld") else known
    wanted = set(conf_in({"slurm.conf": request["conf"]}).nodes)
    added = wanted - known
    if added and not request["check"]:
        _save((_load() & wanted) | added)
    message = f"{fold(added)}: new, so no job runs there before an acceptance test has passed" if added else ""
    return {"changed": bool(added), "joining": sorted(added) if known else [], "msg": message}


def reserve(request: Mapping[str, Any]) -> dict[str, Any]:
    """Reserve the nodes that were noted, and those in `nodes`."""
    if request["check"] or not (new := _load().union(request["nodes"])):
        return {"changed": False}
    _save(new)
    already, new = reserved(), new & set(read_nodes())
    if is_needed := not already.issuperset(new):
        if already:
            reservations.set_nodes(RESERVATION, sorted(new | already))
        else:
            reservations.create(RESERVATION, sorted(new), "root", "infinite", reservations.FOR_MAINTENANCE)
    message = f"{fold(new)}: in the reservation {RESERVATION}, until health-service.yml has drained them for their test"
    return {"changed": is_needed, "msg": message if new else ""}


def hand_over(request: Mapping[str, Any]) -> dict[str, Any]:
    """Let gpufleet-controller drain the new nodes, and only then end their reservation."""
    if request["check"] or not (noted := _load()):
        return {"changed": False}
    settings, new = ServiceSettings.load(SETTINGS_FILE), noted & set(read_nodes())
    drained = _have_drained(new) if settings.accept_new_nodes and new else []
    reservations.delete(RESERVATION)
    _PATH.unlink()
    by_hand = f"Test them on the controller with: gpufleet accept '{fold(drained)}'"
    next_step = "gpufleet tests them now. Follow that with: gpufleet status" if settings.repair else by_hand
    message = f"{fold(drained)}: drained until an acceptance test has passed. {next_step}"
    return {"changed": True, "msg": message if drained else ""}


def _have_drained(new: Collection[str]) -> list[str]:
    """It takes no node that serves already, and a reserved node may look like one for a few seconds."""
    deadline, expected = time.monotonic() + _HAND_OVER_S, reserved().intersection(new)
    while True:
        try:
            answer = Client.of_this_cluster().ask("new-nodes", nodes=sorted(new))
            if not (waiting := expected.union(answer["waiting"]).difference(answer["drained"])):
                return list(answer["drained"])
            cause = f"It has not drained {fold(waiting)}."
        except UserError as error:
            cause = str(error)
        if time.monotonic() > deadline:
            raise UserError(
                f"gpufleet-controller has not taken over the new nodes, so the reservation {RESERVATION} still keeps "
                f"jobs away. Run playbooks/health-service.yml again. The cause: {cause}"
            )
        time.sleep(1)


def reserved() -> set[str]:
    return set(reservations.starting_with(RESERVATION).get(RESERVATION, ()))


def _load() -> set[str]:
    return _FORMAT.load(_PATH, lambda saved: set(saved["nodes"])) if _PATH.exists() else set()


def _save(names: Collection[str]) -> None:
    _FORMAT.save(_PATH, {"nodes": sorted(names)}, make_folder=True)
