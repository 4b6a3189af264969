"""Find the nodes that the admin has named, and the parts of gpufleet that are installed."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from gpufleet.base.names import listed_addresses
from gpufleet.bench.campaign import settings as benchmarks
from gpufleet.common.grouping import grouped
from gpufleet.common.hostlist import expand, fold
from gpufleet.errors import UserError
from gpufleet.protocol import settings as health_service
from gpufleet.slurm import nodes as slurm
from gpufleet.slurm.conf.model import HEADER
from gpufleet.slurm.setup.conf_files import installed_files


@dataclass(frozen=True)
class Inventory:
    names: Mapping[str, str]  # each host's name in Slurm, also for hosts outside the cluster's groups
    compute: Collection[str]
    others_of_cluster: Collection[str]
    controller: str

    def host_called(self, name: str) -> str | None:
        """Slurm's name is tried first, because alerts use that name."""
        return next((host for host, node in self.names.items() if node == name), name if name in self.names else None)


def named(text: str, variable: str, inventory: Inventory) -> list[str]:
    """Return the nodes' names in Slurm."""
    names = expand(text)
    if not names:
        raise UserError(f"Name the nodes, like -e {variable}=a055 or -e '{variable}=a[017,031]'.")
    hosts = {name: inventory.host_called(name) for name in names}
    if inventory.controller in hosts.values():
        raise UserError(
            f"{inventory.controller} is Slurm's controller, so nothing was changed. "
            "To move it to other hardware, see docs/rebuild.md."
        )
    return list(dict.fromkeys(inventory.names[host] if host else name for name, host in hosts.items()))


def partitions_within(names: Collection[str], nodes: Mapping[str, slurm.Node]) -> dict[str, set[str]]:
    """Return the partitions that have only these nodes, with their nodes."""
    members = grouped((partition, node.name) for node in nodes.values() for partition in node.partitions)
    return {partition: set(its) for partition, its in sorted(members.items()) if set(its).issubset(names)}


def refuse_unknown_nodes(names: Collection[str], known: Collection[str]) -> None:
    if unknown := set(names).difference(known):
        raise UserError(f"{fold(unknown)}: Slurm has no such node, so nothing was changed. See the names in: sinfo -N")


def take_over(node: slurm.Node, reason: str) -> None:
    """Drain it with our reason, so that nobody resumes it during the work. An earlier reason is appended."""
    if not (node.is_drained and node.reason.startswith(reason)):
        slurm.drain(node.name, f"{reason}; before: {node.reason}" if node.reason else reason)


def installed_parts() -> dict[str, bool]:
    """Call it on the controller. A site may use only some parts."""
    return {
        "slurm": installed_files().get("slurm.conf", "").startswith(HEADER),
        "hosts_lines": bool(listed_addresses()),
        "health_service": health_service.SETTINGS_FILE.exists(),
        "benchmarks": benchmarks.SETTINGS_FILE.exists(),
    }
