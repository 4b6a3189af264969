"""Refuse an inventory that Ansible has read only in part, or wrongly. It contacts no host."""

from __future__ import annotations

from typing import Any

from ansible.inventory.manager import IGNORED
from ansible.vars.plugins import get_vars_from_inventory_sources

from gpufleet.admin.inventory import inventory_files
from gpufleet.admin.slurm.spelling import misspelt
from gpufleet.errors import UserError

from ..plugin_utils.action import FleetAction
from ..plugin_utils.run_cache import built_once
from ..plugin_utils.specs import all_options
from ..plugin_utils.typed_variables import TYPED


class ActionModule(FleetAction):
    _requires_connection = False

    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> None:
        found = built_once("inventory-files", lambda: self._problems(variables).encode(errors="replace"))
        prefixes = tuple(arguments["prefixes"])
        problems = found.read_text(encoding="utf-8") or self._misspelt(variables, prefixes)
        if problems := problems or self._unclear(variables, prefixes):
            raise UserError(f"The inventory has mistakes, so no host was changed.\n{problems}")

    def _problems(self, variables: dict[str, Any]) -> str:
        manager = variables["hostvars"]._inventory
        parsed = list(filter(None, manager._inventory.processed_sources))  # a folder leaves None
        of_files = list(inventory_files.problems(manager._sources, parsed, IGNORED, TYPED.kinds.variables))
        return "\n".join(of_files or inventory_files.odd_names(variables["groups"]["all"]))

    def _misspelt(self, variables: dict[str, Any], prefixes: tuple[str, ...]) -> str:
        """A playbook that accepts any inventory checks only the names that begin like its own variables."""
        if not prefixes:
            return ""
        manager = variables["hostvars"]._inventory
        entities = [*manager.groups.values(), *manager.hosts.values()]
        given = {name: value for entity in entities for name, value in entity.vars.items()}
        given |= get_vars_from_inventory_sources(self._loader, manager._sources, entities, "task")
        own = variables.get("gpufleet_own_variables", given.get("gpufleet_own_variables", []))
        names = [name for name in given if name.lower().startswith(prefixes)]
        return "\n".join(misspelt({"all": names}, all_options(), self._templar.template(own)))

    def _unclear(self, variables: dict[str, Any], prefixes: tuple[str, ...]) -> str:
        """Check each file separately, because only there does a variable's name still have its file and line."""
        checked = (*prefixes, "gpufleet") if prefixes else ("",)

        def problems_in(*sources: dict[str, Any]) -> str:
            return "\n".join(
                dict.fromkeys(problem for source in sources for problem in TYPED.problems(source, checked))
            )

        def of_the_inventory() -> bytes:
            manager = variables["hostvars"]._inventory
            entities = [*manager.groups.values(), *manager.hosts.values()]
            get_vars_from_inventory_sources(self._loader, manager._sources, entities, "task")  # fills the cache
            files = (content for content in self._loader._FILE_CACHE.values() if isinstance(content, dict))
            return problems_in(*(entity.vars for entity in entities), *files).encode(errors="replace")

        found = built_once(f"unclear-{'-'.join(checked)}", of_the_inventory).read_text(encoding="utf-8")
        return found or problems_in(self._task.get_variable_manager().extra_vars, self._task.get_play().vars)
