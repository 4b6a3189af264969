"""Back up Slurm's database and state, and gpufleet's records. Run it as root on the controller; jobs are not affected.

examples:
  gpufleet backup                  make a backup and its second copy, and print its path
  gpufleet backup --keep 14        and remove all but the newest 14
  gpufleet backup --list           list the backups; exits 2 if one is damaged, or the newest is overdue

To restore one, run playbooks/restore.yml.
"""

from __future__ import annotations

import argparse
import os
import time
from pathlib import Path

from gpufleet.backup import backups, scheduled, second_copy
from gpufleet.backup.scheduled import BackupSettings
from gpufleet.common.units import duration
from gpufleet.errors import UserError
from gpufleet.findings import Status


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--folder", type=Path, help="use only this folder (default: slurm_backup_folder and its copy)")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--keep", type=int, metavar="N", help="remove older backups when this one is complete")
    choice.add_argument("--list", action="store_true", help="list and verify the backups instead")
    # The service runs this last, because a backup that is killed cannot report that itself.
    choice.add_argument("--service-ended", action="store_true", help=argparse.SUPPRESS)


def run(arguments: argparse.Namespace) -> int:
    settings = BackupSettings.of_this_host()
    if arguments.folder not in (None, Path(settings.folder)):
        # A backup in another folder says nothing about the schedule, so it writes no metrics.
        settings = BackupSettings(str(arguments.folder), max_age_s=settings.max_age_s if arguments.list else 0)
    if arguments.list:
        return _list(settings).exit_code
    if arguments.keep is not None and arguments.keep < 1:
        raise UserError("--keep must be at least 1. Omit it to keep every backup.")
    if not arguments.service_ended:
        print(scheduled.back_up(settings, arguments.keep))
    elif os.environ.get("SERVICE_RESULT") != "success":
        scheduled.write_metrics(settings, failed=True)
    return Status.OK.exit_code


def _list(settings: BackupSettings) -> Status:
    folder = Path(settings.folder)
    if not backups.stored_in(folder) and not os.access(settings.copy_folder, os.R_OK):
        raise UserError(f"No backup can be read in {folder}. Run this as root on the controller, or give --folder.")
    verdicts = [_show(path, path.name) for path in backups.stored_in(folder)]
    verdicts.append(_judge_age(folder, settings.max_age_s))
    if settings.copy_folder:
        verdicts += _list_copies(Path(settings.copy_folder), settings.max_age_s)
    return Status.FAIL if Status.FAIL in verdicts else Status.OK


def _list_copies(folder: Path, max_age_s: int) -> list[Status]:
    try:
        second_copy.require_safe(folder)
        return [*(_show(path, str(path)) for path in backups.stored_in(folder)), _judge_age(folder, max_age_s)]
    except (UserError, OSError) as error:
        return [_fail("second copy", str(error))]


def _show(path: Path, name: str) -> Status:
    try:
        backup = backups.Backup.at(path)
        backup.verify()
    except (UserError, OSError) as error:
        return _fail(name, str(error))
    print(f"ok    {name}  cluster {backup.cluster}, Slurm {backup.slurm_release}")
    return Status.OK


def _judge_age(folder: Path, max_age_s: int) -> Status:
    made_at = backups.last_made_at(folder)
    age_s = int(time.time() - made_at)
    if not max_age_s or age_s <= max_age_s:
        return Status.OK
    problem = f"The newest backup is {duration(age_s)} old" if made_at else "It contains no backup"
    return _fail(str(folder), f"{problem}. See: journalctl -u gpufleet-backup")


def _fail(name: str, problem: str) -> Status:
    print(f"fail  {name}  {problem}")
    return Status.FAIL
