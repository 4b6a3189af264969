"""What is refused and what is opened, on a simulated host: its tools give the answers that a test has set."""

import socket

import pytest

from gpufleet.common import process, tools
from gpufleet.system.firewall import host as firewall

NO_RULES = "*filter\n:INPUT ACCEPT [0:0]\nCOMMIT\n"
ONLY_THE_CLUSTER = "*filter\n:INPUT DROP [0:0]\n-A INPUT -s 10.1.0.0/16 -j ACCEPT\nCOMMIT\n"
ADDRESSES = {"head": "192.0.2.1"}  # DNS has its address on the campus


@pytest.fixture
def answers(monkeypatch):
    """By command line. Any other line fails."""
    known = {}

    def run(argv, *_, **__):
        line = " ".join(argv)
        return process.Output(exit_code=int(line not in known), stdout=known.get(line, ""), stderr="")

    def resolve(name):
        return socket.inet_ntoa(socket.inet_aton(ADDRESSES.get(name, name)))

    monkeypatch.setattr(process, "run", run)
    monkeypatch.setattr(tools.shutil, "which", lambda name, path: any(line.startswith(f"{name} ") for line in known))
    monkeypatch.setattr(socket, "gethostbyname", resolve)
    return known


def request(*names, trust=()):
    return {"openings": [{"ports": ["9100/tcp"], "clients": [names]}], "trust": trust, "zone": "", "check": True}


def start_firewalld(answers, zones):
    answers["firewall-cmd --state"] = "running"
    answers["firewall-cmd --get-default-zone"] = "public"
    answers["firewall-cmd --get-active-zones"] = zones


def test_a_client_with_several_addresses_is_refused_only_if_none_gets_in(answers):
    answers["iptables-save --table=filter"] = ONLY_THE_CLUSTER
    assert not list(firewall.refusals(request("head", "10.1.0.1")))
    assert not list(firewall.refusals(request("not-in-dns", "10.1.0.1")))
    assert list(firewall.refusals(request("not-in-dns", "10.2.0.1")))


def test_the_way_out_of_a_wrong_refusal_is_to_name_the_clusters_network(answers):
    answers["iptables-save --table=filter"] = ONLY_THE_CLUSTER
    (refusal,) = firewall.refusals(request("head"))
    assert "base_firewall_trusted_networks" in refusal
    assert not list(firewall.refusals(request("head", trust=["10.1.0.0/16"])))
    assert list(firewall.refusals(request("head", trust=["10.2.0.0/16"])))


def test_firewalld_is_opened_on_a_host_without_the_command_nft(answers):
    """Debian's firewalld brings iptables along, which has none of its rules, and not nft."""
    start_firewalld(answers, "")
    answers["iptables-save --table=filter"] = NO_RULES
    assert "firewall-cmd --zone=public --add-port=9100/tcp" in firewall.open_ports(request("10.1.0.1"))["changes"]


def test_firewalld_may_work_through_iptables(answers):
    start_firewalld(answers, "")
    answers["iptables-save --table=filter"] = ONLY_THE_CLUSTER.replace("-A", ":INPUT_direct - [0:0]\n-A")
    assert not firewall.open_ports(request("10.1.0.1"))["changes"]
    assert firewall.open_ports(request("10.2.0.1"))["changes"]
    assert not list(firewall.refusals(request("10.2.0.1")))


def test_a_zone_that_knows_the_cluster_by_an_ipset_is_opened_and_not_the_public_one(answers):
    start_firewalld(answers, "public (default)\n  interfaces: eth0\ninternal\n  sources: ipset:nodes\n")
    answers["firewall-cmd --ipset=nodes --get-entries"] = "10.0.0.7\n10.1.0.0/16\n"
    assert firewall.open_ports(request("10.1.0.1"))["changes"][-1] == "firewall-cmd --zone=internal --add-port=9100/tcp"


def test_a_node_also_arrives_from_its_nodeaddr(monkeypatch, repository):
    pytest.importorskip("ansible")
    monkeypatch.syspath_prepend(repository)
    from plugins.plugin_utils.firewall import surroundings

    hostvars = {"head": {}, "n1": {"inventory_hostname": "n1", "slurm_node_address": "10.1.0.5"}}
    variables = {"groups": {"compute": ["n1"]}, "hostvars": hostvars}
    assert surroundings(variables, "head")["clients"] == [["n1"], ["10.1.0.5"]]
