"""Choose the nodes that a campaign tests, from its options and the nodes' states in Slurm."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from gpufleet.bench.campaign.settings import Machine
from gpufleet.bench.campaign.suites import Suite
from gpufleet.common.hostlist import expand, fold, natural_key
from gpufleet.errors import UserError
from gpufleet.slurm.nodes import Node

PARTNERS = 3  # enough to show what is typical, even if one of them is bad
_ASLEEP = frozenset({"POWERED_DOWN", "POWERING_DOWN", "POWER_DOWN"})


@dataclass(frozen=True)
class CampaignOptions:
    suite: str
    nodes: str = ""
    among: str = ""
    partition: str = ""
    reservation: str = ""
    all_pairs: bool = False
    fio_together: bool = False
    save_baseline: bool = False
    new_baseline: bool = False


@dataclass(frozen=True)
class NodeSelection:
    tested: list[str]
    retested: list[str] = field(default_factory=list)  # the nodes in `tested` that gpufleet has drained
    partners: list[str] = field(default_factory=list)  # idle nodes to pair and compare the retested nodes with
    left_out: dict[str, str] = field(default_factory=dict)

    @property
    def hosts(self) -> list[str]:
        return sorted([*self.tested, *self.partners], key=natural_key)

    def for_suite(self, suite: Suite, machines: Mapping[str, Machine]) -> NodeSelection:
        """Leave out the nodes that the suite has no test for, such as CPU nodes in a suite without fio."""
        with_nccl = {host for host in self.tested if suite.nccl and machines[host].gpus}
        with_fio = {host for host in self.tested if suite.fio and machines[host].filesystems}
        without_test = set() if suite.training else set(self.tested) - with_nccl - with_fio
        return self._without(without_test, "the suite has no test for it")

    def one_of_each_kind(self, machines: Mapping[str, Machine]) -> NodeSelection:
        firsts = {machines[host].hardware: host for host in reversed(self.tested)}
        return self._without(set(self.tested).difference(firsts.values()), "one node of each kind is enough")

    def _without(self, hosts: Collection[str], reason: str) -> NodeSelection:
        return replace(
            self,
            tested=[host for host in self.tested if host not in hosts],
            retested=[host for host in self.retested if host not in hosts],
            left_out={**self.left_out, **dict.fromkeys(sorted(hosts, key=natural_key), reason)},
        )


def split_by_partition(machines: Mapping[str, Machine], nodes: Mapping[str, Node]) -> dict[str, Machine]:
    """A job runs in one partition. If nodes of the same hardware share none, add the partition to the hardware name."""
    split = dict(machines)
    for hardware in {machine.hardware for machine in machines.values()}:
        alike = [nodes[host] for host in machines if host in nodes and machines[host].hardware == hardware]
        sizes = Counter(partition for node in alike for partition in node.partitions)
        placed = [node for node in alike if node.partitions]
        if len(placed) not in sizes.values():
            for node in placed:
                largest = max(sorted(node.partitions), key=sizes.__getitem__)
                split[node.name] = replace(machines[node.name], hardware=f"{hardware}/{largest}")
    return split


def select(
    options: CampaignOptions,
    machines: Mapping[str, Machine],
    nodes: Mapping[str, Node],
    drained_by_us: Collection[str],
    reserved_for_us: Collection[str] = (),
) -> NodeSelection:
    """Nodes in --nodes are waited for, or refused with an error. Other nodes take part only if they are idle."""
    among = set(expand(options.among)) if options.among else machines
    reasons = {
        host: why_left_out(nodes.get(host), host in reserved_for_us)
        for host in sorted(machines, key=natural_key)
        if host in among
        and (not options.reservation or host in reserved_for_us)
        and (not options.partition or (host in nodes and options.partition in nodes[host].partitions))
    }
    if not reasons:
        raise UserError(f"No node to test{_scope(options)} is in the inventory's group compute. Check the name.")
    idle = [host for host, reason in reasons.items() if not reason]
    if not options.nodes:
        return NodeSelection(idle, left_out={host: reason for host, reason in reasons.items() if reason})
    named = expand(options.nodes)
    if unknown := [host for host in named if host not in reasons or host not in nodes]:
        raise UserError(f"{fold(unknown)}: not among the compute nodes{_scope(options)}. Check the names.")
    retested = [host for host in named if nodes[host].is_drained and host in drained_by_us]
    _refuse_unavailable_nodes(options, [nodes[host] for host in named], retested)
    partners = []
    for hardware in dict.fromkeys(machines[host].hardware for host in retested):
        alike = [host for host in machines if machines[host].hardware == hardware]
        partners += _partners(sorted(alike, key=natural_key), named, retested, idle)
    return NodeSelection(named, retested, partners)


def _partners(alike: list[str], named: list[str], retested: list[str], idle: list[str]) -> list[str]:
    ours = [host for host in alike if host in retested]
    partners = nearest(alike, ours, set(idle).difference(named))[: PARTNERS * len(ours)]
    in_service = [host for host in alike if host not in retested]
    if len(partners) + len(set(in_service) & set(named)) < min(2, len(in_service)):
        raise UserError(
            f"{fold(ours)}: a retest needs two nodes of the same hardware to compare with, "
            "and fewer are idle. Try later, or add two such nodes to --nodes, so that the benchmark waits for them."
        )
    return partners


def nearest(alike: Sequence[str], hosts: Collection[str], idle: Collection[str]) -> list[str]:
    """Order the idle nodes by how near their names are, because the nearest probably share a switch with the hosts."""
    places = [place for place, host in enumerate(alike) if host in hosts]
    by_distance = sorted(enumerate(alike), key=lambda entry: min(abs(entry[0] - place) for place in places))
    return [host for _, host in by_distance if host in idle]


def why_unusable(node: Node | None) -> str:
    """Return "" if the node can run jobs. "Not responding" is ignored: a node shows it briefly after a resume."""
    if node is None:
        return "not known to Slurm"
    if node.is_out_of_service:
        return f"{'drained' if node.is_drained else node.state.lower()}: {node.reason}"
    return ""


def is_available(node: Node) -> bool:
    """Jobs inside its reservation can run, even if that is for maintenance."""
    return replace(node, flags=node.flags - {"MAINTENANCE"}).is_usable


def why_left_out(node: Node | None, is_reserved_for_us: bool) -> str:
    if node is None or why_unusable(node):
        return why_unusable(node)
    if node.is_reserved and not is_reserved_for_us:
        return "reserved"
    if not is_available(node):
        return node.full_state.lower()
    if node.flags & _ASLEEP:
        return "powered down"
    return "" if node.state == "IDLE" else "busy"


def _refuse_unavailable_nodes(options: CampaignOptions, named: list[Node], retested: list[str]) -> None:
    for node in named:
        if node.is_out_of_service and node.name not in retested:
            raise UserError(
                f"{node.name} was taken out of service by somebody else ({node.reason}), so nothing was run. "
                "Leave it out, or ask them to resume it."
            )
        if node.is_reserved and not options.reservation:
            raise UserError(f"{node.name} is reserved, so nothing was run. Name the reservation, or leave it out.")
    if retested and options.reservation:
        raise UserError(f"{fold(retested)}: a retest makes its own reservation. Run it without --reservation.")


def _scope(options: CampaignOptions) -> str:
    places = {"partition": options.partition, "reservation": options.reservation}
    limit = f" within {options.among}" if options.among else ""
    return "".join(f" of {kind} {name}" for kind, name in places.items() if name) + limit
