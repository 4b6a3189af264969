"""Tell a host's firewall who its clients are, from the inventory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from gpufleet.errors import UserError
from gpufleet.system.firewall.rules import Ports

from .node_names import SLURM_GROUPS, node_name
from .variables import plain

_EVERY_GROUP = (*SLURM_GROUPS, "monitoring")


def firewall_request(arguments: Mapping[str, Any], variables: Mapping[str, Any]) -> dict[str, Any]:
    """The task's `ports` are for the groups in `clients`, and its `public_ports` for anyone."""
    host = variables["inventory_hostname"]
    around = surroundings(variables, host, arguments.get("clients", _EVERY_GROUP))
    openings = [
        {"ports": _checked(arguments.get("ports", ())) if around["clients"] else [], "clients": around["clients"]},
        {"ports": _checked(arguments.get("public_ports", ())), "clients": []},
    ]
    return {
        "openings": [opening for opening in openings if opening["ports"]],
        "trust": around["trust"],
        "zone": str(variables["hostvars"][host].get("base_firewall_zone") or ""),
    }


def surroundings(variables: Mapping[str, Any], host: str, groups: Sequence[str] = SLURM_GROUPS) -> dict[str, Any]:
    """The firewall's clients and trusted networks. The first and the last host of a group represent the group."""
    members, hostvars = plain(variables["groups"]), variables["hostvars"]
    others = {name for group in groups for name in members.get(group, ())} - {host}
    kinds = ([name for name in names if name in others] for names in members.values())
    clients = sorted({name for kind in kinds if kind for name in (kind[0], kind[-1])})
    trust = plain(hostvars[host].get("base_firewall_trusted_networks") or [])
    if not isinstance(trust, list):
        raise UserError(f"base_firewall_trusted_networks is {trust!r}. Make it a list, like [10.0.0.0/16].")
    node_addresses = [[str(address)] for name in clients if (address := hostvars[name].get("slurm_node_address"))]
    return {"clients": [*(_names_of(hostvars[name]) for name in clients), *node_addresses], "trust": trust}


def _names_of(variables: Mapping[str, Any]) -> list[str]:
    address = variables.get("base_address") or variables.get("ansible_host")
    return [node_name(variables), *([str(address)] if address else [])]


def _checked(ports: Sequence[Any]) -> list[str]:
    return [str(Ports.parse(str(text))) for text in ports]
