"""Back up Slurm's database and the controller's state. Run it as root on the controller; jobs do not notice.

examples:
  gpufleet backup                  make a backup and print its path
  gpufleet backup --keep 14        and remove all but the newest 14
  gpufleet backup --list           list the backups and verify their checksums

To restore one, run playbooks/restore.yml.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from gpufleet.errors import UserError
from gpufleet.findings import Status
from gpufleet.slurm.accounting import backups
from gpufleet.slurm.accounting.installation import Installation


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--folder", type=Path, default=backups.DEFAULT_FOLDER, help="default: %(default)s")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--keep", type=int, metavar="N", help="remove older backups once this one is whole")
    choice.add_argument("--list", action="store_true", help="list and verify the backups instead")


def run(arguments: argparse.Namespace) -> int:
    if arguments.list:
        return _list(arguments.folder).exit_code
    if arguments.keep is not None and arguments.keep < 1:
        raise UserError("--keep must be at least 1. Leave it out to keep every backup.")
    with backups.exclusively(arguments.folder):
        newest = backups.create(arguments.folder, Installation.of_this_host())
        print(newest)
        if arguments.keep:
            backups.rotate(arguments.folder, newest, arguments.keep)
    return Status.OK.exit_code


def _list(folder: Path) -> Status:
    paths, status = backups.stored_in(folder), Status.OK
    if not paths:
        raise UserError(f"No backup can be read in {folder}. Run this as root on the controller, or give --folder.")
    for path in paths:
        try:
            backup = backups.Backup.at(path)
            backup.verify()
            print(f"ok    {path.name}  cluster {backup.cluster}, Slurm {backup.slurm_release}")
        except UserError as error:
            print(f"fail  {path.name}  {error}")
            status = Status.FAIL
    return status
