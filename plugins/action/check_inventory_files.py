"""Refuse an inventory that Ansible has read only in part, or wrongly. It contacts no host."""

from __future__ import annotations

from typing import Any

from ansible.inventory.manager import IGNORED
from ansible.vars.plugins import get_vars_from_inventory_sources

from gpufleet.admin.inventory import inventory_files
from gpufleet.errors import UserError

from ..plugin_utils.action import FleetAction
from ..plugin_utils.run_cache import built_once
from ..plugin_utils.spelling import misspelt_variables
from ..plugin_utils.typed_variables import TYPED


class ActionModule(FleetAction):
    _requires_connection = False

    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        found = built_once("inventory-files", lambda: self._problems(variables).encode(errors="replace"))
        prefixes = tuple(arguments["prefixes"])
        problems = found.read_text(encoding="utf-8") or self._misspelt(variables, prefixes)
        if problems := problems or self._unclear(variables, prefixes):
            raise UserError(f"The inventory cannot be trusted, so no host was touched.\n{problems}")
        return {"changed": False}

    def _problems(self, variables: dict[str, Any]) -> str:
        manager = variables["hostvars"]._inventory
        parsed = list(filter(None, manager._inventory.processed_sources))  # a folder leaves None
        of_files = list(inventory_files.problems(manager._sources, parsed, IGNORED, TYPED.kinds.variables))
        return "\n".join(of_files or inventory_files.odd_names(variables["groups"]["all"]))

    def _misspelt(self, variables: dict[str, Any], prefixes: tuple[str, ...]) -> str:
        """For a playbook that takes any inventory, and so judges only the names that look like its own."""
        if not prefixes:
            return ""
        manager = variables["hostvars"]._inventory
        entities = [*manager.groups.values(), *manager.hosts.values()]
        given = {name: value for entity in entities for name, value in entity.vars.items()}
        given |= get_vars_from_inventory_sources(self._loader, manager._sources, entities, "task")
        own = variables.get("gpufleet_own_variables", given.get("gpufleet_own_variables", []))
        names = [name for name in given if name.lower().startswith(prefixes)]
        return "\n".join(misspelt_variables({"all": names}, self._templar.template(own))) if names else ""

    def _unclear(self, variables: dict[str, Any], prefixes: tuple[str, ...]) -> str:
        """Each source by itself, where a variable's name still has the file and line of its value."""
        judged = (*prefixes, "gpufleet") if prefixes else ("",)

        def problems_in(*sources: dict[str, Any]) -> str:
            return "\n".join(dict.fromkeys(problem for source in sources for problem in TYPED.problems(source, judged)))

        def of_the_inventory() -> bytes:
            manager = variables["hostvars"]._inventory
            entities = [*manager.groups.values(), *manager.hosts.values()]
            get_vars_from_inventory_sources(self._loader, manager._sources, entities, "task")  # fills the cache
            files = (content for content in self._loader._FILE_CACHE.values() if isinstance(content, dict))
            return problems_in(*(entity.vars for entity in entities), *files).encode(errors="replace")

        found = built_once(f"unclear-{'-'.join(judged)}", of_the_inventory).read_text(encoding="utf-8")
        return found or problems_in(self._task.get_variable_manager().extra_vars, self._task.get_play().vars)
