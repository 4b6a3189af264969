"""Put nodes into groups, so that each variable is written once."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping, Sequence

from gpufleet.admin.importing.inventory import Inventory, Variables
from gpufleet.common.grouping import grouped


def assign_variables(inventory: Inventory, variables: Mapping[str, Variables]) -> None:
    """Each child of `compute` is one kind of node. It gets the most common values, and subgroups get the rest."""
    first, *others = variables.values()
    of_all = {name: value for name, value in first.items() if all(each.get(name) == value for each in others)}
    inventory.group_vars["compute"] = of_all
    for kind in list(inventory.children["compute"]):
        rest = {host: _without(variables[host], of_all) for host in inventory.groups[kind]}
        of_kind = _most_common(list(rest.values()))
        inventory.group_vars[kind].update(of_kind)
        _split(inventory, kind, {host: _without(own, of_kind) for host, own in rest.items()})


def _split(inventory: Inventory, kind: str, variables: Mapping[str, Variables]) -> None:
    alike = grouped((_fingerprint(own), host) for host, own in variables.items() if own)
    moved: set[str] = set()
    for hosts in alike.values():
        if len(hosts) == 1:
            inventory.host_vars[hosts[0]] = variables[hosts[0]]
        else:
            number = len(inventory.children.get(kind, ())) + 1
            inventory.group_vars[inventory.add_group(f"{kind}_part{number}", hosts, kind)] = variables[hosts[0]]
            moved.update(hosts)
    inventory.groups[kind] = [host for host in variables if host not in moved]


def _fingerprint(value: object) -> str:
    return json.dumps(value, sort_keys=True)


def _most_common(every: Sequence[Variables]) -> Variables:
    """A subgroup can change a variable but cannot unset it, so this takes only variables that every node has."""
    found = {}
    for name in (name for name in every[0] if all(name in each for each in every)):
        values = {_fingerprint(each[name]): each[name] for each in every}
        most_common, count = Counter(_fingerprint(each[name]) for each in every).most_common(1)[0]
        if 2 * count > len(every):
            found[name] = values[most_common]
    return found


def _without(variables: Variables, inherited: Variables) -> Variables:
    return {name: value for name, value in variables.items() if inherited.get(name) != value}


def groups_for(inventory: Inventory, hosts: Sequence[str], wanted_name: str) -> list[str]:
    """Returns the groups that contain exactly these hosts. Adds a group if there are none."""
    wanted = set(hosts)
    groups = _within(inventory, "compute", wanted)
    if sum(len(inventory.members(group)) for group in groups) == len(wanted):
        return groups
    same = (
        name for name, members in inventory.groups.items() if name.startswith("partition_") and {*members} == wanted
    )
    return [next(same, "") or inventory.add_group(f"partition_{wanted_name}", hosts)]


def _within(inventory: Inventory, group: str, hosts: set[str]) -> list[str]:
    if hosts.issuperset(inventory.members(group)):
        return [group]
    return [found for child in inventory.children.get(group, ()) for found in _within(inventory, child, hosts)]
