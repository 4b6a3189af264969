"""Keep the state and the benchmark's saved verdicts in agreement, in a thread of gpufleet-controller.

The state gets the verdicts that a campaign could not deliver. Verdicts that an admin has dropped are removed from
the benchmark's files, so that their alert ends.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from typing import NoReturn

from gpufleet.bench.campaign import saved_verdicts
from gpufleet.bench.campaign.store import CampaignStore
from gpufleet.common.metrics import MetricsFile
from gpufleet.common.service import ProblemLog
from gpufleet.controller.loop import Controller
from gpufleet.errors import UserError
from gpufleet.findings import Finding

_PAUSE_S = 5


class BenchmarkSync:
    def __init__(self, controller: Controller, store: CampaignStore) -> None:
        self._controller, self._store = controller, store
        self._metrics = MetricsFile(store.metrics)

    def run(self) -> NoReturn:
        problems = ProblemLog("the benchmark's verdicts are not up to date")
        while True:
            try:
                self.sync()
                problems.report("")
            except (OSError, UserError) as error:
                problems.report(str(error))
            time.sleep(_PAUSE_S)

    def sync(self) -> None:
        if not self._store.verdicts_file.exists():
            return
        with self._store.verdicts_locked():
            saved = saved_verdicts.load(self._store.verdicts_file)
            with self._controller.lock:
                skipped_at = {host: each.benchmark_skipped_at for host, each in self._controller.state.records.items()}
                kept = {host: each for host, each in saved.items() if each.tested_at > skipped_at.get(host, 0)}
                standings = saved_verdicts.submit_unsent(kept, self._submit)
            self._drop_from_metrics(saved.keys() - kept.keys(), skipped_at)
            if standings != saved:
                saved_verdicts.save(self._store.verdicts_file, standings)

    def _submit(self, bad: Mapping[str, Finding], passed: Iterable[str]) -> None:
        """On a failing disk the same verdicts come again and again."""
        state = self._controller.state
        changed = {host: finding for host, finding in bad.items() if state.record_of(host).benchmark != finding}
        self._controller.record_benchmark(changed, passed)

    def _drop_from_metrics(self, dropped: set[str], skipped_at: Mapping[str, float]) -> None:
        if any(skipped_at.values()) and self._store.metrics.exists():
            lines = self._store.metrics.read_text(errors="replace").splitlines()
            remaining = saved_verdicts.metrics_without(lines, dropped, skipped_at)
            if remaining != lines:
                self._metrics.write(remaining)
