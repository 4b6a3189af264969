"""Use all hosts' reports to decide which modules may be removed, and which defaults must move."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from gpufleet.common.grouping import grouped
from gpufleet.common.hostlist import fold, natural_key
from gpufleet.modulefiles import versions
from gpufleet.modulefiles.default_file import DefaultFile
from gpufleet.modulefiles.folder import HOSTS
from gpufleet.modulefiles.model import DEFAULT, LIVE, HostReport, ModuleOutcome, State

Reports = Mapping[str, HostReport]

_MOST_JOBS_NAMED = 10


class Removal(NamedTuple):
    """A modulefile of gpufleet's whose library is gone, or that has `state: removed` in modulefiles_retire."""

    outcome: ModuleOutcome
    hosts: list[str]
    obstacle: str = ""  # why it stays; empty if it can be removed
    is_refused: bool = False  # the admin asked for the removal, but it is not safe


def folder_changes(reports: Reports, inventory: Collection[str]) -> list[tuple[list[str], list[ModuleOutcome]]]:
    """Return the changes to each folder, with the hosts that share it. The first of them makes the changes."""
    folders = _folders(reports)
    changes = [*_common_defaults(folders, reports), *_shared_substitutes(folders, reports, inventory)]
    changes += [
        (removal.hosts, removal.outcome._replace(state=State.REMOVED))
        for removal in removals(reports, inventory)
        if not removal.obstacle
    ]
    by_hosts = grouped((tuple(hosts), outcome) for hosts, outcome in changes)
    return [(list(hosts), outcomes) for hosts, outcomes in by_hosts.items()]


def report_after(report: HostReport, outcomes: Collection[ModuleOutcome]) -> HostReport:
    """Return the report as it is after the changes."""

    def now(old: ModuleOutcome) -> ModuleOutcome:
        new = next((new for new in outcomes if new.module == old.module), None)
        if not new or (old.version == DEFAULT and not old.after):
            return old
        return old._replace(state=new.state, after=new.after, is_first=False)

    report = report._replace(outcomes=list(map(now, report.outcomes)))
    # The default is removed together with the last version.
    left = {each.library for each in report.outcomes if each.version != DEFAULT and each.state is not State.REMOVED}
    return report._replace(
        outcomes=[each for each in report.outcomes if each.version != DEFAULT or each.library in left]
    )


def removals(reports: Reports, inventory: Collection[str]) -> Iterator[Removal]:
    for members in _folders(reports):
        due: dict[str, Removal] = {}
        for host in members:
            for outcome in reports[host].having(State.GONE, State.RETIRED):
                if outcome.before:
                    due.setdefault(outcome.module, Removal(outcome, [])).hosts.append(host)
        for removal in due.values():
            lead = "its library is missing. " if removal.outcome.state is State.GONE else ""
            if obstacle := _reason_to_wait(removal, members, reports, inventory):
                yield removal._replace(obstacle=lead + obstacle)
            elif refusal := _reason_to_refuse(removal, reports):
                yield removal._replace(obstacle=lead + refusal, is_refused=True)
            else:
                yield removal


def jobs_with(module: str, reports: Reports) -> str:
    outcomes = ((host, each) for host, report in reports.items() for each in report.outcomes if each.module == module)
    hosts = grouped((job, host) for host, outcome in outcomes for job in outcome.used_by)
    jobs = [f"{job} on {fold(hosts[job])}" for job in sorted(hosts, key=natural_key)]
    more = f" and {len(jobs) - _MOST_JOBS_NAMED} more" if len(jobs) > _MOST_JOBS_NAMED else ""
    return ", ".join(jobs[:_MOST_JOBS_NAMED]) + more


def hosts_by_folder(reports: Reports) -> list[list[str]]:
    """In a first run, a host may list the names before the others have registered, so the lists are joined."""
    found: list[set[str]] = []
    for host, report in reports.items():
        names = {host, *report.folder_hosts}
        found = [*(group for group in found if not group & names), names.union(*(g for g in found if g & names))]
    return [sorted(group, key=natural_key) for group in found]


def _folders(reports: Reports) -> list[list[str]]:
    """Group the hosts that have answered by the folder that they share."""
    answered = {host: report for host, report in reports.items() if not report.error}
    return [[host for host in group if host in answered] for group in hosts_by_folder(answered)]


