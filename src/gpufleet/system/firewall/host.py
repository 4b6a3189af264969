"""Open ports in this host's firewall. gpufleet adds rules to firewalld and ufw, and only reads any other rules.

A request has `openings`, each with `ports` and their `clients`, the networks to `trust`, and firewalld's `zone`.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from gpufleet.common.changes import Changes
from gpufleet.common.tools import has_tool, run_tool
from gpufleet.errors import UserError
from gpufleet.system.firewall import firewalld, iptables, nftables, ufw
from gpufleet.system.firewall.routes import Route, is_within, possible_routes, routes_from
from gpufleet.system.firewall.rules import EVERY_PORT, Ports, PortStates, ranges_of

Judge = Callable[[Route, str], PortStates]  # takes the protocol

_IPTABLES = "iptables"


class Firewall:
    def __init__(self, trust: Sequence[str]) -> None:
        self.manager = next((manager for manager in (firewalld, ufw) if manager.is_running()), None)
        self._trust = trust
        saved = _listing("iptables-save", "--table=filter")
        judges = dict(_judges(saved))
        own = [name for name in judges if self.manager and f" {self.manager.NFTABLES_TABLE} " in name]
        if self.manager and f"\n:{self.manager.IPTABLES_CHAIN} " in saved:
            own.append(_IPTABLES)
        self._managed = [judge for name, judge in judges.items() if name in own]
        self._foreign = {name: judge for name, judge in judges.items() if name not in own}

    def closed_by_others(self, clients: Sequence[Sequence[str]], protocol: str) -> dict[str, int]:
        """For each set of rules that gpufleet cannot change, the ports that it closes to every client."""
        routes = possible_routes(clients, self._trust) if self._foreign else []
        return {name: _closed_to_all(judge, routes, protocol) for name, judge in self._foreign.items()}

    def closed_by_manager(self, clients: Sequence[Sequence[str]], protocol: str) -> int:
        """The ports that firewalld or ufw closes to every client, even after the networks are trusted."""
        routes, closed = routes_from(clients) if self._managed else [], 0
        if not any(map(self._is_trusted, routes)):
            for judge in self._managed:
                closed |= _closed_to_all(judge, routes, protocol)
        return closed

    def commands(self, openings: Sequence[Mapping[str, Any]], zone: str) -> Iterator[list[str]]:
        if not self.manager:
            return
        for network in self._trust:
            yield from self.manager.trusting(network)
        for ports, clients in _each_of(openings):
            for route in routes_from(clients):
                if not self._is_trusted(route) and not self._is_open(ports, route):
                    yield from self.manager.opening(ports, route, zone)

    def _is_trusted(self, route: Route) -> bool:
        return any(is_within(route.source, network) for network in self._trust)

    def _is_open(self, ports: Ports, route: Route) -> bool:
        states = [judge(route, ports.protocol) for judge in self._managed]
        return bool(states) and not any(ports.bits & ~state.open for state in states)


def survey(request: Mapping[str, Any]) -> dict[str, list[list[int]]]:
    """The TCP ports that are closed to the `clients`, as ranges, by what closes them."""
    firewall = Firewall(request["trust"])
    closed = firewall.closed_by_others(request["clients"], "tcp")
    if firewall.manager:
        closed[firewall.manager.NAME] = firewall.closed_by_manager(request["clients"], "tcp")
    return {name: ranges_of(bits) for name, bits in closed.items() if bits}


def can_open(name: str) -> bool:
    return name in (firewalld.NAME, ufw.NAME)


def refusal(name: str, ports: Sequence[Ports]) -> str:
    return (
        f"{name} keeps the cluster's other hosts from {', '.join(map(str, ports))}, and gpufleet adds rules only to "
        "firewalld and ufw. Allow those ports in your own rules, and run again. If the hosts can already connect, "
        "name the network that they come from in base_firewall_trusted_networks."
    )


def refusals(request: Mapping[str, Any]) -> Iterator[str]:
    firewall, closed = Firewall(request["trust"]), dict[str, list[Ports]]()
    for ports, clients in _each_of(request["openings"]):
        for name, bits in firewall.closed_by_others(clients, ports.protocol).items():
            if bits & ports.bits:
                closed.setdefault(name, []).append(ports)
    return (refusal(name, ports) for name, ports in closed.items())


def open_ports(request: Mapping[str, Any]) -> dict[str, Any]:
    changes, commands = Changes(request), Firewall(request["trust"]).commands(request["openings"], request["zone"])
    for command in dict.fromkeys(map(tuple, commands)):
        changes.run(*command)
    if not changes.check_mode and (firewall := Firewall(request["trust"])).manager:
        for ports, clients in _each_of(request["openings"]):
            if firewall.closed_by_manager(clients, ports.protocol) & ports.bits:
                raise UserError(
                    f"{firewall.manager.NAME} has a rule that allows {ports}, but other hosts still cannot connect. "
                    "Remove the rule that denies it, or correct base_firewall_zone."
                )
    return changes.result()


def _each_of(openings: Sequence[Mapping[str, Any]]) -> list[tuple[Ports, Sequence[Sequence[str]]]]:
    return [(Ports.parse(text), opening["clients"]) for opening in openings for text in opening["ports"]]


def _closed_to_all(judge: Judge, routes: Sequence[Route], protocol: str) -> int:
    closed = EVERY_PORT
    for route in routes:
        closed &= judge(route, protocol).closed
    return closed


def _judges(saved: str) -> Iterator[tuple[str, Judge]]:
    """Each set of rules that a connection must pass, under the name that an admin knows it by."""
    if has_iptables := "\n:INPUT " in saved:
        yield _IPTABLES, partial(iptables.port_states, saved)
    entries = json.loads(_listing("nft", "--json", "list", "ruleset") or "{}").get("nftables", [])
    for chain in nftables.input_chains(entries):
        name = "{family} {table} {name}".format(**chain)
        if not (has_iptables and name == "ip filter INPUT"):  # the same rules again
            yield f"nftables (chain {name})", partial(nftables.port_states, entries, chain)


def _listing(*argv: str) -> str:
    done = run_tool(*argv) if has_tool(argv[0]) else None
    return done.stdout if done and not done.exit_code else ""
