"""Report every mistake in the inventory, without contacting a host."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ansible.vars.plugins import get_vars_from_inventory_sources

from gpufleet.admin.slurm.spelling import misspelt
from gpufleet.errors import UserError
from gpufleet.slurm.setup.summary import folded

from ..plugin_utils.action import FleetAction
from ..plugin_utils.run_cache import built_once
from ..plugin_utils.slurm_inventory import read_power_settings
from ..plugin_utils.specs import all_options


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> None:
        # site.yml imports this check several times.
        problems = built_once("inventory-problems", lambda: "\n".join(self._problems(variables)).encode()).read_text()
        if problems:
            raise UserError(f"The inventory has mistakes, so no host was changed.\n{problems}")

    def _problems(self, variables: Mapping[str, Any]) -> Iterator[str]:
        hostvars, registered = variables["hostvars"], self._task.get_variable_manager()._nonpersistent_fact_cache
        names = {
            host: [name for name in hostvars.raw_get(host) if name not in registered.get(host, ())]
            for host in variables["groups"]["all"]
        }
        own = self._templar.template(variables.get("gpufleet_own_variables", []))
        yield from misspelt(names, all_options(), own)
        yield from folded(self._conflicting_profiles(variables))
        try:
            read_power_settings(self._task, variables)
        except UserError as error:
            yield str(error)

    def _conflicting_profiles(self, variables: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        """A host listed in two unrelated groups would silently get the profile of the one that sorts last."""
        inventory = variables["hostvars"]._inventory

        def profile_of(entity: Any) -> Any:
            from_files = get_vars_from_inventory_sources(self._loader, inventory._sources, [entity], "task")
            return from_files.get("gpufleet_profile", entity.vars.get("gpufleet_profile"))

        profiles = {group: profile for group in inventory.groups.values() if (profile := profile_of(group))}
        for name in variables["groups"].get("compute", []):
            host = inventory.get_host(name)
            groups = {group for group in host.get_groups() if group in profiles}
            nearest = groups - {ancestor for group in groups for ancestor in group.get_ancestors()}
            if len({str(profiles[group]) for group in nearest}) > 1 and not profile_of(host):
                both = " and ".join(sorted(group.name for group in nearest))
                yield name, f"listed in both {both}, whose gpufleet_profile differs. Keep it in one."
