"""RoCE ports on a node that is made of files, and of an ethtool that prints a file."""

import shutil
import time

import pytest

from gpufleet.admin import health_summary
from gpufleet.agent import metrics
from gpufleet.findings import Status
from gpufleet.hardware import Hardware
from gpufleet.health.checker import Checker
from gpufleet.health.collect import ports

TWO = Hardware(ports=2, port_rate_gbps=400)
LINK_LOCAL, IPV4 = "fe80:0000:0000:0000:0000:00ff:fe00:0001", "0000:0000:0000:0000:0000:ffff:c000:0207"
PHYSICAL = ("rx_crc_errors_phy", "rx_symbol_err_phy", "rx_discards_phy", "link_down_events_phy")
TRANSPORT = ("packet_seq_err", "local_ack_timeout_err", "rx_icrc_encapsulated", "rp_cnp_ignored", "np_cnp_sent")
BUSY = {"port_xmit_packets": 10**9}


class Node:
    """Port mlx5_N is on interface ethN. Each look comes five minutes after the last."""

    def __init__(self, fake, monkeypatch):
        self.fake, self._now = fake, time.time()
        monkeypatch.setattr(time, "time", lambda: self._now)
        fake.tool("ethtool", f"exec cat {fake.root}/statistics/$2")
        self.port(0)
        self.port(1)

    def port(self, number, gids=(LINK_LOCAL, IPV4), rate=400, interface=None, mtu=9000, pfc=(3,), **counts):
        interface, folder = interface or f"eth{number}", f"sys/class/infiniband/mlx5_{number}/ports/1"
        self.fake.port(f"mlx5_{number}", rate=rate, port_xmit_packets=counts.get("port_xmit_packets", 0))
        files = {"link_layer": "Ethernet", **{f"hw_counters/{name}": counts.get(name, 0) for name in TRANSPORT}}
        for index, gid in enumerate([*gids, None][:3]):
            files[f"gids/{index}"] = gid or ":".join(["0000"] * 8)
            if gid:
                files |= {f"gid_attrs/types/{index}": "RoCE v2", f"gid_attrs/ndevs/{index}": interface}
        for name, text in files.items():
            self.fake.write(f"{folder}/{name}", f"{text}\n")
        self.fake.write(f"sys/class/net/{interface}/mtu", f"{mtu}\n")
        self.fake.write(f"sys/class/infiniband/mlx5_{number}/device/net/eth{number}/mtu", f"{mtu}\n")
        self.cable(interface, pfc, **counts)

    def stack(self, upper, *lower, bond=False):
        for name in lower:
            self.fake.write(f"sys/class/net/{upper}/lower_{name}/mtu", "")
            if bond:
                self.fake.write(f"sys/class/net/{name}/bonding_slave/state", "active\n")

    def cable(self, name, pfc=(3,), **counts):
        names = [*PHYSICAL, *(f"{way}_prio{priority}_pause_duration" for priority in pfc for way in ("rx", "tx"))]
        lines = "".join(f"     {each}: {counts.get(each, 0)}\n" for each in names)
        self.fake.write(f"statistics/{name}", f"NIC statistics:\n{lines}     ch0_events: 9\n")

    def start(self, hardware=TWO, service=True, **settings):
        skip = ("gpus", "clock", *settings.pop("skip", ()))
        self.checker = Checker(self.fake.settings(hardware=hardware, skip=skip, **settings), service=service)
        return self.look()

    def look(self):
        self._now += 300
        self.checkup = self.checker.run()
        self.summaries = [finding.summary for finding in self.checkup.findings]
        return [f"{each.status.value} {each.check} {each.action.value}" for each in self.checkup.findings]


