"""What only a view of all hosts can decide about a folder of modulefiles that they share."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from gpufleet.hostlist import fold, natural_key
from gpufleet.modules.folder import HOSTS
from gpufleet.modules.model import Outcome, Report, State


class Orphan(NamedTuple):
    """A modulefile of ours whose library is gone from some of the hosts that see it."""

    outcome: Outcome
    hosts: list[str]
    obstacle: str  # to its removal; empty if there is none


def groups(reports: Mapping[str, Report]) -> list[list[str]]:
    """The hosts of each folder. At a first run, a host may have looked before the others had signed in."""
    found: list[set[str]] = []
    for host, report in reports.items():
        names = {host, *report.sharers}
        found = [*(group for group in found if not group & names), names.union(*(g for g in found if g & names))]
    return [sorted(group, key=natural_key) for group in found]


def orphans(reports: Mapping[str, Report], inventory: Collection[str]) -> Iterator[Orphan]:
    answered = {host: report for host, report in reports.items() if not report.error}
    unheard = set(inventory) - set(answered)
    for group in groups(answered):
        members = [host for host in group if host in answered]
        strangers = set(group) - set(inventory) - set(members)
        gone: dict[Outcome, list[str]] = {}
        for host in members:
            for outcome in answered[host].having(State.GONE):
                gone.setdefault(outcome, []).append(host)
        for outcome, hosts in gone.items():
            if holders := set(members) - set(hosts):
                obstacle = f"The folder is shared with {fold(holders)}, where it is installed."
            elif not all(answered[host].prune for host in hosts):
                obstacle = "To remove the module, run again with -e modulefiles_prune=true"
            elif unheard:
                obstacle = f"The folder is shared, and {fold(unheard)} may have it. Prune when every host answers."
            elif strangers:
                registry = f"{answered[hosts[0]].modulefiles_dir}/{HOSTS}"
                obstacle = f"{fold(strangers)}, outside this inventory, may have it. Delete retired hosts in {registry}"
            else:
                obstacle = ""
            yield Orphan(outcome, hosts, obstacle)


def disputes(reports: Mapping[str, Report]) -> Iterator[str]:
    """Hosts that want different text in one file would rewrite it at every run, each breaking it for the others."""
    for group in groups(reports):
        wishes: dict[str, dict[str, list[str]]] = {}
        for host in group:
            for outcome in reports.get(host, Report()).having(State.CURRENT, State.WRITTEN, State.REMOVED):
                wishes.setdefault(outcome.module, {}).setdefault(outcome.wish, []).append(host)
        for module, sides in wishes.items():
            if len(sides) > 1:
                hosts = " and ".join(map(fold, sides.values()))
                yield f"{module}: {hosts} share one file but need different ones. Give them one layout and setting."
