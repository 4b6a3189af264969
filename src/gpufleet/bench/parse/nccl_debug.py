"""Parse NCCL's own log (NCCL_DEBUG=INFO): its settings, and the network that each node used."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from gpufleet.bench.runs import GpuDirect, Route
from gpufleet.bench.tuning import Tuning, nccl_variables

PROCESS = re.compile(r":\d+:\d+ \[\d+\] ")  # it follows the host's name

_FACT = re.compile(
    r"Using network (?P<network>\w[\w -]{0,40})"
    r"|NET/OFI Selected [Pp]rovider is (?P<provider>\w+)"
    r"|via NET/(?P<direct>[^/]{1,40})/[\d()]+/GDRDMA"
    # only receiving counts: older GPUs send without GPUDirect on purpose
    r"|\[receive\] via NET/(?P<staged>[^/]{1,40})/\d+(?!\d|/GDRDMA)"
    r"|via (?P<inside>P2P|SHM|direct)"
    r"|NET/(?P<offered>IB|Socket) : Using"
    r"|(?P<no_device>NET/IB : No device found|Failed to open libibverbs)"
    # "Disabled for GPU" only means that it is far from the NIC
    r"|(?P<capable>GPU Direct RDMA (?:Enabled for|Disabled for GPU))"
    r"|(?P<incapable>GPU Direct RDMA Disabled for HCA)"
    r"| nNodes (?P<nodes>[0-9]{1,9})"
    r"|(?P<setting>NCCL_\w{1,60} set (?:by environment )?to \S+)"
)
_SETTING_WORDS = re.compile(r" set (?:by environment )?to ")
_HOST = re.compile(r"[\w.-]*$")
_WHOLE_INFO_LINE = re.compile(r"(?: *\d+: )?\S+:\d+:\d+ \[\d+\] NCCL INFO ")
_LONGEST_HOST = 80

_Facts = dict[str, dict[str, str]]  # for each kind of fact, its values and the first line that gave each


class NcclLog:
    def __init__(self) -> None:
        self._by_host: dict[str, _Facts] = defaultdict(lambda: defaultdict(dict))

    def feed(self, line: str) -> bool:
        """Return whether the line added a new fact."""
        fact = _FACT.search(line)
        if not fact:
            return False
        process, kind = PROCESS.search(line), str(fact.lastgroup)
        name = _HOST.search(line[: process.start()][-_LONGEST_HOST:]) if process else None
        values, value = self._by_host[name[0] if name else ""][kind], fact[kind].strip()
        is_new = value not in values
        values.setdefault(value, line[:300])
        return is_new

    def settings(self, hosts: Collection[str]) -> Tuning:
        """Return the settings that all nodes share. A node with others must still be compared with its peers."""
        if not self._by_host:
            return ()
        by_host = [
            {_SETTING_WORDS.sub("=", setting).removesuffix(".") for setting in facts["setting"]}
            for facts in self._of(hosts).values()
        ]
        return nccl_variables(" ".join(sorted(set.intersection(*by_host))))

    def routes(self, hosts: Collection[str]) -> tuple[Route, ...]:
        """Empty for a run inside one node or one NVLink domain, where NCCL names a network and never uses it."""
        if len(hosts) == 1 or not self._by_host:
            return ()
        by_host = self._of(hosts)
        if not _used_a_network(by_host.values()):
            return ()
        return tuple(filter(None, (_route(host, facts) for host, facts in by_host.items())))

    def _of(self, hosts: Collection[str]) -> dict[str, _Facts]:
        """Merge the facts by host. If a log line interrupts a table row, a cell is joined to the host's name."""
        merged: dict[str, _Facts] = defaultdict(lambda: defaultdict(dict))
        for name, facts in self._by_host.items():
            host = name if name in hosts else max(filter(name.endswith, hosts), key=len, default=name)
            for kind, values in facts.items():
                merged[host][kind].update(values)
        return merged


def without_needless_info(lines: Iterable[str]) -> Iterator[str]:
    """Drop the INFO lines that add no new fact. They are nearly all of a run's output."""
    log = NcclLog()
    return (line for line in lines if not _WHOLE_INFO_LINE.match(line) or log.feed(line))


def _used_a_network(of_hosts: Collection[_Facts]) -> bool:
    """Older versions do not log the number of nodes, so use their channels. Without these, assume a network."""
    if counts := {count for facts in of_hosts for count in facts["nodes"]}:
        return counts != {"1"}
    return len(of_hosts) > 1 or any(facts["direct"] or facts["staged"] or not facts["inside"] for facts in of_hosts)


def _route(host: str, facts: _Facts) -> Route | None:
    networks = facts["network"] or facts["direct"] or facts["staged"] or facts["offered"]
    if not networks:
        return None
    network = max(networks, key=lambda name: name == "Socket" and "IB" not in facts["offered"])
    tcp_providers = [line for name, line in facts["provider"].items() if name in ("tcp", "sockets")]
    if network == "Socket" or tcp_providers:
        forbidden = [line for setting, line in facts["setting"].items() if setting.startswith("NCCL_IB_")]
        evidence = (*facts["no_device"].values(), *forbidden[:2], *tcp_providers, networks[network])
        return Route(host, network, on_sockets=True, evidence=evidence)
    evidence = (*facts["incapable"].values(), *facts["staged"].values())
    if facts["direct"]:
        return Route(host, network, gpudirect=GpuDirect.USED)
    if facts["capable"]:
        return Route(host, network, gpudirect=GpuDirect.NOT_CHOSEN if facts["staged"] else None, evidence=evidence)
    return Route(host, network, gpudirect=GpuDirect.MISSING if evidence else None, evidence=evidence)