@pytest.fixture
def node(fake, monkeypatch):
    return Node(fake, monkeypatch)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({**BUSY, "np_cnp_sent": 10**8, "packet_seq_err": 9_999, "rx_prio3_pause_duration": 29 * 10**6}, []),
        ({"local_ack_timeout_err": 99, "rx_symbol_err_phy": 119, "rx_crc_errors_phy": 119}, []),
        ({**BUSY, "packet_seq_err": 10_000}, ["warn roce-loss none"]),
        ({**BUSY, "rx_discards_phy": 10_000}, ["warn roce-loss none"]),
        ({"local_ack_timeout_err": 100}, ["warn roce-loss none"]),
        ({"rx_prio3_pause_duration": 30 * 10**6}, ["warn roce-pause none"]),
        ({"tx_prio3_pause_duration": 30 * 10**6}, ["warn roce-pause none"]),
        ({"rp_cnp_ignored": 100}, ["warn roce-config fix-config"]),
        ({"rx_icrc_encapsulated": 10**6}, ["warn port-errors none"]),
        ({"rx_crc_errors_phy": 120}, ["warn port-errors repair"]),
        ({"rx_crc_errors_phy": 1199, "rx_symbol_err_phy": 1199}, ["warn port-errors repair"]),
        ({"rx_crc_errors_phy": 1200, "rx_symbol_err_phy": 1200}, ["fail port-errors repair"]),
        ({"link_down_events_phy": 2}, ["warn link-loss none"]),
        ({"link_down_events_phy": 3}, ["warn link-flap repair"]),  # or three restarts of the network
        ({"rx_discards_phy": 10_000}, []),  # of TCP, since no RoCE packet has passed
    ],
    ids=str,
)
def test_five_minutes_of_counters(node, counts, expected):
    assert node.start() == []
    node.port(1, **counts)
    assert node.look() == expected
    assert all(finding.soft for finding in node.checkup.findings if finding.status is Status.FAIL)


def test_old_totals_are_quiet_and_loss_shows_across_a_wrap(node):
    node.port(1, packet_seq_err=2**32 - 10, rx_symbol_err_phy=10**6, rx_prio3_pause_duration=10**12)
    assert node.start() == node.look() == []
    node.port(1, packet_seq_err=5000)
    assert node.look() == ["warn roce-loss none"]


@pytest.mark.parametrize(("times", "expected"), [(1, "warn link-loss none"), (3, "fail link-flap repair")])
def test_a_port_that_has_only_hw_counters_shows_its_lost_links(node, times, expected):
    folder = "sys/class/infiniband/mlx5_1/ports/1"
    shutil.rmtree(node.fake.root / folder / "counters")
    node.fake.write(f"{folder}/hw_counters/link_downed", "7\n")
    assert node.start() == []
    node.fake.write(f"{folder}/hw_counters/link_downed", f"{7 + times}\n")
    assert node.look() == [expected]


def test_a_port_that_does_not_count_its_packets_is_taken_for_busy(node):
    def lose(count):
        node.port(1, packet_seq_err=count)
        (node.fake.root / "sys/class/infiniband/mlx5_1/ports/1/counters/port_xmit_packets").unlink()

    lose(0)
    node.start()
    for count, expected in ((5000, []), (10**6, ["warn roce-loss none"])):
        lose(count)
        assert node.look() == expected


@pytest.mark.parametrize(("total", "expected"), [(99, []), (100, ["warn roce-loss none"])])
def test_a_single_run_looks_twice_only_if_a_total_is_high(node, monkeypatch, total, expected):
    node.port(1, packet_seq_err=total, np_cnp_sent=10**9)
    monkeypatch.setattr(ports.time, "sleep", lambda seconds: seconds == 1 and node.port(1, packet_seq_err=9000))
    assert node.start(service=False) == expected


@pytest.mark.parametrize(("storage", "hardware"), [({"rate": 100}, TWO), ({"gids": [LINK_LOCAL]}, None)])
def test_a_bad_cable_that_no_job_needs_only_warns(node, storage, hardware):
    node.port(2, **storage)
    node.start(hardware)
    node.port(2, **storage, rx_symbol_err_phy=9000, link_down_events_phy=9)
    assert {"warn port-errors repair", "warn link-flap repair"} <= set(node.look())
    assert node.checkup.status is Status.WARN


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, []),
        ({"hardware": None}, ["warn roce-address fix-config"]),
        ({"hardware": Hardware(ports=3)}, ["warn roce-address fix-config"]),
        ({"ports": ("mlx5_0", "mlx5_1")}, []),
        ({"ports": ("mlx5_1", "mlx5_2")}, ["warn roce-address fix-config"]),
        ({"ports": ("mlx5_0", "mlx5_1", "mlx5_2")}, ["warn roce-address fix-config"]),
        ({"ports": ("mlx5_0", "mlx5_1", "mlx5_2"), "skip": ("roce",)}, []),
    ],
    ids=str,
)
def test_a_port_that_never_had_an_address(node, settings, expected):
    node.port(2, gids=[LINK_LOCAL])
    assert node.start(**settings) == expected


