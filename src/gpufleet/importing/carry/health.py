"""What nhc.conf expects of each node, as figures for its profile and as the health checks' variables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gpufleet.errors import UserError
from gpufleet.health.settings import Settings
from gpufleet.importing.carry.checks import LOST, Expectation, NoCounterpartError, expectations
from gpufleet.importing.inventory import Variables
from gpufleet.importing.read.nhc import Check
from gpufleet.importing.remarks import Remark


@dataclass
class Health:
    by_node: dict[str, list[Expectation]] = field(default_factory=lambda: defaultdict(list))
    carried: list[Check] = field(default_factory=list)
    left_out: list[Remark] = field(default_factory=list)


def expected_of(hostnames: Mapping[str, str], checks: Iterable[Check]) -> Health:
    """`hostnames` has each node's host name, which is what a target is compared with."""
    nodes = defaultdict(list)
    for node, hostname in hostnames.items():
        nodes[hostname].append(node)
    health = Health()
    for check in checks:
        try:
            if "||" not in check.line.text:
                raise NoCounterpartError("the line has no ||, so NHC does not run it")
            wanted, hosts = expectations(check.words), check.hosts_among(nodes)
            if not hosts:
                raise NoCounterpartError(f"{check.target} matches no node's name")
        except (NoCounterpartError, UserError) as error:
            health.left_out.append(Remark(check.line, f"{error}."))
            continue
        health.carried.append(check)
        health.left_out += (Remark(check.line, f"{part}.") for part in _values(wanted, LOST))
        for node in (node for host in hosts for node in nodes[host]):
            health.by_node[node] += wanted
    return health


def figures(expected: Sequence[Expectation]) -> dict[str, Any]:
    """Keys of a profile."""
    found: dict[str, Any] = {}
    for layout in _values(expected, "cpus"):
        found.update(zip(("sockets", "cores_per_socket", "threads_per_core"), layout))
    for key in ("memory_mb", "gpus"):
        if values := _values(expected, key):
            found[key] = max(values)
    if ports := _ports(expected):
        found.update(ports=len(ports), port_rate_gbps=min(ports.values()))
    return found


def variables(expected: Sequence[Expectation]) -> Variables:
    disks = dict(_values(expected, "disk"))
    lists = {
        "health_ports": list(filter(None, _ports(expected))),
        "health_mounts": [path for path in _values(expected, "mount") if path != "/"],
        "health_disks": list(dict.fromkeys(["/", *disks])) if disks.keys() - {"/"} else [],
        "health_services": _values(expected, "service"),
    }
    found: Variables = {name: items for name, items in lists.items() if items}
    # One limit serves all disks, so it is the most lenient. NHC fails above its figure, and gpufleet from its own.
    limit = min(max({"/": Settings.disk_fail_percent - 1, **disks}.values()) + 1, 100)
    if limit != Settings.disk_fail_percent:
        found["health_disk_fail_percent"] = limit
    return found


def _ports(expected: Sequence[Expectation]) -> dict[str, int]:
    """Rates by name. A check that names no port is met by any, so it counts only where it is the only kind."""
    ports = dict(_values(expected, "port"))
    return {name: rate for name, rate in ports.items() if name} or ports


def _values(expected: Sequence[Expectation], what: str) -> list[Any]:
    return list(dict.fromkeys(each.value for each in expected if each.what == what))
