"""Tell the admin what happened: a table of modules and hosts, and the changes."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Mapping

from gpufleet.admin.modulefiles.notes import hosts_by, notes
from gpufleet.common.table import aligned
from gpufleet.modulefiles import versions
from gpufleet.modulefiles.default_file import NO_DEFAULT, DefaultFile
from gpufleet.modulefiles.model import CHANGES, DEFAULT, LIVE, HostReport, ModuleOutcome, State


def summary(reports: Mapping[str, HostReport], inventory: Collection[str], check_mode: bool = False) -> str:
    return "\n\n".join("\n".join(lines) for lines in (_table(reports, check_mode), notes(reports, inventory)) if lines)


def diffs(reports: Mapping[str, HostReport]) -> str:
    changes = hosts_by(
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


def _table(reports: Mapping[str, HostReport], check_mode: bool) -> list[str]:
    cells = []
    for host, report in reports.items():
        cells += [
            ((each.module, _words(each, report, check_mode), _remark(each)), host)
            for each in report.outcomes
            if each.library in report.libraries
        ]
        absent = set(report.libraries) - {outcome.library for outcome in report.outcomes}
        cells += [((library, "not installed", ""), host) for library in absent]
    rows = [(module, words, hosts, remark) for (module, words, remark), hosts in hosts_by(cells).items()]
    return aligned(sorted(rows, key=_place_in_table))


def _place_in_table(row: tuple[str, ...]) -> tuple[str, bool, tuple[list[int], str]]:
    library, _, version = row[0].partition("/")
    return library, not version[:1].isdigit(), versions.order(version)


def _words(outcome: ModuleOutcome, report: HostReport, check_mode: bool) -> str:
    words = outcome.state.value
    if check_mode and outcome.state in CHANGES:
        words = f"would be {words}"
    if outcome.state is State.IGNORED:
        return f"{words}: {outcome.detail}"
    if outcome.version == DEFAULT and outcome.after:
        return f"{DefaultFile.parse(outcome.after).version.replace(NO_DEFAULT, 'none') or 'unknown'}, {words}"
    if outcome.state is State.RETIRED and outcome.before:
        return "not removed"
    if outcome.state not in LIVE:
        return words
    if not report.tool:
        return f"{words}, unverified: no module tool"
    return f"{words}, verified" if outcome.state is State.WRITTEN else words


def _remark(outcome: ModuleOutcome) -> str:
    if outcome.version == DEFAULT:
        version, chosen, _ = DefaultFile.parse(outcome.after)
        return f"in place of {chosen}, which does not work" if chosen not in ("", version) else ""
    build = f"CUDA {outcome.cuda}" if outcome.cuda and outcome.state in LIVE else ""
    return ", ".join(filter(None, [build, outcome.remark]))
