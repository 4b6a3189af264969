import pytest

from gpufleet.bench.campaign.node_selection import CampaignOptions, select, split_by_partition
from gpufleet.bench.campaign.settings import Filesystem, Machine
from gpufleet.bench.campaign.suites import FioTest, NcclTest, Suite
from gpufleet.errors import UserError
from gpufleet.slurm.nodes import Node

MACHINES = {f"a{number}": Machine("h100x8", 8) for number in range(1, 9)}


def cluster(**states):
    """Every node is idle, but for those given like a1="IDLE+DRAIN"."""
    nodes = {}
    for name in MACHINES:
        state, *flags = states.get(name, "IDLE").split("+")
        partitions = ("gpu", "debug") if name in ("a1", "a2") else ("gpu",)
        nodes[name] = Node(name, state, frozenset(flags), "new fans", partitions)
    return nodes


def test_only_idle_nodes_take_part_by_default():
    nodes = cluster(a1="MIXED", a2="IDLE+DRAIN", a3="IDLE+RESERVED", a4="IDLE+POWERED_DOWN", a5="IDLE+NOT_RESPONDING")
    del nodes["a6"]
    selection = select(CampaignOptions("quick"), MACHINES, nodes, drained_by_us=["a2"])
    assert (selection.hosts, selection.retested) == (["a7", "a8"], [])
    assert selection.left_out == {
        "a1": "busy",
        "a2": "drained: new fans",
        "a3": "reserved",
        "a4": "powered down",
        "a5": "idle+not_responding",
        "a6": "not known to Slurm",
    }


def test_a_cpu_node_is_left_out_of_a_suite_without_fio():
    machines = {**MACHINES, "a1": Machine("cpu", filesystems=(Filesystem("/var/tmp"),))}
    selection = select(CampaignOptions("quick", among="a[1-2]"), machines, cluster(), [])
    assert selection.for_suite(Suite(nccl=(NcclTest("pairs"),)), machines).hosts == ["a2"]
    assert selection.for_suite(Suite(fio=FioTest(("seq-read",))), machines).hosts == ["a1"]


def test_a_partition_and_a_limit_narrow_the_choice():
    assert select(CampaignOptions("quick", partition="debug"), MACHINES, cluster(), []).hosts == ["a1", "a2"]
    assert select(CampaignOptions("quick", among="a[2-4],login"), MACHINES, cluster(a3="MIXED"), []).hosts == [
        "a2",
        "a4",
    ]


def test_a_reservation_for_maintenance_can_be_tested():
    nodes = cluster(a1="IDLE+MAINTENANCE+RESERVED", a2="IDLE+RESERVED", a3="IDLE+RESERVED")
    assert select(CampaignOptions("quick", reservation="work"), MACHINES, nodes, [], ["a1", "a2"]).hosts == ["a1", "a2"]


def test_a_named_node_is_waited_for_and_brings_no_others():
    assert select(CampaignOptions("quick", nodes="a[1-2]"), MACHINES, cluster(a1="ALLOCATED"), []).hosts == ["a1", "a2"]


def test_our_drain_is_retested_beside_its_idle_neighbours():
    selection = select(CampaignOptions("quick", nodes="a6"), MACHINES, cluster(a6="IDLE+DRAIN", a7="MIXED"), ["a6"])
    assert (selection.retested, sorted(selection.partners)) == (["a6"], ["a4", "a5", "a8"])


@pytest.mark.parametrize(
    ("order", "states", "message"),
    [
        (CampaignOptions("quick", nodes="a[1-2]"), {"a2": "IDLE+DRAIN"}, r"a2 was taken out .* \(new fans\)"),
        (CampaignOptions("quick", nodes="a2"), {"a2": "DOWN"}, "a2 was taken out"),
        (CampaignOptions("quick", nodes="a2"), {"a2": "IDLE+RESERVED"}, "a2 is reserved"),
        (CampaignOptions("quick", nodes="a[8-9]"), {}, "a9: not among the compute nodes"),
        (
            CampaignOptions("quick", nodes="a3", partition="debug"),
            {},
            "a3: not among the compute nodes of partition debug",
        ),
        (CampaignOptions("quick", partition="typo"), {}, "No node to test of partition typo"),
        (
            CampaignOptions("quick", nodes="a1", among="a[1-2]"),
            {"a1": "IDLE+DRAIN"},
            "needs two nodes of the same hardware",
        ),
    ],
)
def test_what_cannot_be_done_is_refused(order, states, message):
    with pytest.raises(UserError, match=message):
        select(order, MACHINES, cluster(**states), drained_by_us=["a1"])


@pytest.mark.parametrize(
    ("partitions", "names"),
    [
        (["all,red", "all,blue", ""], ["h100x8"] * 3),
        (["debug,red", "red", "blue"], ["h100x8/red", "h100x8/red", "h100x8/blue"]),
    ],
)
def test_like_nodes_are_told_apart_only_if_no_partition_holds_them_all(partitions, names):
    hosts = ["a1", "a2", "a3"]
    nodes = {host: Node(host, partitions=tuple(filter(None, own.split(",")))) for host, own in zip(hosts, partitions)}
    machines = split_by_partition(MACHINES, nodes)
    assert [machines[host].hardware for host in hosts] == names