def _reason_to_wait(removal: Removal, members: list[str], reports: Reports, inventory: Collection[str]) -> str:
    is_gone = removal.outcome.state is State.GONE
    if holders := set(members) - set(removal.hosts):
        return f"The folder is shared with {fold(holders)}, where it is {'installed' if is_gone else 'not retired'}."
    if is_gone and not all(reports[host].prune for host in removal.hosts):
        return "To remove the module, run again with -e modulefiles_prune=true"
    return _missing_hosts(removal.outcome.library, members, reports, inventory)


def _missing_hosts(library: str, members: list[str], reports: Reports, inventory: Collection[str]) -> str:
    if len(members) == 1 and library not in reports[members[0]].shared:
        return ""
    if unanswered := set(inventory) - {host for host, report in reports.items() if not report.error}:
        return f"The folder is shared, and {fold(unanswered)} may have it. Prune when every host answers."
    if outsiders := {host for member in members for host in reports[member].folder_hosts} - {*inventory, *members}:
        registry = f"{reports[members[0]].modulefiles_dir}/{HOSTS}"
        return f"{fold(outsiders)}, outside this inventory, may have it. Delete retired hosts from {registry}"
    return ""


def _reason_to_refuse(removal: Removal, reports: Reports) -> str:
    outcome = removal.outcome
    if jobs_with(outcome.module, reports):
        return "It stays while a job uses it. Run again when that has ended."
    if outcome.state is State.GONE and all(outcome.library in reports[host].unmounted for host in removal.hosts):
        return (
            f"All of {outcome.library} is missing, as if a disk were not mounted. "
            "Mount it, or give the version `state: removed` in modulefiles_retire."
        )
    defaults = (_default_file(reports[host], outcome.library) for host in removal.hosts)
    if outcome.state is State.RETIRED and any(outcome.version in file[:2] for file in defaults):
        return "It stays while it is the default."
    return ""


def _default_file(report: HostReport, library: str) -> DefaultFile:
    default = report.of(library).get(DEFAULT)
    return DefaultFile.parse(default.after if default else "")


def _common_defaults(folders: list[list[str]], reports: Reports) -> Iterator[tuple[list[str], ModuleOutcome]]:
    """A host that publishes a library for the first time takes the other hosts' default, not its highest version."""
    for library in sorted({library for report in reports.values() for library in report.libraries}):
        defaults = {host: found for host, report in reports.items() if (found := report.of(library).get(DEFAULT))}
        chosen = {host: DefaultFile.parse(found.after).chosen for host, found in defaults.items() if not found.wanted}
        votes = Counter(version for host, version in chosen.items() if version and not defaults[host].is_first)
        votes = votes or Counter(filter(None, chosen.values()))
        common = max(votes, key=lambda version: (votes[version], versions.order(version)), default="")
        for members in folders:
            hosts = [host for host in members if host in chosen]
            differing = [host for host in hosts if defaults[host].is_first and chosen[host] != common]
            outcomes = _best_outcomes(library, hosts, reports)
            if differing and common in outcomes:
                file = _default_file(reports[differing[0]], library)._replace(version=common, chosen=common)
                if outcomes[common].state not in LIVE:
                    file = file.with_substitute(outcomes, prune=False)
                yield members, defaults[differing[0]]._replace(state=State.WRITTEN, after=file.text(library))


def _shared_substitutes(
    folders: list[list[str]], reports: Reports, inventory: Collection[str]
) -> Iterator[tuple[list[str], ModuleOutcome]]:
    """In a shared folder, the default moves only if its version works on no host."""
    for members in folders:
        for library in sorted({library for host in members for library in reports[host].shared}):
            hosts = [host for host in members if _default_file(reports[host], library).chosen]
            if not hosts or _missing_hosts(library, members, reports, inventory):
                continue
            default, file = reports[hosts[0]].of(library)[DEFAULT], _default_file(reports[hosts[0]], library)
            if all(file.is_choice_broken(reports[host].of(library)) for host in hosts):
                prune = all(reports[host].prune for host in members)
                moved = file.with_substitute(_best_outcomes(library, hosts, reports), prune)
                if moved != file and default.state is not State.HAND_WRITTEN:
                    yield members, default._replace(state=State.WRITTEN, after=moved.text(library))


def _best_outcomes(library: str, hosts: list[str], reports: Reports) -> dict[str, ModuleOutcome]:
    """For each version, prefer the outcome of a host where it works."""
    outcomes = (outcome for host in hosts for outcome in reports[host].of(library).values())
    ours = (outcome for outcome in outcomes if outcome.state is not State.IGNORED)
    return {outcome.version: outcome for outcome in sorted(ours, key=lambda outcome: outcome.state in LIVE)}