@pytest.mark.parametrize(("hardware", "status"), [(TWO, "fail"), (Hardware(ports=1), "warn"), (None, "warn")])
def test_a_lost_address_fails_only_where_the_port_is_needed(node, hardware, status):
    node.start(hardware)
    node.port(1, gids=[LINK_LOCAL])
    assert node.look() == [f"{status} roce-address fix-config"]
    assert node.summaries == ["mlx5_1/1 has lost its RoCE v2 address"]
    node.port(1, gids=[LINK_LOCAL, None, "fd00:0000:0000:0000:0000:0000:0000:0007"])
    assert node.look() == []


def test_an_address_for_roce_v1_is_not_enough_and_iwarp_needs_none(node, verdicts):
    node.fake.write("sys/class/infiniband/mlx5_1/ports/1/gid_attrs/types/1", "IB/RoCE v1\n")
    assert node.start() == verdicts(node.fake.root / "sys/class/infiniband") == ["warn roce-address fix-config"]
    node.fake.write("sys/class/infiniband/mlx5_1/node_type", "4: RNIC\n")
    assert node.look() == []


def test_the_backup_of_a_bond_needs_no_address(node):
    node.start()
    node.port(1, gids=[LINK_LOCAL], interface="bond0")
    node.stack("bond0", "eth0", "eth1", bond=True)
    node.fake.write("sys/class/net/eth1/bonding_slave/state", "backup\n")
    assert node.look() == []


@pytest.mark.parametrize("interface", ["net1", "eth0"])
def test_an_address_that_comes_and_goes_with_a_container_is_not_lost(node, interface):
    """Its interface is not among the host's, or has the name of another."""
    node.port(1, gids=[LINK_LOCAL, IPV4])
    node.fake.write("sys/class/infiniband/mlx5_1/ports/1/gid_attrs/ndevs/1", f"{interface}\n")
    assert node.start() == []
    node.port(1, gids=[LINK_LOCAL, None])
    assert node.look() == ["warn roce-address fix-config"]


def test_a_port_whose_interface_moves_into_a_container_has_not_lost_its_address(node):
    node.start()
    adapter = node.fake.root / "sys/class/infiniband/mlx5_1"
    for file in adapter.glob("ports/1/gid_attrs/*/*"):
        file.unlink()
    assert node.look() == ["fail roce-address fix-config"]
    shutil.rmtree(adapter / "device/net/eth1")
    assert node.look() == []


@pytest.mark.parametrize("hardware", [TWO, None])
def test_a_virtual_function_needs_no_address_and_may_be_taken_away(node, hardware):
    adapter = node.fake.root / "sys/class/infiniband/mlx5_2"
    node.port(2)
    (adapter / "device/physfn").symlink_to("../../mlx5_0/device")
    assert node.start(hardware) == []
    node.port(2, gids=[LINK_LOCAL])
    assert node.look() == []
    shutil.rmtree(adapter)
    assert node.look() == []


def test_the_other_members_of_a_bridge_are_not_the_ports_cables(node):
    node.port(1, interface="br0")
    node.stack("br0", "eth1", "tap0")
    node.fake.write("sys/class/net/tap0/operstate", "down\n")
    assert node.start() == []
    assert [cable.name for cable in node.checkup.ports[1].cables] == ["eth1"]


def test_each_cable_under_a_vlan_on_a_bond_is_judged_by_itself(node):
    node.port(1, interface="bond0.7")
    node.stack("bond0.7", "bond0")
    node.stack("bond0", "eth1", bond=True)
    node.cable("eth1")
    assert node.start() == []
    node.stack("bond0", "right", bond=True)
    node.cable("right", rx_symbol_err_phy=10**6)  # it joins with its old total
    assert node.look() == []
    node.cable("eth1", rx_symbol_err_phy=5000)
    node.fake.write("sys/class/net/right/operstate", "down\n")
    node.look()
    assert node.summaries == ["mlx5_1/1 (eth1) has growing error counters", "right is down, in the bond of mlx5_1/1"]


