"""Remove nodes from the cluster permanently. All steps except `stop_daemons` run on the controller."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from gpufleet.base.names import listed_addresses
from gpufleet.common import convert
from gpufleet.common.changes import Changes
from gpufleet.common.hostlist import fold
from gpufleet.common.state_root import state_folder
from gpufleet.common.stored import Format
from gpufleet.common.systemd import is_active
from gpufleet.common.tools import attempt
from gpufleet.errors import UserError
from gpufleet.node_changes import selection
from gpufleet.slurm import nodes as slurm
from gpufleet.slurm.host_roles import HostRoles
from gpufleet.slurm.setup.daemon_status import runs_jobs

REASON = "maintenance: being retired"  # its first word silences the node's alerts

_FORMAT = Format("gpufleet retired node", 1)


@dataclass(frozen=True)
class Machine:
    """A retired node is recorded, so that a later run can still reach it, and knows that its name is not a typo."""

    node: str
    host_name: str
    address: str

    @classmethod
    def of(cls, node: slurm.Node) -> Machine:
        host_name = node.host_name or node.name
        addresses = (address for names, address in listed_addresses().items() if host_name in names)
        return cls(node.name, host_name, next(addresses, host_name))

    @classmethod
    def retired(cls) -> dict[str, Machine]:
        files = state_folder("retired").glob("*.json")
        return {path.stem: _FORMAT.load(path, lambda saved: convert.from_json(cls, saved)) for path in files}

    def save(self) -> None:
        _FORMAT.save(state_folder("retired") / f"{self.node}.json", asdict(self), make_folder=True)


def plan(request: Mapping[str, Any]) -> dict[str, Any]:
    """Change nothing. Each of the `machines` has the `target` by which Ansible reaches it."""
    inventory, nodes = selection.Inventory(**request["inventory"]), slurm.read_nodes()
    parts = selection.installed_parts()
    names = selection.named(request["nodes"], "retire_nodes", inventory)
    machines = {**Machine.retired(), **{name: Machine.of(nodes[name]) for name in names if name in nodes}}
    selection.refuse_unknown_nodes(names, machines)
    if emptied := selection.partitions_within(names, nodes):
        raise UserError(
            f"That is all of the partition {', '.join(emptied)}, so nothing was changed. To remove a partition, "
            "drain its nodes, wait for its jobs, take it out of the inventory and run playbooks/site.yml."
        )
    hosts = {name: inventory.host_called(name) for name in names}
    if listed := {*inventory.compute, *inventory.others_of_cluster}.intersection(hosts.values()):
        raise UserError(
            f"The inventory still has {fold(listed)} in the cluster, so the next run would bring it back. Delete its "
            "line, or move it to a group of its own such as [retired], and run this again. Nothing was changed."
        )
    unnamed = nodes.keys() - {*names, *(inventory.names[host] for host in inventory.compute)}
    if unnamed and parts["slurm"]:
        raise UserError(
            f"The inventory also lacks {fold(unnamed)}, which would leave Slurm too. Add it to retire_nodes, "
            "or put it back into the inventory. Nothing was changed."
        )
    targets = [{**asdict(machines[name]), "target": hosts[name] or machines[name].address} for name in names]
    return {"nodes": names, "machines": targets, "has": parts}


def take_out(request: Mapping[str, Any]) -> dict[str, Any]:
    """Call it until `waiting_for` is empty."""
    nodes = {name: node for name, node in slurm.read_nodes().items() if name in request["nodes"]}
    if not nodes:
        return {"is_empty": True}
    if pending := slurm.jobs_waiting_for(nodes):
        raise UserError(
            f"Pending jobs request {fold(nodes)} by name, and Slurm would cancel them: {', '.join(pending)}. "
            "For each, run `scontrol update JobId=ID ReqNodeList=` or cancel it. Then run this again."
        )
    if not request["check"]:
        for node in nodes.values():
            Machine.of(node).save()
            selection.take_over(node, REASON)
    jobs = slurm.jobs_on(nodes)
    waiting_for = f"jobs to end ({', '.join(jobs)})" if jobs else ""
    if request["check"]:
        wait = f", after waiting for {waiting_for}" if jobs else ""
        return {"changed": True, "is_empty": not jobs, "msg": f"would be drained and retired{wait}"}
    return {"changed": True, "is_empty": True, "waiting_for": waiting_for}


def stop_daemons(request: Mapping[str, Any]) -> dict[str, Any]:
    """This runs on the node. It checks first that the address does not belong to another machine by now."""
    host, changes = HostRoles.of_this_host(), Changes(request)
    has_same_name = not host.nodes and host.short_name == request["host_name"].partition(".")[0]
    if host.is_controller or not (has_same_name or host.nodes == (request["node"],)):
        raise UserError(f"its address leads to {host.host_name}, which is another host or has other roles in Slurm")
    if runs_jobs():
        raise UserError("a job still has processes on it")
    for unit in request["units"]:
        if is_active(unit) or attempt("systemctl", "is-enabled", unit).stdout.strip() == "enabled":
            changes.run("systemctl", "disable", "--now", unit)
    return changes.result()


def confirm(request: Mapping[str, Any]) -> dict[str, Any]:
    if request["check"]:
        return {}
    if remaining := fold(slurm.read_nodes().keys() & set(request["nodes"])):
        raise UserError(
            f"{remaining} is drained and has no jobs, but is still in slurm.conf, which gpufleet did not write. "
            "To finish, remove it from slurm.conf on every host, and restart slurmctld and each slurmd."
        )
    return {"msg": "retired"}
