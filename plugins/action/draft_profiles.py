"""Draft the hardware profiles from the figures that the play's hosts have registered."""

from __future__ import annotations

from typing import Any

from gpufleet.admin.site import draft
from gpufleet.common.hostlist import fold
from gpufleet.errors import UserError

from ..plugin_utils.action import FleetAction
from ..plugin_utils.variables import plain


class ActionModule(FleetAction):
    _requires_connection = False

    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> None:
        groups, named = plain(variables["groups"]), arguments["groups"]
        chosen = draft.groups_to_draft(groups, named.replace(",", " ").split() if isinstance(named, str) else named)
        wanted = {host for group in chosen for host in groups[group]}
        results = self.registered(arguments["registered"], variables["ansible_play_hosts_all"])
        figures = {host: result["figures"] for host, result in results.items() if "figures" in result}
        missed = wanted - figures.keys()
        unmeasured = {host: result.get("msg", "no result") for host, result in results.items() if host in missed}
        measured = {group: {host: figures[host] for host in groups[group] if host in figures} for group in chosen}
        drafts = [draft.Draft(group, nodes) for group, nodes in measured.items() if nodes]
        text = draft.as_inventory(drafts) if drafts else ""
        self.show(f"{text}\n{draft.as_text(drafts, unmeasured, [] if named else results.keys() - wanted)}")
        if not drafts:
            raise UserError("No host of those groups was measured, so there is no draft.")
        sources = variables["ansible_inventory_sources"]
        self.show("\n" + draft.save(text, arguments["file"], sources, self._task.check_mode))
        if unmeasured:
            raise UserError(f"{fold(unmeasured)} could not be measured, so the draft ignores them.")
