"""Write the notes under the summary's table. Each note appears once, with the hosts that it applies to."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TypeVar

from gpufleet.admin.modulefiles import decisions
from gpufleet.common.grouping import grouped
from gpufleet.common.hostlist import fold
from gpufleet.modulefiles import versions
from gpufleet.modulefiles.default_file import NO_DEFAULT, DefaultFile
from gpufleet.modulefiles.model import DEFAULT, LIVE, USAGE_DAYS, HostReport, ModuleOutcome, State, key_of

_Fact = TypeVar("_Fact")

_PRESENT = (*LIVE, State.INSTALLED)


def notes(reports: Mapping[str, HostReport], inventory: Collection[str]) -> list[str]:
    return [
        *_drift(reports),
        *_drift_of_defaults(reports),
        *_unused_settings(reports),
        *_users(reports),
        *_details(reports, inventory),
    ]


def problems(reports: Mapping[str, HostReport], inventory: Collection[str]) -> list[str]:
    """Return the faults that fail the run but do not belong to a single host."""
    removals = decisions.removals(reports, inventory)
    not_removed = {each.outcome.module for each in removals if each.is_refused or not each.obstacle}
    refusals = [f"{module} was not removed. The summary says why." for module in sorted(not_removed)]
    if all(report.libraries and not _found_any(report) for report in reports.values()):
        hint = "No host has any library. Put each version in modulefiles_library_dir, like /usr/local/cudnn/9.2.0."
        return [hint, *refusals]
    unmoved = [
        f"The default was not moved on {fold(hosts)}. The summary says why."
        for hosts, outcomes in decisions.folder_changes(reports, inventory)
        if any(each.version == DEFAULT for each in outcomes)
    ]
    return [*_conflicts(reports), *_without_default(reports), *refusals, *unmoved]


def _conflicts(reports: Mapping[str, HostReport]) -> Iterator[str]:
    """Hosts that want different text in one file would rewrite it at every run, each breaking it for the others."""
    for group in decisions.hosts_by_folder(reports):
        live = ((host, outcome) for host in group for outcome in reports.get(host, HostReport()).having(*LIVE))
        wishes = grouped((outcome.module, (outcome.wanted, host)) for host, outcome in live if outcome.wanted)
        for module, wanted in wishes.items():
            if len(sides := hosts_by(wanted)) > 1:
                hosts = " and ".join(sides.values())
                yield (
                    f"{module}: {hosts} share one file but need different ones. "
                    "Give them the same folders and settings, or give each group its own gpufleet_modulefiles_dir."
                )


def _found_any(report: HostReport) -> bool:
    """Old modulefiles and ignored folders don't count. Pruning the last module counts: the admin asked for it."""
    return any(
        outcome.version != DEFAULT for outcome in report.having(*_PRESENT, State.FAILED, State.RETIRED, State.REMOVED)
    )


def _defaults(reports: Mapping[str, HostReport]) -> Iterator[tuple[str, ModuleOutcome, DefaultFile]]:
    for host, report in reports.items():
        for outcome in report.outcomes:
            if outcome.version == DEFAULT and outcome.after:
                yield host, outcome, DefaultFile.parse(outcome.after)


def _without_default(reports: Mapping[str, HostReport]) -> Iterator[str]:
    facts = (
        ((outcome.library, found.chosen, tuple(found.eligible(reports[host].of(outcome.library)))), host)
        for host, outcome, found in _defaults(reports)
        if found.version == NO_DEFAULT
    )
    for (library, chosen, working), hosts in hosts_by(facts).items():
        cause = (
            f"no version can replace {chosen}" if chosen else "its highest version has builds for several CUDA releases"
        )
        if working:
            yield (
                f"{library} has no default on {hosts}, because {cause}. "
                f"Set modulefiles_defaults.{library} to one of: {', '.join(working)}."
            )


def _drift(reports: Mapping[str, HostReport]) -> Iterator[str]:
    """A host with no version at all does not count as drift, because a CPU node needs none."""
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


def _drift_of_defaults(reports: Mapping[str, HostReport]) -> Iterator[str]:
    """A host whose default is pinned differs on purpose."""
    chosen = hosts_by(
        ((outcome.library, found.chosen), host)
        for host, outcome, found in _defaults(reports)
        if found.chosen and not outcome.wanted
    )
    for library in sorted({library for library, _ in chosen}):
        sides = [f"{version} on {hosts}" for (name, version), hosts in chosen.items() if name == library]
        if len(sides) > 1:
            yield f"Drift: the default of {library} is {' and '.join(sides)}. Name one in modulefiles_defaults."


def _unused_settings(reports: Mapping[str, HostReport]) -> Iterator[str]:
    known = {key_of(outcome.library, outcome.version) for report in reports.values() for outcome in report.outcomes}
    for module in sorted({module for report in reports.values() for module in report.named} - known):
        yield f"The inventory has settings for {module}, which none of these hosts has. Check its spelling."


def _users(reports: Mapping[str, HostReport]) -> Iterator[str]:
    """Say who uses each version that is retiring or gone."""
    days: dict[str, dict[str, str]] = {}
    for outcome in (outcome for report in reports.values() for outcome in report.outcomes):
        if outcome.loaded_by is not None:
            last = days.setdefault(outcome.module, {})
            last.update({user: max(day, last.get(user, "")) for user, day in outcome.loaded_by.items()})
    for module, last in sorted(days.items()):
        users = ", ".join(f"{user} ({day})" for user, day in sorted(last.items())) or "no user in the hosts' journals"
        yield f"{module} was loaded in the last {USAGE_DAYS} days by {users}."
        if jobs := decisions.jobs_with(module, reports):
            yield f"{module} is in use by {jobs}."


def _details(reports: Mapping[str, HostReport], inventory: Collection[str]) -> Iterator[str]:
    facts = [
        ((removal.outcome.module, removal.obstacle), host)
        for removal in decisions.removals(reports, inventory)
        for host in removal.hosts
        if removal.obstacle
    ]
    in_use = {outcome.module for report in reports.values() for outcome in report.outcomes if outcome.used_by}
    for host, report in reports.items():
        for outcome in report.having(State.RETIRED, State.REMOVED):
            has_no_modulefile = outcome.state is State.REMOVED or not outcome.before
            if outcome.detail and has_no_modulefile and outcome.module not in in_use:
                facts.append(((outcome.module, outcome.detail), host))
    for states in (_PRESENT, [State.FAILED]):  # failures come last, where they are easiest to see
        for host, report in reports.items():
            facts += [((outcome.module, outcome.detail), host) for outcome in report.having(*states) if outcome.detail]
    facts += [(("No result", report.error), host) for host, report in reports.items() if report.error]
    for (subject, sentence), hosts in hosts_by(facts).items():
        yield f"{subject} on {hosts}: {sentence}"


def hosts_by(facts: Iterable[tuple[_Fact, str]]) -> dict[_Fact, str]:
    return {fact: fold(hosts) for fact, hosts in grouped(facts).items()}
