"""Real firewalls on a throwaway host, and real connections to it from two networks of its own."""

import pytest

from gpufleet.errors import UserError
from gpufleet.system.firewall import host as firewall

pytestmark = pytest.mark.thorough

NETWORKS = {"cluster": "10.9.0", "world": "10.9.1"}
CLIENTS = [["node1", "10.9.0.2"]]
SLURM = {"openings": [{"ports": ["7002/tcp", "50000-50100/tcp"], "clients": CLIENTS}], "trust": [], "zone": ""}
PROBED = [22, 7002, 7003, 50000, 50100, 50101]
LISTEN = f"import socket, time; ports = [socket.create_server(('', port)) for port in {PROBED}]; time.sleep(300)"
CONNECT = """
import socket, sys
for port in map(int, sys.argv[2:]):
    with socket.socket() as client:
        client.settimeout(0.5)
        if not client.connect_ex((sys.argv[1], port)):
            print(port)
"""


@pytest.fixture
def host(sandbox):
    sandbox.run(f'python3 -c "{LISTEN}" &>/dev/null &')
    sandbox.write("/connect.py", CONNECT)
    for name, network in NETWORKS.items():
        sandbox.run(
            f"touch /run/{name}; unshare --net=/run/{name} true; "
            f"ip link add {name} type veth peer name eth0 netns /run/{name}; "
            f"ip address add {network}.1/24 dev {name}; ip link set {name} up; "
            f"nsenter --net=/run/{name} sh -c 'ip address add {network}.2/24 dev eth0; ip link set eth0 up'"
        )
    return sandbox


def reached(host, network="cluster"):
    command = f"nsenter --net=/run/{network} python3 /connect.py {NETWORKS[network]}.1 {' '.join(map(str, PROBED))}"
    return [int(port) for port in host.run(command).split()]


def start_ufw(host):
    host.install("ufw")
    host.run("ufw allow 22/tcp; ufw --force enable")
    return "ufw reload"


def start_firewalld(host):
    host.install("firewalld")
    host.run(
        "mkdir -p /run/dbus; dbus-daemon --system &>/dev/null; firewalld &>/dev/null; "
        "for _ in {1..100}; do firewall-cmd --state && break; sleep 0.2; done; "
        "firewall-cmd --permanent --zone=internal --add-interface=cluster; firewall-cmd --reload"
    )
    return "firewall-cmd --reload"


@pytest.mark.parametrize("start", [start_ufw, start_firewalld])
def test_ports_are_opened_to_the_cluster_and_not_to_the_world(host, start):
    reload = start(host)
    planned = host.call(firewall.open_ports, **SLURM, check=True)["changes"]
    assert reached(host) == [22]
    assert host.call(firewall.open_ports, **SLURM)["changes"] == planned
    assert (reached(host), reached(host, "world")) == ([22, 7002, 50000, 50100], [22])
    host.run(reload)
    assert reached(host) == [22, 7002, 50000, 50100]
    assert host.call(firewall.open_ports, **SLURM)["changes"] == []

    public = {**SLURM, "openings": [{"ports": ["7003/tcp"], "clients": []}]}
    assert [bool(host.call(firewall.open_ports, **public)["changes"]) for _ in range(2)] == [True, False]
    assert reached(host, "world") == [22, 7003]


@pytest.mark.parametrize("start", [start_ufw, start_firewalld])
def test_a_trusted_network_needs_no_port_of_its_own(host, start):
    start(host)
    trust = ["10.9.0.0/24"]
    assert list(host.call(firewall.survey, clients=CLIENTS, trust=[])) == [start.__name__.removeprefix("start_")]
    assert host.call(firewall.survey, clients=CLIENTS, trust=trust) == {}
    changes = [host.call(firewall.open_ports, **{**SLURM, "trust": trust})["changes"] for _ in range(2)]
    assert all("10.9.0.0/24" in change for change in changes[0])
    assert (changes[1], reached(host), reached(host, "world")) == ([], PROBED, [22])
    # As for a site that has trusted it by hand.
    assert host.call(firewall.survey, clients=CLIENTS, trust=[]) == {}
    assert host.call(firewall.open_ports, **SLURM)["changes"] == []


def test_a_rule_of_the_sites_that_denies_the_port_is_not_overridden(host):
    start_ufw(host)
    host.run("ufw deny 7000:7010/tcp")
    with pytest.raises(UserError, match="Remove the rule that denies it"):
        host.call(firewall.open_ports, **SLURM)


def nft(rules, policy="drop", more=""):
    chain = f"chain input {{ type filter hook input priority 0; policy {policy}; {rules}; }}"
    return f"nft 'table inet site {{ {more}\n{chain}; }}'"


def iptables(*rules, program="iptables"):
    return "; ".join(f"{program} {rule}" for rule in rules)


SITES_RULES = [
    nft("ct state vmap { established : accept, invalid : drop }; iif lo accept; tcp dport ssh accept"),
    nft("ip saddr 10.9.0.0/16 tcp dport { 7002, 50000-50100 } counter accept; udp dport 7003 accept"),
    nft('iifname "wor*" accept; ip saddr != 10.9.0.1-10.9.0.9 accept; meta l4proto icmp accept; ip6 saddr ::1 accept'),
    nft("ip saddr @own jump inner; reject", "accept", "set own { type ipv4_addr; elements = { 10.9.0.2 }; }\n"
        "chain inner { tcp dport 7002 return; tcp dport != 22 accept; }"),
    nft("tcp dport vmap { 22 : accept, 7002-7003 : goto inner }; accept", more="chain inner { tcp dport 7003 accept;}"),
    iptables(
        "-A INPUT -m state --state RELATED,ESTABLISHED -j ACCEPT",
        "-A INPUT -i lo -j ACCEPT",
        "-A INPUT -p tcp -m state --state NEW --dport 22 -m comment --comment 'for -s all -j DROP' -j ACCEPT",
        "-A INPUT -j REJECT --reject-with icmp-host-prohibited",
    ),
    iptables(
        "-P INPUT DROP",
        "-N inner",
        "-A inner -p tcp --dport 50100 -j RETURN",
        "-A inner -p tcp -m multiport --dports 22,50000:60000 -j ACCEPT",
        "-A INPUT ! -s 10.9.0.0/24 -j ACCEPT",
        "-A INPUT -i clu+ -j inner",
    ),
]  # fmt: skip


def test_the_ports_that_are_called_closed_are_those_that_the_kernel_closes(host):
    host.install("ufw")  # for iptables
    for rules in SITES_RULES:
        host.run(f"nft flush ruleset; {rules}")
        (ranges,) = host.call(firewall.survey, clients=CLIENTS, trust=[]).values()
        assert [port for port in PROBED if not any(a <= port <= b for a, b in ranges)] == reached(host), rules


def test_a_playbook_that_is_run_alone_refuses_rules_that_it_cannot_change(host):
    host.run(nft("tcp dport ssh accept"))
    hosts = "[slurm_controller]\nhead health_service_port=7004\n[compute]\nnode1 ansible_host=10.9.0.2"
    exit_code, output = host.play("playbooks/health-service.yml", hosts, "--limit=head")
    assert exit_code == 2
    assert "head: nftables (chain inet site input) keeps the cluster's other hosts from 7004/tcp" in output
    host.run("test ! -e /usr/local/bin/gpufleet")
