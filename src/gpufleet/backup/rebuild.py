"""Give a new controller what the lost one had, before its daemons first start. What has survived on a share is kept.

playbooks/rebuild-controller.yml calls the steps in their order here. Each can be run again after an interruption.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from gpufleet.backup import backups, second_copy, services, state_archive
from gpufleet.backup.backups import BENCHMARKS, DATABASE, HEALTH, NODES, STATE, Backup
from gpufleet.backup.scheduled import copy_folder_for
from gpufleet.backup.source import BackupSource
from gpufleet.common.changes import Changes
from gpufleet.common.files import explained
from gpufleet.common.state_root import FileSet
from gpufleet.common.systemd import is_enabled
from gpufleet.errors import UserError
from gpufleet.slurm import installation, running_config
from gpufleet.slurm.accounting import mariadb, old_queue
from gpufleet.slurm.accounting.unfinished_restore import UnfinishedRebuild
from gpufleet.slurm.setup import conf_files, loaded_conf
from gpufleet.slurm.setup.daemon_status import job_starts
from gpufleet.slurm.setup.state_folder import has_state, prepare_state_folder
from gpufleet.slurm.state_save import SAVED_WITHIN_S

_RECORDS = {
    HEALTH: ["the holds and the audit log", "the job samples and the GPU-hours"],
    BENCHMARKS: ["the benchmarks' records"],
    NODES: ["the records of sleeping nodes, retired nodes and maintenances"],
}
_SKIPPED_JOB_IDS = 100_000  # the ids since the backup are unknown, and their jobs' logs must not be written again


def list_jobs(_: Mapping[str, Any]) -> dict[str, Any]:
    """On a compute node."""
    return {"jobs": job_starts()}


def begin(request: Mapping[str, Any]) -> dict[str, Any]:
    """Every refusal is here, before the first change."""
    rebuild = UnfinishedRebuild.load() or UnfinishedRebuild("")
    if not rebuild.backup and is_enabled("slurmctld") and installation.find().conf.exists():
        raise UserError(
            "Slurm is already set up on this controller, so nothing was changed. "
            "To complete it, run playbooks/site.yml. To replace its records, run playbooks/restore.yml."
        )
    with explained("The backup cannot be read", "Mount its share on the new controller."):
        backup = _find({**request, "backup": request["backup"] or (rebuild.backup if rebuild.begun else "")})
        backup.refuse_mismatch(request["cluster"].lower(), "{}.{:02}".format(*request["release"]))
        backup.verify()
    if rebuild.backup != str(backup.path):
        if rebuild.is_loaded:
            raise UserError(
                f"{rebuild.backup} is already loaded, so nothing was changed. Run again without restore_from. "
                "Then playbooks/restore.yml can load another backup."
            )
        rebuild = replace(rebuild, backup=str(backup.path), done=[])  # all parts must be from one backup
    older, newer = _split_by_start(request["jobs"], backups.made_at(backup.path) - SAVED_WITHIN_S)
    if newer and not (has_state(request["settings"]) or request["discard_jobs"]):
        raise UserError(
            f"These jobs still run, and have started after the backup {backup.path.name}: {', '.join(map(str, newer))}"
            ". Slurm would end them, so nothing was changed. Wait for them, or add -e restore_discard_jobs=true."
        )
    if not request["check"]:
        replace(rebuild, running_jobs=older).save()
    return {"changes": [f"Rebuild the controller from {backup.path}."]}


def load_database(request: Mapping[str, Any]) -> dict[str, Any]:
    """Before slurmdbd starts: a standby's slurmctld would hand its waiting records to an empty database."""
    backup, database = _backup(), request["database"]

    def load() -> list[str]:
        services.systemctl("stop", "slurmdbd")
        backups.load_database(backup.path, database, backup.cluster)
        return []

    is_missing = not mariadb.tables(database)
    return {"changes": _once("Slurm's database", DATABASE, is_missing, load)}


