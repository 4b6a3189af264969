"""Turn the events of one run into findings."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from gpufleet.common.grouping import grouped
from gpufleet.common.hostlist import fold
from gpufleet.findings import Action, Finding, Status, make_finding, unknown
from gpufleet.jobs.log_analysis.causes import Causes
from gpufleet.jobs.log_analysis.events import Death, Event
from gpufleet.jobs.log_analysis.first_failure import UNNAMED_PROCESS, FirstFailure, first_to_fail, waited_for
from gpufleet.jobs.log_analysis.scanner import Scanner
from gpufleet.jobs.log_analysis.tracebacks import TRACEBACK
from gpufleet.jobs.log_rules import Kind, LogRule, load_log_rules

NETWORK = "network"  # the check of the rules about network errors

_MAX_QUOTED = 3
_COMPLAINT_WITHIN_LINES = 10
_BEST_TO_QUOTE = (Kind.ERROR, Kind.DEATH, Kind.ECHO, Kind.COMPLAINT, Kind.STOP)
_ADVICE = {
    Death.KILLED: "SIGKILL usually means that host memory ran out: compare sacct's MaxRSS with --mem",
    Death.CRASHED: "run it with PYTHONFAULTHANDLER=1 to see where. If it always fails on the same node, tell an admin",
}


@dataclass(frozen=True)
class RuleHit:
    rule: LogRule
    finding: Finding
    kind: Kind  # a warning that replaces an error through `instead_of` is an error
    who_failed: str = ""  # the last sentence of the finding's summary


@dataclass(frozen=True)
class LogOutcome:
    hits: Sequence[RuleHit]  # one for each rule
    unexplained: Finding | None
    errors: Sequence[Event]  # the unexplained ones
    has_cause: bool  # the log shows more than a rank that waited or was stopped


def outcome_of(scanner: Scanner, source: str) -> LogOutcome:
    """`source` is put before each quoted line."""
    causes = Causes(scanner)
    transfers = [event for event in causes.consequences if _is_a_failed_transfer(event)] if causes.has_cause else []
    first_transfers = _before_the_causes(transfers, causes.causes, scanner.last[Kind.PROGRESS])
    by_rule = grouped((event.rule, event) for event in (*causes.known, *first_transfers) if event.rule)
    if causes.has_cause:
        failure = first_to_fail(causes.candidates, causes.waiting, causes.locations)
    else:
        failure = waited_for(causes.waiting, scanner.ranks, causes.locations)
    is_any_rank_ahead = failure or scanner.shows_training or len(set(scanner.ranks.timeouts.values())) > 1
    rules = _not_overruled(rule for rule in by_rule if not (rule.needs_all_ranks and is_any_rank_ahead))
    naming_rule = _naming_rule(failure, {rule: by_rule[rule] for rule in rules}, causes)
    hits = [_hit(rule, by_rule[rule], failure if rule is naming_rule else None, scanner, source) for rule in rules]
    ended = {rule.name for rule, events in by_rule.items() if events[-1].kind is Kind.ERROR}
    hits = [replace(hit, kind=Kind.ERROR) if ended.intersection(hit.rule.instead_of) else hit for hit in hits]
    unexplained = _about_unexplained(causes.unexplained, None if naming_rule else failure, source)
    if transfers and not any(rule.check == NETWORK for rule in rules):
        note = f"a network transfer also failed, which is normal when its peer fails: {source}{transfers[0].text}"
        hits = [replace(hit, finding=_with_note(hit.finding, note)) if hit.kind is Kind.ERROR else hit for hit in hits]
        unexplained = unexplained and _with_note(unexplained, note)
    return LogOutcome(hits, unexplained, causes.unexplained, causes.has_cause)


def without_overruled(hits: Iterable[RuleHit]) -> list[RuleHit]:
    """Keep one hit for each rule from several logs. Leave out the rules that another names in `instead_of`."""
    first = {hit.rule: hit for hit in reversed(list(hits))}
    return [first[rule] for rule in _not_overruled(first)]


def without_blame_for_symptoms(findings: Sequence[Finding], symptoms: set[str]) -> list[Finding]:
    """If the hardware or the network had a fault, do not blame the job for errors that the fault can cause."""
    if not any(finding.status is Status.FAIL or finding.check == NETWORK for finding in findings):
        return list(findings)
    advice = "change: probably nothing, because the hardware or network fault can cause this"
    return [
        replace(each, action=Action.NONE, evidence=(*each.evidence[:-1], advice)) if each.check in symptoms else each
        for each in findings
    ]


def _is_a_failed_transfer(event: Event) -> bool:
    return event.rule is not None and event.rule.check == NETWORK and not event.rule.needs_all_ranks


def _before_the_causes(transfers: Sequence[Event], causes: Sequence[Event], progress: int) -> list[Event]:
    """The transfers that failed before all causes. None if a cause is on another host, whose lines may be late."""
    end = min((cause.number for cause in causes), default=0)
    early = [replace(event, kind=Kind.WARNING) for event in transfers if progress < event.number < end]
    hosts = {"", *(event.origin.host for event in early)}
    return early if all(cause.origin.host in hosts for cause in causes) else []


def _with_note(finding: Finding, note: str) -> Finding:
    """The advice remains the last line."""
    advice = [line for line in finding.evidence[-1:] if line.startswith("change: ")]
    return replace(finding, evidence=(*(line for line in finding.evidence if line not in advice), note, *advice))


def _not_overruled(rules: Iterable[LogRule]) -> list[LogRule]:
    names = {rule.name: rule for rule in rules}
    overruled = {name for rule in names.values() for name in rule.instead_of}
    return [names[name] for name in load_log_rules() if name in names and name not in overruled] if names else []


def _naming_rule(failure: FirstFailure | None, events: dict[LogRule, list[Event]], causes: Causes) -> LogRule | None:
    """The rule whose finding names the process that failed first. None if the `unexplained` finding names it."""
    if not failure:
        return None
    numbers = {event.number for event in failure.events}
    for rule, found in events.items():
        if any(event.number in numbers for event in found):
            return rule
    if causes.has_cause and causes.unexplained:
        return None
    kind = Kind.ERROR if causes.has_cause else Kind.ECHO
    candidates = (rule for rule, found in events.items() if found[-1].kind is kind)
    return next((rule for rule in candidates if causes.has_cause or rule.check != NETWORK), None)


def _hit(
    rule: LogRule, events: Sequence[Event], failure: FirstFailure | None, scanner: Scanner, source: str
) -> RuleHit:
    event = _best_to_quote(events, failure)
    host = event.origin.host
    names_the_host = failure and host in failure.summary and not failure.summary.startswith(UNNAMED_PROCESS)
    where = f" on {host}" if host and not names_the_host else ""
    nodes = fold({each.groups["node"] for each in events if "node" in each.groups})
    groups = defaultdict(str, event.groups, where=where, node=nodes)
    if peer := scanner.ranks.host_at(groups["peer"]):
        groups["peer"] = f"{peer} ({groups['peer']})"
    summary, change = (" ".join(words.format_map(groups).split()) for words in (rule.summary, rule.change))
    evidence = [source + event.text, event.traceback.own_frame]
    reporters = {each.origin.host for each in events if each.groups.get("peer") == event.groups.get("peer", "")}
    if len(reporters) > 1:
        evidence.append(f"{len(reporters)} hosts report the same peer, so check that peer first")
    if failure and not (host and host in summary and failure.summary.startswith(UNNAMED_PROCESS)):
        summary = f"{summary}. {failure.summary}"
        evidence += [source + each.text for each in failure.events[:1] if each.kind is Kind.DEATH]
        evidence += failure.evidence
    finding = make_finding(rule.check, rule.status, summary, rule.action, *evidence, f"change: {change}")
    return RuleHit(rule, finding, events[-1].kind, failure.summary if failure else "")


def _best_to_quote(events: Sequence[Event], failure: FirstFailure | None) -> Event:
    """Prefer the first failure's event, then the most exact pattern, then the peer that most events name."""
    numbers = {event.number for event in failure.events} if failure else set()
    peers = Counter(event.groups.get("peer") for event in events)
    return max(events, key=lambda event: (event.number in numbers, len(event.groups), peers[event.groups.get("peer")]))


