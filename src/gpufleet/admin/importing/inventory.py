"""Hold the imported inventory in memory, before it is written to files."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Variables = dict[str, Any]

OUR_GROUPS = ("slurm_controller", "login", "compute", "monitoring")
_RESERVED_BY_ANSIBLE = ("all", "ungrouped", "localhost")
_PLAIN_NUMBER = re.compile(r"0|[1-9][0-9]{0,17}")


class Commented(NamedTuple):
    """A value, and the comment to write beside it."""

    value: Any
    comment: str


@dataclass
class Inventory:
    hosts: dict[str, Variables] = field(default_factory=dict)  # with the variables on each one's line
    groups: dict[str, list[str]] = field(default_factory=dict)  # the hosts that each lists itself
    children: dict[str, list[str]] = field(default_factory=dict)
    group_vars: dict[str, Variables] = field(default_factory=dict)
    host_vars: dict[str, Variables] = field(default_factory=dict)
    profiles: dict[str, Variables] = field(default_factory=dict)
    slurm: Variables = field(default_factory=dict)  # for the whole cluster

    def add_group(self, wanted_name: str, hosts: Iterable[str], parent: str = "", taken: Iterable[str] = ()) -> str:
        """Returns the group's name, which is valid in Ansible and not used by a host or another group."""
        name = self.free_name(re.sub(r"[^A-Za-z0-9]+", "_", wanted_name).strip("_").lower(), taken)
        self.groups[name] = list(hosts)
        if parent:
            self.children.setdefault(parent, []).append(name)
        return name

    def free_name(self, wanted_name: str, taken: Iterable[str] = ()) -> str:
        reserved, name, number = {*OUR_GROUPS, *_RESERVED_BY_ANSIBLE, *taken}, wanted_name, 1
        while name in reserved or name in self.groups or name in self.hosts:
            number += 1
            name = f"{wanted_name}_{number}"
        return name

    def members(self, group: str) -> list[str]:
        below = (host for child in self.children.get(group, ()) for host in self.members(child))
        return [*self.groups.get(group, ()), *below]

    def variables_by_host(self) -> dict[str, Variables]:
        """Merges as Ansible does: a child group wins over its parents, and a host wins over all groups."""
        found: dict[str, Variables] = {host: {} for host in self.hosts}
        groups = ["compute"]
        for group in groups:
            groups += self.children.get(group, ())
            for host in self.members(group):
                found[host].update(self.group_vars.get(group, {}))
        own = {host: {**found[host], **self.hosts[host], **self.host_vars.get(host, {})} for host in found}
        return dict(without_comments(own))


def without_comments(value: Any) -> Any:
    if isinstance(value, Commented):
        return without_comments(value.value)
    return {key: without_comments(item) for key, item in value.items()} if isinstance(value, dict) else value


def typed(text: str) -> int | str:
    """Converts text to a number if the number is written the same way, so that YAML needs no quotes."""
    return int(text) if _PLAIN_NUMBER.fullmatch(text) else text
