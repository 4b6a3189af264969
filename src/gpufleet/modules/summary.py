"""Tell the admin what happened, with each fact once beside the range of hosts that it is true of."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TypeVar

from gpufleet.hostlist import fold
from gpufleet.modules import sharing, versions
from gpufleet.modules.model import CHANGES, DEFAULT, Outcome, Report, State

_Fact = TypeVar("_Fact")

_WORDS = {
    State.CURRENT: "up to date",
    State.WRITTEN: "written",
    State.FAILED: "FAILED",
    State.INSTALLED: "installed",
    State.IGNORED: "ignored",
    State.UNLISTED: "not listed, left alone",
    State.FOREIGN: "hand-written, left alone",
    State.GONE: "library missing",
    State.REMOVED: "removed",
}
_PRESENT = (State.CURRENT, State.WRITTEN, State.INSTALLED)


def summary(reports: Mapping[str, Report], inventory: Collection[str], check_mode: bool = False) -> str:
    notes = [*_drift(reports), *_notes(reports, inventory)]
    return "\n\n".join("\n".join(lines) for lines in (_table(reports, check_mode), notes) if lines)


def problems(reports: Mapping[str, Report]) -> list[str]:
    """The faults that are no single host's."""
    nothing_found = all(report.libraries and not _found_any(report) for report in reports.values())
    hint = "No host has any library. Put each version in modulefiles_library_dir, like /usr/local/cudnn/9.2.0."
    return [hint] if nothing_found else list(sharing.disputes(reports))


def diffs(reports: Mapping[str, Report]) -> str:
    changes = _hosts_by(
        ((outcome.module, outcome.before, outcome.after), host)
        for host, report in reports.items()
        for outcome in report.having(State.WRITTEN, State.REMOVED)
    )
    return "\n".join(
        line.encode(errors="replace").decode()
        for (name, before, after), hosts in changes.items()
        for line in difflib.unified_diff(
            before.splitlines(), after.splitlines(), f"before: {name}", f"after: {name} on {hosts}", lineterm=""
        )
    )


def _found_any(report: Report) -> bool:
    """Old modulefiles and ignored folders don't count. Pruning the last module does, since it was asked for."""
    return any(outcome.version != DEFAULT for outcome in report.having(*_PRESENT, State.FAILED, State.REMOVED))


def _table(reports: Mapping[str, Report], check_mode: bool) -> list[str]:
    cells = []
    for host, report in reports.items():
        for library in report.libraries:
            outcomes = [outcome for outcome in report.outcomes if outcome.library == library]
            cells += [((library, outcome.version, _words(outcome, report, check_mode)), host) for outcome in outcomes]
            if not outcomes:
                cells.append(((library, "", "not installed"), host))
    hosts_by_cell = _hosts_by(cells)
    rows = [
        (f"{library}/{version}".rstrip("/"), words, hosts_by_cell[library, version, words])
        for library, version, words in sorted(hosts_by_cell, key=_place_in_table)
    ]
    name_width, words_width = (max((len(row[column]) for row in rows), default=0) for column in (0, 1))
    return [f"{name:{name_width}}   {words:{words_width}}   {hosts}" for name, words, hosts in rows]


def _place_in_table(cell: tuple[str, str, str]) -> tuple[str, bool, tuple[list[int], str]]:
    library, version, _ = cell
    return library, not version[:1].isdigit(), versions.order(version)


def _words(outcome: Outcome, report: Report, check_mode: bool) -> str:
    words = _WORDS[outcome.state]
    if check_mode and outcome.state in CHANGES:
        words = f"would be {words}"
    if outcome.state is State.IGNORED:
        return f"{words}: {outcome.detail}"
    if outcome.state not in (State.CURRENT, State.WRITTEN):
        return words
    if outcome.version == DEFAULT:
        return f"{outcome.wish}, {words}"
    if not report.has_tool:
        return f"{words}, unverified: no module tool"
    return f"{words}, verified" if outcome.state is State.WRITTEN else words


def _drift(reports: Mapping[str, Report]) -> Iterator[str]:
    """Hosts with no version at all are in the table, and are no drift: a CPU node needs none."""
    holders: dict[str, dict[str, set[str]]] = {}
    for host, report in reports.items():
        for outcome in report.having(*_PRESENT):
            if outcome.version != DEFAULT:
                holders.setdefault(outcome.library, {}).setdefault(outcome.version, set()).add(host)
    for library, by_version in sorted(holders.items()):
        everyone = set().union(*by_version.values())
        for version in sorted(by_version, key=versions.order):
            if lacking := everyone - by_version[version]:
                yield f"Drift: {library}/{version} is on {fold(by_version[version])} but not on {fold(lacking)}."


def _notes(reports: Mapping[str, Report], inventory: Collection[str]) -> Iterator[str]:
    notes = [
        ((orphan.outcome.module, f"its library is missing. {orphan.obstacle}"), host)
        for orphan in sharing.orphans(reports, inventory)
        for host in orphan.hosts
    ]
    for states in (_PRESENT, [State.FAILED]):  # failures last, where the eye ends
        for host, report in reports.items():
            notes += [((outcome.module, outcome.detail), host) for outcome in report.having(*states) if outcome.detail]
    notes += [(("No result", report.error), host) for host, report in reports.items() if report.error]
    for (subject, sentence), hosts in _hosts_by(notes).items():
        yield f"{subject} on {hosts}: {sentence}"


def _hosts_by(facts: Iterable[tuple[_Fact, str]]) -> dict[_Fact, str]:
    hosts: dict[_Fact, list[str]] = {}
    for fact, host in facts:
        hosts.setdefault(fact, []).append(host)
    return {fact: fold(names) for fact, names in hosts.items()}
