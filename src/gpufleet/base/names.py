"""Check that a host's names in the inventory and in Slurm agree, and build the cluster's lines for /etc/hosts."""

from __future__ import annotations

import ipaddress
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpufleet.common.files import text_of
from gpufleet.common.hostlist import natural_key, short_name
from gpufleet.errors import UserError
from gpufleet.slurm.conf.model import parse
from gpufleet.slurm.host_roles import HostRoles
from gpufleet.slurm.setup.conf_files import installed_files
from gpufleet.slurm.setup.daemon_status import runs_jobs

HOSTS_FILE = Path("/etc/hosts")


@dataclass(frozen=True)
class Names:
    inventory: str
    node: str  # in Slurm
    stated_host_name: str = ""  # NodeHostname
    address: str = ""

    @property
    def host_name(self) -> str:
        """The inventory's name if that only adds a domain, and otherwise the name in Slurm."""
        name = self.stated_host_name or self.node
        return self.inventory if short_name(self.inventory) == name else name

    @property
    def own(self) -> list[str]:
        """The names that Slurm and the host itself use."""
        return list(dict.fromkeys([self.host_name, short_name(self.host_name), self.node]))


def refuse_another_name(names: Names, member: HostRoles) -> None:
    """Under a wrong name, a drain, a verdict or an alert would go to no node, or to the wrong one."""
    if member.nodes and names.node not in member.nodes:
        raise UserError(_wrong_name_message(names, member.nodes[0]))


def new_host_name(request: Mapping[str, Any]) -> dict[str, Any]:
    """The `name` to give this host, or none. Slurm's daemons find their place in slurm.conf by the host's name."""
    names, member = Names(**request), HostRoles.of_this_host()
    if member.short_name == short_name(names.host_name):
        return {"name": ""}
    refuse_another_name(names, member)
    if member.nodes and not names.stated_host_name:
        return {"name": ""}  # slurm.conf, or slurmd -N, already maps its host name to this node
    if member.nodes:
        raise UserError(
            f"{names.inventory} is the node {names.node} under the host name {member.short_name}, and its slurmd would "
            f"not start as {names.stated_host_name}. Write `NodeHostname: {member.short_name}` in slurm_node_settings."
        )
    if member.is_member or runs_jobs():
        raise UserError(_wrong_name_message(names, member.short_name))
    return {"name": names.host_name}


def _wrong_name_message(names: Names, name: str) -> str:
    if short_name(names.inventory) == name:
        fix = 'Add to group_vars/all: slurm_node_name: "{{ inventory_hostname_short }}"'
    else:
        fix = f"If its address is right, add to its line in the inventory: slurm_node_name={name}"
    return f"Slurm knows {names.inventory} as {name}, not as {names.node}. {fix}"


def listed_addresses() -> dict[tuple[str, ...], str]:
    """What gpufleet has put into /etc/hosts: the address for each line's names."""
    block = text_of(HOSTS_FILE).partition("# BEGIN gpufleet\n")[2].partition("# END gpufleet")[0]
    return {tuple(names): address for address, *names in filter(None, map(str.split, block.splitlines()))}


def departed_nodes(request: Mapping[str, Any]) -> dict[str, str]:
    """The addresses of nodes that have left the inventory. They stay in /etc/hosts while slurm.conf has them."""
    in_slurm, staying = parse(installed_files().get("slurm.conf", "")).nodes, set(request["names"])
    return {
        names[0]: address
        for names, address in listed_addresses().items()
        if any(name in in_slurm and name not in staying for name in names) and names[0] not in staying
    }


def hosts_lines(hosts: Collection[Names]) -> str:
    """A host that the inventory gives no IP address is left to DNS. An alias never hides another host's own name."""
    taken = {name for host in hosts for name in host.own}
    lines = []
    for host in sorted(filter(_needs_a_line, hosts), key=lambda host: natural_key(host.host_name)):
        aliases = [] if _is_address(host.inventory) else [host.inventory, short_name(host.inventory)]
        words = [host.address, *host.own, *(alias for alias in aliases if alias not in taken)]
        lines.append(" ".join(dict.fromkeys(words)))
    return "\n".join(lines)


def _needs_a_line(host: Names) -> bool:
    is_reachable = _is_address(host.address) and not ipaddress.ip_address(host.address).is_loopback
    return is_reachable and not _is_address(host.host_name)


def _is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True
