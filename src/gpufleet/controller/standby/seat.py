"""Keep gpufleet-controller waiting until it is the active one, and end it when it no longer is.

The kernel's timer ends the process when its lease runs out. That also holds if the shared folder hangs, or if the
process was frozen, so no other part of the service needs to know about the standby.
"""

from __future__ import annotations

import hashlib
import json
import logging
import os
import shutil
import signal
import time
from dataclasses import asdict
from pathlib import Path
from typing import NoReturn

from gpufleet.common.files import text_of
from gpufleet.common.metrics import MetricsFile, gauge
from gpufleet.common.service import ProblemLog, repeat_forever, start_service_thread
from gpufleet.common.state_root import delete
from gpufleet.common.systemd import is_active
from gpufleet.controller import roster
from gpufleet.controller.metrics_paths import MetricsPaths
from gpufleet.controller.standby.election import GRACE_S, LEASE_S, TICK_S, Election
from gpufleet.controller.standby.lease import Lease, LeaseFile
from gpufleet.controller.store import MEMORY_FOLDER
from gpufleet.errors import UserError
from gpufleet.protocol.settings import ServiceSettings

_LOOK = "systemctl status slurmctld gpufleet-controller"
_OUTDATED = (
    "This standby's settings or nodes differ from the first host's, so it will not take over. "
    "Give both the same health_service variables, and run playbooks/site.yml."
)
_ROLE_METRICS = "role.prom"
_MAY_DIFFER = ("controller", "is_standby", "node_name", "state_dir", "metrics_dir")

_log = logging.getLogger(__name__)


class Seat:
    def __init__(self, settings: ServiceSettings) -> None:
        self._settings = settings
        self._file, self._others_file = LeaseFile(settings.is_standby), LeaseFile(not settings.is_standby)
        host = settings.standby if settings.is_standby else settings.controller
        self._election = Election(host, settings.standby, self._file.read(), time.monotonic())
        self._runs_slurmctld = is_active("slurmctld")
        self._metrics = MetricsFile(Path(settings.metrics_dir, _ROLE_METRICS))
        self._problems = ProblemLog("the two controllers do not work as a pair")
        self._acts = False

    def wait_until_active(self) -> None:
        start_service_thread(lambda: repeat_forever(self._watch_slurmctld, TICK_S, ProblemLog("systemd is silent")))
        _log.info("standing by")
        self._tick()
        while not self._acts:
            if self._election.other.is_active:
                _forget_what_is_outdated(self._settings)
            time.sleep(TICK_S)
            self._tick()
        _log.info("this is the active controller")
        start_service_thread(self._stay_active)

    def warning(self) -> str:
        """For `gpufleet status`."""
        primary, standby = self._settings.controller, self._settings.standby
        if self._settings.is_standby:
            return f"The cluster runs on its standby, {standby}. On {primary}: {_LOOK}"
        election = self._election
        if election.is_other_silent(time.monotonic()) or election.differs or not election.other.runs_slurmctld:
            return f"The standby is not ready. On {standby}: {_LOOK}"
        return ""

    def _stay_active(self) -> NoReturn:
        while True:
            time.sleep(TICK_S)
            self._tick()

    def _tick(self) -> None:
        election, began = self._election, time.monotonic()
        try:
            election.decide(self._others_file.read(), self._runs_slurmctld, _checksum_of(self._settings), began)
            if election.own.is_active:
                signal.setitimer(signal.ITIMER_REAL, max(began + LEASE_S - time.monotonic(), 1e-3))
                self._acts = True
            elif self._acts:
                _log.info("the other controller takes over")
                os._exit(0)  # systemd starts the service again, which then stands by
            if not election.is_invited:
                raise UserError(f"{self._settings.controller} has not named this standby. Run playbooks/site.yml.")
            self._file.write(election.own)
            election.note_written(time.monotonic())
            self._problems.report(_OUTDATED if election.is_outdated else "")
        except UserError as error:
            self._problems.report(str(error))
        if self._acts or (self._runs_slurmctld and not self._problems.problem):  # old metrics mean "not ready"
            self._write_metrics()

    def _watch_slurmctld(self, _: float) -> None:
        self._runs_slurmctld = is_active("slurmctld")

    def _write_metrics(self) -> None:
        readings = (
            ("active", "1 on the controller that acts, 0 on the one that stands by", self._acts),
            ("role_timestamp_seconds", "When this controller last used the shared folder", time.time()),
        )
        self._metrics.write(
            line for name, meaning, value in readings for line in gauge(f"controller_{name}", meaning, [({}, value)])
        )


def dismiss_standby(settings: ServiceSettings) -> None:
    """A standby that has left the inventory may still run, and may even be the active one."""
    primary = LeaseFile(is_standby=False)
    if primary.read() != Lease():
        primary.write(Lease(settings.controller))
        _log.info("waiting %d s for the former standby to stop", GRACE_S)
        time.sleep(GRACE_S)
        if LeaseFile(is_standby=True).read().is_active:
            _forget_what_is_outdated(settings)
        Path(settings.metrics_dir, _ROLE_METRICS).unlink(missing_ok=True)
        shutil.rmtree(primary.path.parent, ignore_errors=True)


def _checksum_of(settings: ServiceSettings) -> str:
    common = {name: value for name, value in asdict(settings).items() if name not in _MAY_DIFFER}
    return hashlib.sha256(json.dumps([common, text_of(roster.FILE)], sort_keys=True).encode()).hexdigest()


def _forget_what_is_outdated(settings: ServiceSettings) -> None:
    """The other has acted since. A state that is left in memory would replace its newer one, and repeat its mails."""
    delete([*MEMORY_FOLDER.glob("*"), *filter(Path.exists, MetricsPaths.of(settings.metrics_dir))])
