"""Sleep until the kernel logs something, and notice when that changes the findings."""

from __future__ import annotations

import os
import stat
import time
from pathlib import Path

from gpufleet.common.file_events import NAMES_CHANGED, WRITTEN_OR_REPLACED, FileEvents
from gpufleet.findings import Finding
from gpufleet.health.kernel.live import KernelLog
from gpufleet.health.settings import HealthSettings

_PAUSE_S = 0.2  # between two looks at a log that is flooded, or that gives no events
_KMSG = os.makedev(1, 11)


class LogFollower:
    def __init__(self, log: KernelLog, settings: HealthSettings) -> None:
        self._log, self._settings = log, settings
        self._events = FileEvents()
        self._kmsg: list[int] = []  # a descriptor of its own, because other threads read from the log's
        self._findings: list[Finding] = []

    def wait(self, timeout_s: float) -> bool:
        """True as soon as the findings differ from those at the last wait."""
        deadline, next_look = time.monotonic() + timeout_s, 0.0
        while True:
            gives_events = self._watch()
            if (findings := self._log.findings()) != self._findings:
                self._findings = findings
                return True
            if (left_s := deadline - time.monotonic()) <= 0:
                return False
            self._events.wait(left_s if gives_events else min(left_s, _PAUSE_S), *self._kmsg)
            time.sleep(max(0, next_look - time.monotonic()))
            next_look = time.monotonic() + _PAUSE_S

    def _watch(self) -> bool:
        """False if a new record might not end the wait."""
        if "kernel-log" in self._settings.skip:
            return True
        self._events.watch(self._settings.state_dir, NAMES_CHANGED)  # for `gpufleet check --clear`
        path = Path(self._settings.kernel_log)
        try:
            if not self._kmsg:
                status = path.stat()
                if not (stat.S_ISCHR(status.st_mode) and status.st_rdev == _KMSG):
                    return stat.S_ISREG(status.st_mode) and self._events.watch(path, WRITTEN_OR_REPLACED)
                self._kmsg = [os.open(path, os.O_RDONLY | os.O_NONBLOCK)]
            os.lseek(self._kmsg[0], 0, os.SEEK_END)
        except OSError:  # the findings say why
            return False
        return True
