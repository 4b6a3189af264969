"""Put new hardware into service under an existing node's name. This runs on the controller."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from gpufleet.bench.campaign.store import CampaignStore
from gpufleet.common.hostlist import fold
from gpufleet.errors import UserError
from gpufleet.node_changes import new_nodes, selection
from gpufleet.slurm import maintenance, reservations
from gpufleet.slurm import nodes as slurm
from gpufleet.slurm.power_state import PowerNote

REASON = "maintenance: being replaced"  # its first word silences the node's alerts


def plan(request: Mapping[str, Any]) -> dict[str, Any]:
    """Change nothing. `models` are the inventory names of working nodes that the new nodes should match."""
    inventory, nodes = selection.Inventory(**request["inventory"]), slurm.read_nodes()
    names = selection.named(request["nodes"], "replace_nodes", inventory)
    selection.refuse_unknown_nodes(names, nodes)
    hosts = {inventory.names[host]: host for host in inventory.compute}
    if unknown := set(names).difference(hosts):
        raise UserError(f"{fold(unknown)}: not in the inventory's group compute, so nothing was changed. Add it.")
    if whole := [name for name, members in selection.partitions_within(names, nodes).items() if len(members) > 1]:
        raise UserError(f"That is all of the partition {', '.join(whole)}, so nothing was changed. Name fewer nodes.")
    working = [node for node in nodes.values() if node.is_usable and not (node.is_powered_down or node.is_waking)]
    others = [node for node in working if node.name in hosts and node.name not in names]
    models = {(node.partitions, node.gres): hosts[node.name] for node in others}
    kinds = {(nodes[name].partitions, nodes[name].gres) for name in names}
    return {
        "hosts": [hosts[name] for name in names],
        "models": [host for kind, host in models.items() if kind in kinds],
        "has": selection.installed_parts(),
    }


def take_out(request: Mapping[str, Any]) -> dict[str, Any]:
    """A node in service is not `due`, so a second run does not erase the new hardware's history."""
    node = _read(request)
    if request["runs_slurmd"] and node.has_registered and not node.is_out_of_service:
        return {"due": False, "msg": "in service, so it was not changed. If its hardware is new, drain it first."}
    if jobs := slurm.jobs_on([node.name]):
        set_down = f"scontrol update NodeName={node.name} State=DOWN Reason=gone"
        if_gone = f"If the old hardware is gone, end them with: {set_down}"
        raise UserError(
            f"Slurm has jobs on {node.name} ({', '.join(jobs)}), so it was not changed. Check the name. "
            + ("Its slurmd runs, so wait for them to end." if request["runs_slurmd"] else if_gone)
        )
    if request["check"]:
        return {"due": False, "changed": True, "msg": "would be drained, installed, checked and put into service"}
    benchmarks = CampaignStore()  # before the drain: it fails if the state root is not mounted
    selection.take_over(node, REASON)
    PowerNote.forget(node.name)
    benchmarks.forget([node.name])
    return {"due": True, "changed": True}


def put_back(request: Mapping[str, Any]) -> dict[str, Any]:
    """Call it until `waiting_for` is empty."""
    node = _read(request)
    if not node.has_registered:
        return {"waiting_for": f"slurmd to register (the node is {node.full_state})"}
    if node.is_out_of_service and node.reason and not node.reason.startswith(REASON):
        raise UserError(f"{node.name} passes, but somebody has drained it since: {node.reason}. It stays drained.")
    reservations.delete(maintenance.reservation_of(node.name))  # from a maintenance that failed on the old hardware
    if node.is_out_of_service:
        slurm.resume(node.name)
    _, _, earlier = node.reason.partition("; before: ")
    awaits_test = node.name in new_nodes.reserved()
    return {
        "changed": True,
        "msg": f"passes its checks, and {'needs an acceptance test' if awaits_test else 'is in service'}"
        + (earlier and f". Its earlier reason was: {earlier}"),
    }


def _read(request: Mapping[str, Any]) -> slurm.Node:
    return slurm.read_nodes(request["node"])[request["node"]]
