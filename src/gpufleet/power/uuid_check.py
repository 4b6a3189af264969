"""The roles call these functions on the controller, to refuse a wrong BMC address before anything can use it."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from gpufleet.common.changes import Changes
from gpufleet.errors import UserError
from gpufleet.power import identity
from gpufleet.power.bmc import MAX_AT_ONCE, Bmc, BmcError
from gpufleet.power.identity import UnverifiedBmcError, Uuids
from gpufleet.power.settings import PowerSettings
from gpufleet.power.switching import switch_of
from gpufleet.slurm.setup.conf_files import slurm_user
from gpufleet.slurm.setup.summary import folded


def match_bmcs(request: Mapping[str, Any]) -> dict[str, Any]:
    refuse_wrong_bmcs(PowerSettings.from_json(request["settings"]).bmcs, _known(request), request["uuids"])
    return {"changed": False}


def remember_uuids(request: Mapping[str, Any]) -> dict[str, Any]:
    """Save the UUIDs for the suspend program. `unread` lists the nodes whose UUID is still unknown."""
    changes, uuids = Changes(request), _known(request)
    document = {"format": identity.FORMAT.name, "version": identity.FORMAT.version, "hosts": uuids.by_host}
    changes.folder(identity.UUIDS_FILE.parent)
    changes.write(identity.UUIDS_FILE, json.dumps(document, indent=1, sort_keys=True), 0o400, slurm_user())
    return changes.result(unread=unread(PowerSettings.from_json(request["settings"]).bmcs, uuids))


def refuse_wrong_bmcs(bmcs: Mapping[str, Bmc], uuids: Uuids, reached: Collection[str]) -> None:
    """Refuse a BMC of another node. A BMC that does not answer passes: it is checked before each power-off.

    Only the nodes that this run has reached are checked, so that a node in repair does not block the others.
    """

    def problem_of(name: str) -> str:
        try:
            uuids.require_unique(name)
            with suppress(BmcError):
                uuids.require_own(name, switch_of(bmcs[name], name).system_uuid())
        except UnverifiedBmcError as error:
            return str(error)
        return ""

    checked = [name for name, bmc in bmcs.items() if bmc.needs_uuid_check and name in reached]
    with ThreadPoolExecutor(MAX_AT_ONCE) as pool:
        problems = [(name, problem) for name, problem in zip(checked, pool.map(problem_of, checked)) if problem]
    if problems:
        raise UserError("\n".join(["Refused, because the wrong node could be switched off.", *folded(problems)]))


def unread(bmcs: Mapping[str, Bmc], uuids: Uuids) -> list[str]:
    return [name for name, bmc in bmcs.items() if bmc.needs_uuid_check and name not in uuids.by_host]


def _known(request: Mapping[str, Any]) -> Uuids:
    return Uuids.load().updated(request["uuids"], request["hosts"])
