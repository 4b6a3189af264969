"""tests/cluster/test_firewalls.py holds the same readers against the kernel."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.errors import UserError
from gpufleet.system.firewall import iptables, nftables
from gpufleet.system.firewall.routes import Route
from gpufleet.system.firewall.rules import Ports, bits_of, ranges_of

ROUTE = Route("10.0.0.2", "10.0.0.1", "eth0")
ACCEPT, STATE = {"accept": None}, {"ct": {"key": "state"}}
RULES = st.lists(
    st.tuples(st.sampled_from(["10.0.0.0", "10.1.0.0"]), st.integers(1, 9), st.integers(0, 4), st.booleans()),
    max_size=6,
)


def saved(*rules):
    return "\n".join(["*filter", ":INPUT DROP [0:0]", *(f"-A INPUT {rule}" for rule in rules), "COMMIT"])


def nftables_states(rules):
    place = {"family": "inet", "table": "site"}
    entries = [{"chain": {**place, "name": "in", "hook": "input", "policy": "drop"}}]
    entries += [{"rule": {**place, "chain": "in", "expr": statements}} for statements in rules]
    return nftables.port_states(entries, *nftables.input_chains(entries), ROUTE, "tcp")


def match(protocol, field, value):
    return {"match": {"op": "==", "left": {"payload": {"protocol": protocol, "field": field}}, "right": value}}


@given(RULES)
def test_the_first_rule_that_matches_decides_in_both_languages(rules):
    lines, statements, verdicts = [], [], {}
    for network, first, more, accepts in rules:
        verdict = "accept" if accepts else "drop"
        lines.append(f"-s {network}/16 -p tcp -m tcp --dport {first}:{first + more} -j {verdict.upper()}")
        source = match("ip", "saddr", {"prefix": {"addr": network, "len": 16}})
        statements.append([source, match("tcp", "dport", {"range": [first, first + more]}), {verdict: None}])
        for port in range(first, first + more + 1) if network == "10.0.0.0" else ():
            verdicts.setdefault(port, accepts)
    expected = ranges_of(bits_of((port, port) for port in verdicts if verdicts[port]))
    assert ranges_of(iptables.port_states(saved(*lines), ROUTE, "tcp").open) == expected
    assert ranges_of(nftables_states(statements).open) == expected


def test_a_port_behind_a_condition_that_cannot_be_judged_is_neither_open_nor_closed():
    for state in (
        iptables.port_states(saved("-p tcp -m set --match-set own src -m tcp --dport 7 -j ACCEPT"), ROUTE, "tcp"),
        iptables.port_states(saved("-s 10.0.0.0/8 -p tcp -m tcp --dport 7 -j ACCEPT"), Route(), "tcp"),
        nftables_states([[match("tcp", "dport", 7), {"limit": {"rate": 1}}, {"accept": None}]]),
    ):
        assert (ranges_of(state.open), ranges_of(state.closed)) == ([], [[0, 6], [8, 65535]])


@pytest.mark.parametrize(
    "statements",
    [
        ["jump {\n\t\t\ttcp dport 7 accept\n\t\t}"],
        [match("tcp", "dport", {"set": [22, "*"]}), ACCEPT],
        [{"vmap": {"key": {"payload": {"protocol": "tcp", "field": "dport"}}, "data": {"set": [["*", ACCEPT]]}}}],
        [{"vmap": {"key": STATE, "data": {"set": [["invalid", {"drop": None}], ["*", ACCEPT]]}}}],
        [{"match": {"op": "in", "left": STATE, "right": "untracked"}}, ACCEPT],
    ],
)
def test_no_port_is_called_closed_behind_a_rule_that_may_let_it_in(statements):
    assert not nftables_states([statements]).closed


def test_a_site_may_keep_the_clusters_traffic_out_of_conntrack():
    assert not iptables.port_states(
        saved("-m conntrack --ctstate ESTABLISHED,UNTRACKED -j ACCEPT"), ROUTE, "tcp"
    ).closed
    assert iptables.port_states(saved("-m conntrack --ctstate ESTABLISHED -j ACCEPT"), ROUTE, "tcp").closed


@pytest.mark.parametrize("flags", ["dormant", ["dormant", "owner"]])
def test_a_table_that_is_switched_off_closes_nothing(flags):
    chain = {"family": "inet", "table": "site", "name": "in", "hook": "input", "policy": "drop"}
    assert not nftables.input_chains([{"table": {"family": "inet", "name": "site", "flags": flags}}, {"chain": chain}])


@given(st.integers(1, 65535), st.integers(0, 100), st.sampled_from(["tcp", "udp"]))
def test_ports_are_read_as_they_are_written(first, more, protocol):
    ports = Ports(first, min(first + more, 65535), protocol)
    assert Ports.parse(str(ports)) == ports
    assert ranges_of(ports.bits) == [[ports.first, ports.last]]


@pytest.mark.parametrize("text", ["http", "0/tcp", "70000/tcp", "9-1/tcp", "80/ip", "1:5/tcp"])
def test_what_is_no_port_is_refused(text):
    with pytest.raises(UserError, match="is not a port"):
        Ports.parse(text)
