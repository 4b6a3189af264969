"""Write the report that the import prints."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from gpufleet.admin import shipped
from gpufleet.admin.importing.messages import Message, folded
from gpufleet.admin.importing.read.sources import CGROUP, GRES, NHC, SLURM, TOPOLOGY
from gpufleet.admin.importing.result import ImportResult
from gpufleet.admin.importing.write.files import VAULT
from gpufleet.common.hostlist import fold
from gpufleet.common.words import counted
from gpufleet.slurm.conf.meaning import default_partitions

_PROGRAM_ENDINGS = ("prolog", "epilog", "prologslurmctld", "epilogslurmctld", "program", "prog", "plugins")


def text(result: ImportResult, folder: Path, written: list[str]) -> str:
    sections = {
        "Read": _read(result),
        "Imported": _imported(result),
        "Not imported": _not_imported(result),
        "Looks wrong in the original": folded(result.warnings),
        "Kept, but less safe than gpufleet's default": folded(result.less_safe),
        "Before you run a playbook": _reminders(result, folder),
    }
    parts = [_section(title, lines) for title, lines in sections.items()]
    parts += [_outcome(result, folder, written), _section("Next", _next(result, folder))]
    return "\n\n".join(filter(None, parts))


def _section(title: str, lines: Iterable[str]) -> str:
    body = "".join(f"\n  {line}" for line in lines)
    return f"{title}:{body}" if body else ""


def _read(result: ImportResult) -> Iterator[str]:
    for kind, source in result.original.sources.items():
        taken_for = "" if Path(source.name).name == kind else f", as {kind}"
        included = f", with {', '.join(dict.fromkeys(source.included))}" if source.included else ""
        yield f"{source.name}{taken_for}{included}"


def _imported(result: ImportResult) -> Iterator[str]:
    original, conversion = result.original, result.conversion
    rows = list(_of_slurm_conf(result)) if original.has(SLURM) else []
    of_others = {
        CGROUP: counted(len(original.cgroup), "setting"),
        GRES: "each node's devices",
        TOPOLOGY: "each node's slurm_switch",
        NHC: f"{len(conversion.health.imported)} of {counted(len(original.checks), 'line')}",
    }
    rows += [(kind, row) for kind, row in of_others.items() if original.has(kind) and kind not in conversion.kept]
    for kind in conversion.inventory.profiles:
        hosts = conversion.inventory.members(kind)
        rows.append((counted(len(hosts), "node"), f"group and profile {kind}: {fold(hosts) or 'add its hosts'}"))
    return (f"{title:14} {row}" for title, row in rows if row)


def _of_slurm_conf(result: ImportResult) -> Iterator[tuple[str, str]]:
    conf, groups = result.original.conf, result.conversion.inventory.groups
    default = default_partitions(conf)[-1:]
    programs = ", ".join(result.original.spelling(key) for key in conf.settings if key.endswith(_PROGRAM_ENDINGS))
    yield "controller", groups["slurm_controller"][0]
    yield "backup", fold(groups["login"])
    yield "partitions", ", ".join(f"{name} (default)" if name in default else name for name in conf.partitions)
    yield SLURM, counted(len(conf.settings), "setting") + (f", with your own {programs}" if programs else "")


def _not_imported(result: ImportResult) -> Iterator[str]:
    kept = (
        Message(place, f"{cause}. Each host keeps its own {kind} (slurm_keep_files).")
        for kind, (place, cause) in result.conversion.kept.items()
    )
    yield from folded([*result.changes, *result.ignored_files, *kept, *result.conversion.health.not_imported])
    if result.conversion.health.not_imported:
        first = "Keep NHC for these checks."
        if "nhc" in result.original.conf.settings.get("healthcheckprogram", ""):
            first = "HealthCheckProgram is kept, so NHC still runs these checks."
        yield f"{first} To replace NHC, add a script for each to health_site_checks."


def _reminders(result: ImportResult, folder: Path) -> Iterator[str]:
    yield from folded(result.reminders)
    if any(source.included for source in result.original.sources.values()):
        yield "After a takeover, Slurm no longer reads the included files. If a program writes one, see the manual."
    if VAULT in result.files:
        yield f"{folder / VAULT} contains a password, and only you can read it. Encrypt it with ansible-vault."
    if not result.original.has(SLURM):
        yield "No slurm.conf was given, so the inventory has no controller, and only the nodes that the files name."
    else:
        yield "Slurm's files do not name the login nodes. Add them to the group login."


def _outcome(result: ImportResult, folder: Path, written: list[str]) -> str:
    done = f"Wrote {counted(len(written), 'file')} in {folder}." if written else f"{folder} already has this inventory."
    if not result.original.has(SLURM):
        return done
    if result.changes:
        return f"{done} Its Slurm configuration differs from the original: see the first lines under 'Not imported'."
    return f"{done} Its Slurm configuration is equivalent to the original."


def _next(result: ImportResult, folder: Path) -> Iterator[str]:
    def playbook(name: str) -> str:
        path = Path("playbooks", f"{name}.yml")
        found = path if path.is_file() else f"gpufleet.cluster.{name.replace('-', '_')}"
        return f"ansible-playbook -i {shlex.quote(str(folder))} {found}"

    if result.original.has(SLURM):
        yield f"{playbook('slurm')} --check   # changes nothing, and lists what would change"
        yield f"{playbook('slurm')} -e slurm_replace_foreign_config=true"
    else:
        yield f"{playbook('health-check')}   # changes nothing"
    yield f"The manual: {shipped.path_of('docs/import.md')}"
