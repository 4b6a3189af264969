"""Turn what each host's log holds into findings that name the hosts."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from gpufleet.common.hostlist import fold
from gpufleet.common.words import counted
from gpufleet.findings import Action, Finding, Status, make_finding, one_line, warn
from gpufleet.health.kernel.entries import Entry, with_unknown_errors_merged
from gpufleet.health.kernel.host_log import HostLog
from gpufleet.health.kernel.rules import Rule

_MAX_EARLIER_FAULTS = 20
_MAX_WARNINGS = 50
_MAX_LABEL = 100


class _HostEntry(NamedTuple):
    host: str  # empty if the log does not name it
    entry: Entry


def findings_of(logs: Sequence[tuple[str, HostLog]]) -> list[Finding]:
    """Each host's failure is a finding. A warning that several hosts share is shown once."""
    current: list[_HostEntry] = []
    earlier: list[_HostEntry] = []
    for host, log in logs:
        counting, before_boot = log.entries()
        current += [_HostEntry(host, entry) for entry in counting]
        earlier += [_HostEntry(host, entry) for entry in before_boot]
    failures = [_named([host], entry.finding()) for host, entry in current if entry.rule.status is Status.FAIL]
    warnings = _shared([each for each in current if each.entry.rule.status is not Status.FAIL])
    return [*failures, *_not_ended_by_a_boot(earlier), *_up_to_a_limit(warnings), *_ended_by_a_boot(earlier)]


def _up_to_a_limit(warnings: Iterator[tuple[tuple[str, ...], Entry]]) -> Iterator[Finding]:
    """The limit is for each rule, so that a flood of one hides no other."""
    seen: Counter[Rule] = Counter()
    for hosts, entry in warnings:
        seen[entry.rule] += 1
        if seen[entry.rule] <= _MAX_WARNINGS:
            yield _named(hosts, entry.finding())
    for rule, count in seen.items():
        if count > _MAX_WARNINGS:
            more = counted(count - _MAX_WARNINGS, "more warning")
            yield warn(rule.check, f"{more} of the rule {rule.name}. Give the logs of fewer hosts", rule.action)


def _shared(warnings: list[_HostEntry]) -> Iterator[tuple[tuple[str, ...], Entry]]:
    alike: dict[tuple[Rule, tuple[str, ...]], list[_HostEntry]] = defaultdict(list)
    for each in warnings:
        alike[each.entry.key].append(each)
    by_hosts: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
    for group in alike.values():
        hosts, entries = zip(*group)
        merged = entries[0]
        if len(entries) > 1:
            merged = replace(merged, count=sum(entry.count for entry in entries), last=entries[-1].last)
        by_hosts[hosts].append(merged)
    for hosts, theirs in by_hosts.items():
        yield from ((hosts, entry) for entry in with_unknown_errors_merged(theirs))


def _outlasts_a_boot(rule: Rule) -> bool:
    return rule.outlasts_boot or (rule.is_lasting and rule.action is Action.REPAIR)


def _not_ended_by_a_boot(earlier: list[_HostEntry]) -> Iterator[Finding]:
    """They only warn, since the host may have been repaired while it was down."""
    for host, entry in earlier:
        if _outlasts_a_boot(entry.rule):
            found = entry.finding()
            action = Action.REPAIR if found.action is Action.REPAIR else Action.NONE
            yield _named([host], warn(found.check, f"Before the last boot: {found.summary}", action, *found.evidence))


def _ended_by_a_boot(earlier: list[_HostEntry]) -> Iterator[Finding]:
    ended = [each for each in earlier if not _outlasts_a_boot(each.entry.rule)]
    ended.sort(key=lambda each: each.entry.rule.status is not Status.FAIL)
    if ended:
        evidence = [_named([host], entry.finding()).summary for host, entry in ended[:_MAX_EARLIER_FAULTS]]
        summary = "Faults from before the last boot are not counted"
        yield make_finding("kernel-log", Status.OK, summary, Action.NONE, *dict.fromkeys(evidence))


def _named(hosts: Sequence[str], finding: Finding) -> Finding:
    named = list(filter(None, hosts))
    if not named:
        return finding
    label = fold(named)
    if len(label) > _MAX_LABEL:
        label = named[0][:_MAX_LABEL] + (f" and {counted(len(named) - 1, 'other host')}" if named[1:] else "")
    return replace(finding, summary=one_line(f"{label}: {finding.summary}"))