def load_files(request: Mapping[str, Any]) -> dict[str, Any]:
    if _progress().is_loaded:  # slurmctld is in use, so only site.yml may give it new files
        return {"changes": []}
    backup, changes = _backup(), Changes(request)
    conf_files.write(files := conf_files.with_kept(request["files"], request["kept_files"]), changes)
    settings = conf_files.conf_in(files).settings
    prepare_state_folder(settings, settings, changes)
    target, report = BackupSource.of_this_host(), []
    with explained("The backup cannot be unpacked", "Check the disks, and run the playbook again."):
        for archive, titles in _RECORDS.items():
            for title, records in zip(titles, backups.archived_files(target)[archive]):
                report += _once(title, archive, not records.paths(), partial(_unpack, backup.path / archive, records))
        load_queue = partial(_load_queue, backup, target, request["drains"])
        report += _once("the queue and the drains", STATE, not has_state(settings), load_queue)
    loaded_conf.remember("slurmctld", files)
    replace(_progress(), is_loaded=True).save()
    return {"changes": report}


def finish(_: Mapping[str, Any]) -> dict[str, Any]:
    UnfinishedRebuild.forget()
    return {}


def _find(request: Mapping[str, Any]) -> Backup:
    """The newest is the right one here, since the new controller has made none."""
    folder = Path(copy_folder_for(request) or request["folder"])
    if request["backup"].startswith("/"):
        return Backup.at(Path(request["backup"]))
    stored = [path for path in backups.stored_in(folder) if not path.name.endswith(backups.BEFORE_RESTORE)]
    if not (named := [path for path in stored if request["backup"] in ("", path.name)]):
        raise UserError(
            f"There is no backup {folder / request['backup']}, so nothing was changed. "
            f"In that folder: {', '.join(path.name for path in stored) or 'none'}. "
            "Mount the share on the new controller, or copy a backup to it and add -e restore_from=PATH."
        )
    if folder != Path(request["folder"]):
        second_copy.require_safe(folder)
    return Backup.at(max(named, key=backups.made_at))


def _split_by_start(starts_by_node: list[dict[str, float]], saved_at: float) -> tuple[list[int], list[int]]:
    """The jobs that ran before that time, and the others. A job's first step on some of its nodes may be recent."""
    starts = [(int(job), at) for starts in starts_by_node for job, at in starts.items()]
    older = {job for job, at in starts if at < saved_at}
    return sorted(older), sorted({job for job, _ in starts} - older)


def _once(name: str, archive: str, is_missing: bool, load: Callable[[], list[str]]) -> list[str]:
    rebuild = _progress()
    if name in rebuild.done:
        return []
    if not is_missing and name not in rebuild.begun:
        return [f"Kept {name}, which survived."]
    if archive not in _backup().checksums:
        return [f"The backup lacks {name}."]
    replace(rebuild, begun=[*rebuild.begun, name]).save()
    advice = load()
    replace(_progress(), done=[*rebuild.done, name]).save()
    return [f"Restored {name}.", *advice]


def _unpack(archive: Path, records: FileSet) -> list[str]:
    records.folder.mkdir(0o700, parents=True, exist_ok=True)
    state_archive.unpack(archive, records, with_other_files=False)
    return []


def _load_queue(backup: Backup, target: BackupSource, drains: dict[str, str]) -> list[str]:
    """slurmctld first starts on the old state, so the jobs that this knows go on."""
    present = old_queue.StateBeforeRestore(ended_jobs=[], next_job=1, drains=drains)
    services.systemctl("stop", "slurmctld")
    old_queue.pause_scheduling(present)
    state_archive.unpack(backup.path / STATE, *backups.archived_files(target)[STATE])
    with services.running(["slurmctld"]):
        next_job, last_job = (_number_in_config(key) for key in ("NEXT_JOB_ID", "MaxJobId"))
        advice = old_queue.reconcile(present, _progress().running_jobs)
    if next_job + _SKIPPED_JOB_IDS < last_job:
        old_queue.pause_scheduling(replace(present, next_job=next_job + _SKIPPED_JOB_IDS))
        with services.running(["slurmctld"]):
            pass  # it saves the raised number
    old_queue.resume_scheduling()
    services.start("slurmctld")
    return advice


def _number_in_config(key: str) -> int:
    return int(re.sub(r"\D.*", "", running_config.setting(key)) or 0)


def _progress() -> UnfinishedRebuild:
    if not (rebuild := UnfinishedRebuild.load()):
        raise UserError("No rebuild has begun. Run playbooks/rebuild-controller.yml without --tags and --limit.")
    return rebuild


def _backup() -> Backup:
    return Backup.at(Path(_progress().backup))