def _about_unexplained(events: Sequence[Event], failure: FirstFailure | None, source: str) -> Finding | None:
    """The finding about errors that no rule knows. It quotes the few most useful lines."""
    if not events:
        return None
    quoted = _unexplained_to_quote(events, {event.number for event in failure.events} if failure else set())
    first = quoted[0]
    if first.kind in (Kind.ERROR, Kind.COMPLAINT):
        summary = f"{failure.summary}, with" if failure else "The log has"
        summary += " an error that gpufleet does not recognise"
    else:
        unnamed = "A process died" if first.kind is Kind.DEATH else "A process was stopped or lost its connection"
        summary = f"{failure.summary if failure else unnamed}, and the log does not say why"
    lines = [source + event.text for event in quoted]
    advice = next((f"change: {_ADVICE[event.death]}" for event in quoted if event.death in _ADVICE), "")
    evidence = [lines[0], first.traceback.own_frame, *lines[1:], *(failure.evidence if failure else ()), advice]
    return unknown("unexplained", summary, *evidence)


def _unexplained_to_quote(events: Sequence[Event], failure_lines: set[int]) -> list[Event]:
    def order(event: Event) -> tuple[int, bool, bool]:
        return _BEST_TO_QUOTE.index(event.kind), event.number not in failure_lines, not event.is_final

    ordered = sorted(events, key=order)
    distinct: dict[str, Event] = {}
    for event in ordered:
        if event.kind is ordered[0].kind or event.number in failure_lines:
            distinct.setdefault(event.sign.name if event.kind is Kind.DEATH else event.signature, event)
    last_complaint = _last_complaint(events) if ordered[0].kind is Kind.DEATH else []
    return [*last_complaint, *distinct.values()][:_MAX_QUOTED]


def _last_complaint(events: Sequence[Event]) -> list[Event]:
    """A complaint just before the first process dies probably gives the reason."""
    end = next(event.number for event in events if event.kind is Kind.DEATH)
    complaints = [event for event in events if event.kind is Kind.COMPLAINT and TRACEBACK not in event.text]
    return [event for event in complaints if end - _COMPLAINT_WITHIN_LINES <= event.number < end][-1:]
