"""Check that slurmdbd answers. Jobs run without it, so its outage is easy to miss."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import NoReturn

from gpufleet.errors import UserError
from gpufleet.slurm import running_config
from gpufleet.slurm.command import SlurmError, run_slurm

_PAUSE_S = 60
_PAUSE_WHILE_DOWN_S = 5


class SlurmdbdCheck:
    """It has a thread of its own, so that a hung slurmdbd delays no drain."""

    warning = ""

    def run(self) -> NoReturn:
        while True:
            with suppress(UserError):  # slurmctld does not answer, which the main loop reports
                self.check()
            time.sleep(_PAUSE_WHILE_DOWN_S if self.warning else _PAUSE_S)

    def check(self) -> None:
        uses_slurmdbd = running_config.setting("AccountingStorageType").endswith("/slurmdbd")
        try:
            if uses_slurmdbd:
                run_slurm("sacctmgr", "--noheader", "list", "cluster", "format=cluster")
            self.warning = ""
        except SlurmError:
            self.warning = "slurmdbd does not answer `sacctmgr list cluster`. On its host: systemctl status slurmdbd"
