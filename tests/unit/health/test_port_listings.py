"""Pasted output of ibv_devinfo, rdma link and show_gids."""

from ipaddress import IPv6Address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.health.parse import infiniband, roce

DEVINFO = (
    "hca_id:\tmlx5_{}\n\ttransport:\t\t\tInfiniBand (0)\n\tphys_port_cnt:\t\t\t1\n"
    "\t\tport:\t1\n\t\t\tstate:\t\t\tPORT_{} (1)\n\t\t\tsm_lid:\t\t\t0\n\t\t\tlink_layer:\t\tInfiniBand\n\n"
)
LINK = "link mlx5_{}/1 subnet_prefix fe80:0000:0000:0000 lid 7 sm_lid 1 lmc 0 state {} physical_state LINK_UP \n"
IBSTAT = "CA 'mlx5_{}'\nPort 1:\nState: {}\nPhysical state: LinkUp\nRate: 400\nLink layer: InfiniBand\n"
GIDS = """\
DEV\tPORT\tINDEX\tGID\t\t\t\t\tIPv4  \t\tVER\tDEV
---\t----\t-----\t---\t\t\t\t\t------------  \t---\t---
mlx5_0\t1\t1\tfe80:0000:0000:0000:0000:00ff:fe00:0001\t\t\tv2\teth0
mlx5_0\t1\t3\t0000:0000:0000:0000:0000:ffff:c000:0207\t192.0.2.7  \tv2\teth0
mlx5_0\t1\t5\tfe80:0000:0000:0000:0000:00ff:fe00:0003\t\t\tv2\teth0.7
mlx5_1\t1\t1\tfe80:0000:0000:0000:0000:00ff:fe00:0002\t\t\tv2\teth1
mlx5_2\t1\t0\tfe80:0000:0000:0000:0000:00ff:fe00:0004\t\t\tv1
n_gids_found=5
"""


@pytest.mark.parametrize("layout", [DEVINFO, LINK, IBSTAT])
@pytest.mark.parametrize(
    ("state", "alone", "counted"),
    [
        ("ACTIVE", [], []),
        ("DOWN", ["warn ports none"], ["fail ports repair"]),
        ("INIT", ["warn ports fix-config"], ["fail ports fix-config"]),
    ],
)
def test_each_tool_gives_the_same_verdict(verdicts, layout, state, alone, counted):
    text = layout.format(0, "ACTIVE") + layout.format(1, state)
    assert (verdicts(text), verdicts(text, "--expect-ports", 2)) == (alone, counted)


@pytest.mark.parametrize(("ports", "status"), [(8, "unknown"), (7, "fail")])
def test_without_rates_a_profile_is_not_met_but_can_be_missed(explain, ports, status):
    text = "".join(LINK.format(number, "ACTIVE") for number in range(ports))
    assert explain(text, "--profile", "h100x8")["status"] == status


@given(st.permutations([LINK, DEVINFO, IBSTAT]), st.permutations(["DOWN", "ACTIVE", "ACTIVE"]))
def test_a_port_that_is_shown_again_keeps_its_worst_state_and_its_rate(layouts, states):
    [port], problems = infiniband.listing("".join(layout.format(0, state) for layout, state in zip(layouts, states)))
    assert (port.state, problems) == ("down", [])
    [port], _ = infiniband.listing("".join(layout.format(0, "ACTIVE") for layout in layouts))
    assert port.rate_gbps == 400


@given(st.integers(len("hca_id:\tm"), DEVINFO.index("link_layer")))
def test_devinfo_that_is_cut_off_says_so(length):
    _, problems = infiniband.listing(DEVINFO.format(0, "ACTIVE") + DEVINFO.format(1, "ACTIVE")[:length])
    assert len(problems) == 1


@pytest.mark.parametrize("lost", [0, 1])
def test_a_port_of_devinfo_without_its_headings_is_not_ignored(verdicts, lost):
    ports = [DEVINFO.format(number, "DOWN" if number == lost else "ACTIVE") for number in range(2)]
    ports[lost] = ports[lost].partition("port:\t1")[2]
    assert verdicts("".join(ports)) == ["unknown ports none"]


def test_rdma_link_tells_the_link_layers_apart():
    text = LINK.format(0, "ACTIVE") + "n1: link rocep1s0/1 state DOWN physical_state DISABLED netdev eth0\n"
    assert [(port.name, port.link_layer) for port in infiniband.listing(text)[0]] == [
        ("mlx5_0/1", "InfiniBand"),
        ("rocep1s0/1", "Ethernet"),
    ]


@pytest.mark.parametrize("text", [GIDS, GIDS.expandtabs()])
def test_show_gids_names_a_roce_port_without_an_address(explain, text):
    assert roce.gid_table(text) == {"mlx5_0/1": "192.0.2.7", "mlx5_1/1": ""}
    [finding] = explain(text)["findings"]
    assert (finding["status"], finding["summary"].partition(",")[0]) == ("warn", "mlx5_1/1 has no RoCE v2 address")


def test_one_hosts_table_of_gids_does_not_hide_anothers():
    without = "".join(line for line in GIDS.splitlines(keepends=True) if "ffff" not in line)
    assert roce.gid_table(GIDS + without) == roce.gid_table(without + GIDS) == {"mlx5_0/1": "", "mlx5_1/1": ""}


@given(st.ip_addresses(v=4))
def test_a_gid_gives_back_its_ipv4_address(address):
    gid = IPv6Address(0xFFFF << 32 | int(address)).packed.hex(":", 2)
    assert roce.address(gid) == str(address)


@given(st.integers(0, 2**64 - 1), st.text("rx_phy:0 \n"))
def test_ethtool_is_read_whatever_follows(count, rest):
    text = f"NIC statistics:\n     rx_packets: 1\n     rx_crc_errors_phy: {count}\n     rx_discards_phy: N/A\n{rest}"
    assert roce.statistics(text) == {"rx_crc_errors_phy": count}


def test_a_link_that_is_down_counts_though_its_line_is_cut_off(explain):
    listing = "link mlx5_0/1 state ACTIVE physical_state LINK_UP netdev eth0\nlink mlx5_1/1 state DOWN phys\n"
    assert explain(listing)["status"] != "ok"
