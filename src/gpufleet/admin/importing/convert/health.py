"""Convert what nhc.conf expects of each node to values of its profile and to health_* variables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from gpufleet.admin.importing.convert.nhc_checks import PARTLY_CONVERTED, Expectation, NoEquivalentError, expectations
from gpufleet.admin.importing.inventory import Variables
from gpufleet.admin.importing.messages import Message
from gpufleet.admin.importing.read.nhc import Check
from gpufleet.admin.importing.read.original import Original
from gpufleet.common.grouping import grouped
from gpufleet.common.hostlist import fold
from gpufleet.errors import UserError
from gpufleet.health.settings import HealthSettings
from gpufleet.slurm.conf.meaning import cores_of
from gpufleet.slurm.conf.model import Conf, Pairs
from gpufleet.slurm.conf.resources import gpus_in
from gpufleet.slurm.conf.values import whole_number

_LEAST_SHARE_FOR_JOBS = 0.8  # RealMemory leaves some of a node's memory to the system


class Health:
    def __init__(self, original: Original, conf: Conf) -> None:
        self.by_node: dict[str, list[Expectation]] = defaultdict(list)
        self.imported: list[Check] = []
        self.not_imported: list[Message] = []
        # By host name, which is what a target is compared with.
        nodes = grouped((pairs.get("nodehostname") or name, name) for name, pairs in conf.nodes.items())
        mismatched: set[str] = set()
        for check in original.checks:
            try:
                if "||" not in check.line.text:
                    raise NoEquivalentError("the line has no ||, so NHC does not run it")
                wanted, hosts = expectations(check.words), check.hosts_among(nodes)
                if not hosts:
                    raise NoEquivalentError(f"{check.target} matches no node's name")
            except (NoEquivalentError, UserError) as error:
                self.not_imported.append(Message(check.line, f"{error}."))
                continue
            self.imported.append(check)
            self.not_imported += (Message(check.line, f"{part}.") for part in _values(wanted, PARTLY_CONVERTED))
            for node in (node for host in hosts for node in nodes[host]):
                self.by_node[node] += wanted
            if check.target == "*" and (others := _with_other_hardware(original.conf.nodes, wanted)):
                cause = f"slurm.conf gives {fold(others)} different hardware, so the file may come from another node"
                self.not_imported.append(Message(check.line, f"{cause}. None of its lines is imported for them."))
                mismatched.update(others)
        for name in mismatched:
            self.by_node[name] = []


def _with_other_hardware(nodes: Mapping[str, Pairs], wanted: Sequence[Expectation]) -> list[str]:
    """Many sites give each kind of node its own nhc.conf, with * on every line."""
    return [name for expectation in wanted for name, node in nodes.items() if not _fits(node, *expectation)]


def _fits(node: Pairs, what: str, value: Any) -> bool:
    if what == "cpus":  # slurm.conf may count each thread as a core
        sockets, per_socket, per_core = value
        return cores_of(node) in (sockets * per_socket, sockets * per_socket * per_core)
    if what == "memory_mb" and (stated_mb := whole_number(node.get("realmemory", ""))):
        return bool(stated_mb >= value * _LEAST_SHARE_FOR_JOBS)
    if what == "gpus":
        return bool(value == sum(count for _, count in gpus_in(node.get("gres", ""))))
    return True


def profile_values(expected: Sequence[Expectation]) -> dict[str, Any]:
    """Returns keys of a hardware profile."""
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
    # All disks share one limit, so we take the highest. NHC fails above its limit, and gpufleet at its own.
    limit = min(max({"/": HealthSettings.disk_fail_percent - 1, **disks}.values()) + 1, 100)
    if limit != HealthSettings.disk_fail_percent:
        found["health_disk_fail_percent"] = limit
    return found


def _ports(expected: Sequence[Expectation]) -> dict[str, int]:
    """Returns rates by port name. A check that names no port counts only if no other check names one."""
    ports = dict(_values(expected, "port"))
    return {name: rate for name, rate in ports.items() if name} or ports


def _values(expected: Sequence[Expectation], what: str) -> list[Any]:
    return list(dict.fromkeys(each.value for each in expected if each.what == what))
