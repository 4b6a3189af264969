"""Which nodes an admin has named, and which parts of gpufleet the cluster has."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from gpufleet.base.names import listed_addresses
from gpufleet.bench.campaign import settings as benchmarks
from gpufleet.common.hostlist import expand, fold
from gpufleet.errors import UserError
from gpufleet.protocol import settings as health_service
from gpufleet.slurm import nodes as slurm
from gpufleet.slurm.conf.model import HEADER
from gpufleet.slurm.setup.conf_files import installed_files


@dataclass(frozen=True)
class Inventory:
    names: Mapping[str, str]  # each host's name in Slurm, for the hosts of the cluster and the others
    compute: Collection[str]
    others_of_cluster: Collection[str]
    controller: str

    def host_called(self, name: str) -> str | None:
        """Slurm's name counts first, since that is the one in an alert."""
        return next((host for host, node in self.names.items() if node == name), name if name in self.names else None)


def named(text: str, variable: str, inventory: Inventory) -> list[str]:
    """Their names in Slurm."""
    names = expand(text)
    if not names:
        raise UserError(f"Name the nodes, like -e {variable}=a055 or -e '{variable}=a[017,031]'.")
    hosts = {name: inventory.host_called(name) for name in names}
    if inventory.controller in hosts.values():
        raise UserError(
            f"{inventory.controller} is Slurm's controller, so nothing was changed. "
            "To move it to other hardware, see 'A lost controller' in docs/accounting.md."
        )
    return list(dict.fromkeys(inventory.names[host] if host else name for name, host in hosts.items()))


def partitions_within(names: Collection[str], nodes: Mapping[str, slurm.Node]) -> dict[str, set[str]]:
    """Those that have no other node, with their nodes."""
    members = defaultdict(set)
    for node in nodes.values():
        for partition in node.partitions:
            members[partition].add(node.name)
    return {partition: its for partition, its in sorted(members.items()) if its.issubset(names)}


def refuse_strangers(names: Collection[str], known: Collection[str]) -> None:
    if strangers := set(names).difference(known):
        raise UserError(
            f"{fold(strangers)}: Slurm has no such node, so nothing was changed. See the names in: sinfo -N"
        )


def take_over(node: slurm.Node, reason: str) -> bool:
    """Drain it, so that nobody else's drain ends in the middle of the work. Their reason stays a part of ours."""
    if node.is_drained and node.reason.startswith(reason):
        return False
    slurm.drain(node.name, f"{reason}; before: {node.reason}" if node.reason else reason)
    return True


def installed_parts() -> dict[str, bool]:
    """On the controller. A site may have adopted only some."""
    return {
        "slurm": installed_files().get("slurm.conf", "").startswith(HEADER),
        "hosts_lines": bool(listed_addresses()),
        "health_service": health_service.SETTINGS_FILE.exists(),
        "benchmarks": benchmarks.SETTINGS_FILE.exists(),
    }
