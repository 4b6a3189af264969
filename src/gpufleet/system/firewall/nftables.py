"""Read the rules as `nft --json list ruleset` prints them."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from gpufleet.system.firewall import rules
from gpufleet.system.firewall.routes import Route, is_within
from gpufleet.system.firewall.rules import PortStates, Rule, bits_of, condition, negated

Entries = Sequence[Mapping[str, Any]]

_VERDICTS = {"accept": "accept", "drop": "drop", "reject": "drop", "return": "return", "jump": "jump", "goto": "goto"}
_NO_CONDITION = {"counter", "log", "mangle"}
# These may accept a packet: a program, an iptables module, or what nft prints only as text (an unnamed chain).
_MAY_ACCEPT = {"queue", "xt", "text"}
_ALL_THE_REST = "*"  # of a set or a map


def input_chains(entries: Entries) -> list[Mapping[str, Any]]:
    """IPv4 traffic for this host must pass all of these chains."""
    chains = [entry["chain"] for entry in entries if "chain" in entry]
    tables = [entry["table"] for entry in entries if "table" in entry]
    dormant = {(table["family"], table["name"]) for table in tables if "dormant" in str(table.get("flags"))}
    active = [chain for chain in chains if (chain["family"], chain["table"]) not in dormant]
    return [chain for chain in active if chain["family"] in ("ip", "inet") and chain.get("hook") == "input"]


def port_states(entries: Entries, input_chain: Mapping[str, Any], route: Route, protocol: str) -> PortStates:
    def in_table(kind: str) -> list[Any]:
        found = (entry[kind] for entry in entries if kind in entry)
        return [
            each for each in found if (each["family"], each["table"]) == (input_chain["family"], input_chain["table"])
        ]

    sets = {f"@{each['name']}": each.get("elem", []) for each in (*in_table("set"), *in_table("map"))}
    reader = _Reader(route, protocol, sets)
    chains: dict[str, list[Rule]] = {chain["name"]: [] for chain in in_table("chain")}
    for rule in in_table("rule"):
        chains[rule["chain"]] += reader.rules(rule["expr"])
    return rules.port_states(chains, input_chain["name"], input_chain.get("policy", "accept"))


class _Reader:
    def __init__(self, route: Route, protocol: str, sets: Mapping[str, list[Any]]) -> None:
        self._route, self._protocol, self._sets = route, protocol, sets

    def rules(self, statements: Sequence[Any], before: Sequence[int | None] = ()) -> Iterator[Rule]:
        conditions = list(before)
        for statement in statements:
            parts: Mapping[str, Any] = {"text": statement} if isinstance(statement, str) else statement
            kind, body = next(iter(parts.items()))
            if kind in _VERDICTS:
                yield Rule.under(conditions, _VERDICTS[kind], (body or {}).get("target", ""))
            elif kind == "vmap":
                for value, verdict in self._elements(body["data"]):
                    yield from self.rules([verdict], [*conditions, self._match(body["key"], "==", value)])
            elif kind == "match":
                conditions.append(self._match(body["left"], body["op"], body["right"]))
            elif kind in _MAY_ACCEPT:
                conditions.append(None)
                yield Rule.under(conditions, "accept")
            elif kind not in _NO_CONDITION:
                conditions.append(None)

    def _elements(self, value: Any) -> list[Any]:
        if isinstance(value, dict):
            value = value.get("set", value)
        elif isinstance(value, str):
            value = self._sets.get(value, value)
        listed = value if isinstance(value, list) else [value]
        return [each["elem"]["val"] if isinstance(each, dict) and "elem" in each else each for each in listed]

    def _match(self, left: Any, operator: str, right: Any) -> int | None:
        header, field = _subject(left)
        if header in ("tcp", "udp", "sctp", "icmp", "icmpv6", "ip6") and header != self._protocol:
            return 0
        values = self._elements(right)
        if operator not in ("==", "in", "!=") or _ALL_THE_REST in values:
            return None
        if field == "dport":
            ports: int | None = bits_of(each["range"] if isinstance(each, dict) else (each, each) for each in values)
        else:
            answers = [self._equals(header, field, value) for value in values]
            ports = condition(any(answers) or (None if None in answers else False))
        return negated(ports) if operator == "!=" else ports

    def _equals(self, header: str, field: str, value: Any) -> bool | None:
        route = self._route
        if header == "ip" and field in ("saddr", "daddr"):
            return _covers(value, route.source if field == "saddr" else route.destination)
        if header == "meta" and field in ("iif", "iifname"):
            return fnmatchcase(route.interface, str(value)) if route.interface or value == "lo" else None
        known = {
            ("ct", "state"): rules.is_new([str(value)]),
            ("ct", "status"): False,
            ("meta", "nfproto"): value == "ipv4",
            ("meta", "l4proto"): value == self._protocol,
            ("ip", "protocol"): value == self._protocol,
        }
        return known.get((header, field)) if isinstance(value, str) else None


def _subject(left: Any) -> tuple[str, str]:
    """Such as (tcp, dport) or (ct, state), and empty for a computed value."""
    for kind, body in left.items() if isinstance(left, dict) else ():
        if kind == "payload":
            return body.get("protocol", ""), body.get("field", "")
        if kind in ("meta", "ct"):
            return kind, body["key"]
    return "", ""


def _covers(value: Any, address: str) -> bool | None:
    if isinstance(value, str):
        return is_within(address, value)
    if "prefix" in value:
        return is_within(address, "{addr}/{len}".format(**value["prefix"]))
    if "range" in value and address:
        first, this, last = map(ipaddress.IPv4Address, (value["range"][0], address, value["range"][1]))
        return first <= this <= last
    return None
