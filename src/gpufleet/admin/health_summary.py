"""Combine the health results of many hosts: compare the hosts with each other, and make one table or JSON document."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from gpufleet.common import convert
from gpufleet.common.grouping import grouped
from gpufleet.common.hostlist import fold, natural_key
from gpufleet.common.table import aligned
from gpufleet.common.words import counted
from gpufleet.findings import JSON_SCHEMA, Action, Finding, Status, unknown, warn, worst, worst_first
from gpufleet.health import show

_MAX_ROWS_A_HOST = 3
_MAX_HOSTS_WIDTH = 32
_MAX_SUMMARY_WIDTH = 72
_ADDRESS = re.compile(r"^Data could not be sent .* over ssh: |connect to host \S+ port \d+: ")


@dataclass(frozen=True)
class HostHealth:
    findings: tuple[Finding, ...]
    profile: str = ""
    driver_version: str = ""
    roce_settings: Mapping[str, str] = field(default_factory=dict)

    @property
    def status(self) -> Status:
        return worst(finding.status for finding in self.findings)

    def to_json(self) -> dict[str, Any]:
        findings = tuple(worst_first(self.findings))
        summary = findings[0].summary if findings else "no fault found"
        return {"status": self.status.value, "summary": summary, **convert.to_json(replace(self, findings=findings))}

    @classmethod
    def from_json(cls, result: Mapping[str, Any]) -> HostHealth:
        """Ansible may have failed before the check ran, and then there is only its message."""
        if "findings" not in result:
            return cls((unknown("playbook", f"Not checked: {result.get('msg', 'no result')}"),))
        findings = convert.from_json(tuple[Finding, ...], result["findings"])
        return cls(
            findings, result.get("profile", ""), result.get("driver_version", ""), result.get("roce_settings", {})
        )

    @classmethod
    def unreachable(cls, message: str) -> HostHealth:
        """Without its address, the same error on many hosts becomes one row."""
        return cls((unknown("ssh", _ADDRESS.sub("", message), message),))


def with_driver_drift(hosts: Mapping[str, HostHealth]) -> dict[str, HostHealth]:
    """Hosts of one profile run jobs together. They should have the most common driver, or in a tie the newest."""
    judged = {}
    by_profile = grouped((host.profile, host.driver_version) for host in hosts.values())
    versions = {profile: Counter(filter(None, found)) for profile, found in by_profile.items()}
    for name, host in hosts.items():
        peers = versions[host.profile]
        usual = max(peers, key=lambda version: (peers[version], natural_key(version)), default="")
        if host.driver_version in ("", usual) or any(finding.check == "driver" for finding in host.findings):
            judged[name] = host
            continue
        summary = f"NVIDIA driver {host.driver_version}, but {usual} on {counted(peers[usual], 'other node')}"
        evidence = (f"{version} on {counted(count, 'node')}" for version, count in peers.most_common())
        judged[name] = replace(host, findings=(*host.findings, warn("driver", summary, Action.FIX_CONFIG, *evidence)))
    return judged


def with_roce_drift(hosts: Mapping[str, HostHealth]) -> dict[str, HostHealth]:
    """RoCE needs the same settings at both ends. A host that already has a roce-config finding gets no other."""
    votes: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for host in hosts.values():
        for setting, value in host.roce_settings.items():
            votes[host.profile, setting][value] += 1

    def drift(host: HostHealth) -> Iterator[Finding]:
        if any(finding.check == "roce-config" for finding in host.findings):
            return
        for setting, value in host.roce_settings.items():
            peers = votes[host.profile, setting]
            other = max(sorted(peers.keys() - {value}), key=peers.__getitem__, default="")
            if peers[other] >= peers[value]:
                summary = f"RoCE ports have {setting} {value}, but {other} on {counted(peers[other], 'other node')}"
                evidence = (f"{each} on {counted(count, 'node')}" for each, count in peers.most_common())
                yield warn("roce-config", summary, Action.FIX_CONFIG, *evidence)

    return {name: replace(host, findings=(*host.findings, *drift(host))) for name, host in hosts.items()}


def as_json(hosts: Mapping[str, HostHealth], asleep: Collection[str] = ()) -> dict[str, Any]:
    status = worst(host.status for host in hosts.values()) if hosts else Status.UNKNOWN
    results = {name: hosts[name].to_json() for name in sorted(hosts, key=natural_key)}
    return {"schema": JSON_SCHEMA, "status": status.value, "hosts": results, "asleep": sorted(asleep, key=natural_key)}


def as_table(hosts: Mapping[str, HostHealth], asleep: Collection[str] = ()) -> str:
    """Hosts with the same findings share their rows. The worst come last, where the eye ends."""
    groups: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for name in sorted(hosts, key=lambda name: (hosts[name].status.severity, natural_key(name))):
        alike = tuple((finding.status.value, finding.summary) for finding in worst_first(hosts[name].findings))
        groups.setdefault(alike, []).append(name)
    rows = [("asleep", fold(asleep), f"{counted(len(asleep), 'node')}, not checked", "")] if asleep else []
    rows += [row for names in groups.values() for row in _rows(names, hosts[names[0]])]
    cells = [(f"{status:{show.STATUS_WIDTH}}{names}", summary, step) for status, names, summary, step in rows]
    return "\n".join(aligned(cells, max_widths={0: show.STATUS_WIDTH + _MAX_HOSTS_WIDTH, 1: _MAX_SUMMARY_WIDTH}))


def _rows(names: list[str], host: HostHealth) -> Iterator[tuple[str, str, str, str]]:
    findings = worst_first(host.findings)
    cells = [(show.headline(finding), show.next_step(finding)) for finding in findings[:_MAX_ROWS_A_HOST]]
    if len(findings) > _MAX_ROWS_A_HOST:
        cells.append((f"and {counted(len(findings) - _MAX_ROWS_A_HOST, 'more finding')}", ""))
    first, *others = cells or [(counted(len(names), "node"), "")]
    yield (host.status.value, fold(names), *first)
    yield from (("", "", *other) for other in others)
