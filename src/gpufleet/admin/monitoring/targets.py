"""List the hosts that Prometheus scrapes, with their labels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gpufleet.admin.monitoring.documents import checked_port
from gpufleet.common.hostlist import fold, natural_key
from gpufleet.errors import UserError

ROLES = ("compute", "slurm_controller", "login", "monitoring")
HOST_VARIABLES = (
    *("gpufleet_profile", "slurm_switch", "node_exporter_port"),
    *("slurm_node_name", "health_service_node_name", "base_address", "ansible_host"),
)

Groups = Mapping[str, Sequence[str]]

_NODE_EXPORTER_PORT = 9100


@dataclass(frozen=True)
class Target:
    host: str
    port: int
    labels: Mapping[str, str]

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def monitored_hosts(groups: Groups) -> list[str]:
    return sorted({host for role in ROLES for host in groups.get(role, ())}, key=natural_key)


def targets(groups: Groups, variables: Mapping[str, Mapping[str, Any]]) -> dict[str, Target]:
    """`variables` holds the HOST_VARIABLES that each host has."""
    if len(servers := groups.get("monitoring", ())) > 1:
        raise UserError(f"The group monitoring has {fold(servers)}, and each would send every alert. Keep one of them.")
    roles = {role: set(groups.get(role, ())) for role in ROLES}
    roles["standby"] = set(groups.get("slurm_controller", ())[1:])
    own_group = _smallest_groups(groups)
    found = {}
    for host in monitored_hosts(groups):
        given = variables.get(host, {})
        its_roles = [role for role, hosts in roles.items() if host in hosts]
        name = str(given.get("slurm_node_name") or host)
        labels = {
            "node": given.get("health_service_node_name") or name,  # so that it matches Slurm's metrics
            "group": own_group.get(host) or next(iter(its_roles), ""),
            "switch": given.get("slurm_switch"),
            "profile": given.get("gpufleet_profile"),
            "roles": ",".join(its_roles),
        }
        port = checked_port(given.get("node_exporter_port", _NODE_EXPORTER_PORT), f"{host}: node_exporter_port")
        found[host] = Target(_address(host, name, given), port, {key: str(it) for key, it in labels.items() if it})
    return found


def _address(host: str, name: str, given: Mapping[str, Any]) -> str:
    """An alias in the inventory may be missing from DNS."""
    if host.partition(".")[0] == name.partition(".")[0]:
        return host
    return str(given.get("base_address") or given.get("ansible_host") or (host if "." in host else name))


def _smallest_groups(groups: Groups) -> dict[str, str]:
    """Returns each host's smallest group, among the site's own groups. That one describes the host best."""
    own = [name for name in groups if name not in (*ROLES, "all", "ungrouped")]
    largest_first = sorted(own, key=lambda name: (len(groups[name]), name), reverse=True)
    return {host: name for name in largest_first for host in groups[name]}