@pytest.mark.parametrize(
    ("odd", "settings", "expected"),
    [
        ({}, {"roce_mtu": 9000, "roce_priority": 3}, []),
        ({"pfc": (3, 4)}, {"roce_priority": 3}, []),
        ({"mtu": 1500}, {"roce_mtu": 9000}, ["mlx5_1/1 has MTU 1500, expected 9000"]),
        ({"mtu": 1500}, {}, ["mlx5_1/1 has MTU 1500, but 9000 on the node's other ports"]),
        ({"pfc": (4,)}, {"roce_priority": 3}, ["mlx5_1/1 has PFC on for priority 4, expected on for priority 3"]),
        ({"pfc": ()}, {}, ["mlx5_1/1 has PFC off, but on for priority 3 on the node's other ports"]),
        ({"mtu": 1500, "pfc": ()}, {"hardware": Hardware(ports=1), "roce_mtu": 9000}, []),
        ({"mtu": 1500, "pfc": ()}, {"hardware": None}, []),
    ],
    ids=str,
)
def test_settings_are_compared_with_the_inventory_or_the_other_ports(node, odd, settings, expected):
    node.port(1, **odd)
    node.start(**settings)
    assert node.summaries == expected


def test_ecn_needs_both_of_its_switches(node):
    for role, value in (("roce_np", 1), ("roce_rp", 0)):
        node.fake.write(f"sys/class/net/eth0/ecn/{role}/enable/3", f"{value}\n")
    node.start(roce_priority=3)
    assert node.summaries == ["mlx5_0/1 has ECN off, expected on for priority 3"]


def test_a_missing_ethtool_warns_and_another_drivers_counters_say_nothing(node):
    node.fake.tool("ethtool", "echo 'NIC statistics:'; echo '     rx_packets: 5'")
    assert node.start(roce_priority=3) == []
    (node.fake.root / "bin/ethtool").unlink()
    assert node.look() == ["warn roce-config fix-config"]
    assert "ethtool cannot be run" in node.checkup.findings[0].evidence[0]


def test_settings_drift_only_from_the_hosts_of_one_profile(node):
    def host(profile, **odd):
        node.port(0, **odd)
        node.port(1, **odd)
        node.start()
        return health_summary.HostHealth.from_json(
            health_summary.HostHealth.from_json({**node.checkup.to_json(), "profile": profile}).to_json()
        )

    usual = host("a")
    hosts = {
        "a1": usual,
        "a2": usual,
        "a3": host("a", pfc=()),
        "a4": health_summary.HostHealth((), "a"),
        "b1": host("b", mtu=1500),
    }
    assert {
        name: each.findings[0].summary for name, each in health_summary.with_roce_drift(hosts).items() if each.findings
    } == {"a3": "RoCE ports have PFC off, but on for priority 3 on 2 other nodes"}


def test_the_metrics_keep_errors_apart_from_traffic_and_congestion(node):
    node.port(
        1, [LINK_LOCAL], **BUSY, np_cnp_sent=7, rx_crc_errors_phy=2, rx_discards_phy=4, tx_prio3_pause_duration=500
    )
    node.start()
    lines = [line for line in metrics.of_node(node.checkup, 0, 300) if 'port="mlx5_1/1"' in line]
    assert 'gpufleet_port_has_address{port="mlx5_1/1"} 0' in lines
    assert [line for line in lines if "counter=" in line and not line.endswith(" 0")] == [
        'gpufleet_port_errors{port="mlx5_1/1",counter="rx_crc_errors_phy"} 2',
        'gpufleet_port_losses_total{port="mlx5_1/1",counter="rx_discards_phy"} 4',
        'gpufleet_port_congestion_total{port="mlx5_1/1",counter="np_cnp_sent"} 7',
        'gpufleet_port_paused_seconds_total{port="mlx5_1/1",interface="eth1",counter="tx_prio3_pause_duration"} 0.0005',
    ]
