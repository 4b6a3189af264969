"""Find the hosts that share a folder of modulefiles, and check that they want the same files in it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from gpufleet.common.hostlist import fold, natural_key
from gpufleet.modulefiles.model import LIVE, HostReport


def groups(reports: Mapping[str, HostReport]) -> list[list[str]]:
    """Group the hosts by folder. In a first run, a host may list the names before the others have registered."""
    found: list[set[str]] = []
    for host, report in reports.items():
        names = {host, *report.folder_hosts}
        found = [*(group for group in found if not group & names), names.union(*(g for g in found if g & names))]
    return [sorted(group, key=natural_key) for group in found]


def conflicts(reports: Mapping[str, HostReport]) -> Iterator[str]:
    """Hosts that want different text in one file would rewrite it at every run, each breaking it for the others."""
    for group in groups(reports):
        wanted: dict[str, dict[str, list[str]]] = {}
        for host in group:
            for outcome in reports.get(host, HostReport()).having(*LIVE):
                if outcome.wanted:
                    wanted.setdefault(outcome.module, {}).setdefault(outcome.wanted, []).append(host)
        for module, sides in wanted.items():
            if len(sides) > 1:
                hosts = " and ".join(map(fold, sides.values()))
                yield (
                    f"{module}: {hosts} share one file but need different ones. "
                    "Give them the same folders and settings, or give each group its own gpufleet_modulefiles_dir."
                )
