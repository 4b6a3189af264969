"""The role slurm calls these functions on the controller, to refuse a wrong BMC address before Slurm can use it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from gpufleet.common.changes import Changes
from gpufleet.errors import UserError
from gpufleet.power import identity
from gpufleet.power.bmc import MAX_AT_ONCE, BmcError
from gpufleet.power.identity import UnverifiedBmcError, Uuids
from gpufleet.power.programs import switch_for
from gpufleet.power.settings import PowerSettings
from gpufleet.slurm.setup.conf_files import slurm_user
from gpufleet.slurm.setup.summary import folded


def match_bmcs(request: Mapping[str, Any]) -> dict[str, Any]:
    """Refuse a BMC of another node. A BMC that does not answer passes: it is checked before each power-off.

    Only the nodes in request["uuids"] are checked, so that a node in repair does not block the others.
    """
    settings, uuids = PowerSettings.from_json(request["settings"]), _known(request)

    def problem_of(name: str) -> str:
        try:
            uuids.require_unique(name)
            with suppress(BmcError):
                uuids.require_own(name, switch_for(settings, name).system_uuid())
        except UnverifiedBmcError as error:
            return str(error)
        return ""

    checked = [name for name, bmc in settings.bmcs.items() if bmc.needs_uuid_check]
    reached = [name for name in checked if name in request["uuids"]]
    with ThreadPoolExecutor(MAX_AT_ONCE) as pool:
        problems = [(name, problem) for name, problem in zip(reached, pool.map(problem_of, reached)) if problem]
    if problems:
        raise UserError("\n".join(["Refused, because the wrong node could be switched off.", *folded(problems)]))
    return {"changed": False}


def remember_uuids(request: Mapping[str, Any]) -> dict[str, Any]:
    """Save the UUIDs for the suspend program. `unread` lists the nodes whose UUID is still unknown."""
    changes, uuids = Changes(request), _known(request)
    document = {"format": identity.FORMAT.name, "version": identity.FORMAT.version, "hosts": uuids.by_host}
    changes.folder(identity.UUIDS_FILE.parent)
    changes.write(identity.UUIDS_FILE, json.dumps(document, indent=1, sort_keys=True), 0o400, slurm_user())
    bmcs = PowerSettings.from_json(request["settings"]).bmcs
    return changes.result(unread=[name for name in bmcs if bmcs[name].needs_uuid_check and name not in uuids.by_host])


def _known(request: Mapping[str, Any]) -> Uuids:
    """A host that this run did not reach keeps its UUID, unless its mainboard has moved to one that it did reach."""
    read, taken = request["uuids"], set(request["uuids"].values())
    earlier = Uuids.load().by_host
    return Uuids({host: earlier[host] for host in request["hosts"] if earlier.get(host, "") not in {"", *taken}} | read)
