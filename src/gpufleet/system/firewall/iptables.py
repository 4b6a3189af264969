"""Read the table `filter` as iptables-save prints it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from gpufleet.system.firewall import rules
from gpufleet.system.firewall.routes import Route, is_within
from gpufleet.system.firewall.rules import PortStates, Rule, bits_of, condition, negated

_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')
_OPTION = re.compile(r"(! )?(--?[a-z][\w-]*)((?: (?![-!])\S+)*)")
_VERDICTS = {"ACCEPT": "accept", "DROP": "drop", "REJECT": "drop", "RETURN": "return"}
_NO_CONDITION = ("-m", "--comment")


def port_states(saved: str, route: Route, protocol: str) -> PortStates:
    policies = dict(re.findall(r"^:(\S+) (\S+)", saved, re.MULTILINE))
    chains: dict[str, list[Rule]] = {name: [] for name in policies}
    lines = re.findall(r"^-A (\S+)(.*?) -([jg]) (\S+)", _QUOTED.sub("text", saved), re.MULTILINE)
    for chain, options, kind, target in lines:
        conditions = _conditions(options, route, protocol)
        if target in chains:
            chains[chain].append(Rule.under(conditions, "jump" if kind == "j" else "goto", target))
        elif target in _VERDICTS:
            chains[chain].append(Rule.under(conditions, _VERDICTS[target]))
        elif target == "NFQUEUE":  # a program decides
            chains[chain].append(Rule.under([*conditions, None], "accept"))
    return rules.port_states(chains, "INPUT", _VERDICTS[policies["INPUT"]])


def _conditions(options: str, route: Route, protocol: str) -> Iterator[int | None]:
    for negation, option, value in _OPTION.findall(options):
        if option in ("--dport", "--dports"):
            parts = [part.split(":") for part in value.split(",")]
            ports: int | None = bits_of((int(part[0]), int(part[-1])) for part in parts)
        elif option in _NO_CONDITION:
            continue
        else:
            ports = condition(_matches(option, value.strip(), route, protocol))
        yield negated(ports) if negation else ports


def _matches(option: str, value: str, route: Route, protocol: str) -> bool | None:
    if option == "-i":
        unknown = False if value == "lo" else None
        return fnmatchcase(route.interface, value.replace("+", "*")) if route.interface else unknown
    return {
        "-p": value == protocol,
        "-s": is_within(route.source, value),
        "-d": is_within(route.destination, value),
        "--state": rules.is_new(value.lower().split(",")),
        "--ctstate": rules.is_new(value.lower().split(",")),
        "--dst-type": "LOCAL" in value.split(","),
    }.get(option)
