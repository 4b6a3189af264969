"""Store campaigns, verdicts and the baseline on the controller. A campaign's plan is saved for --resume."""

from __future__ import annotations

import fcntl
import os
import re
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from gpufleet.bench.campaign import saved_verdicts
from gpufleet.bench.campaign.node_selection import CampaignOptions, NodeSelection
from gpufleet.bench.campaign.settings import BenchmarkSettings
from gpufleet.bench.campaign.suites import Suite
from gpufleet.bench.results import MANIFEST
from gpufleet.common import convert
from gpufleet.common.metrics import MetricsFile
from gpufleet.common.state_root import Folders, state_folder
from gpufleet.common.stored import Format
from gpufleet.errors import UserError

_PLAN_FILE = ".campaign.json"  # hidden, so that the playbook does not fetch it: it holds benchmark_env

_FORMAT = Format("gpufleet-campaign", 1)
_NAME = re.compile(r"[0-9]{8}T[0-9]{6}Z")


@dataclass(frozen=True)
class CampaignPlan:
    options: CampaignOptions
    selection: NodeSelection
    settings: BenchmarkSettings

    @property
    def suite(self) -> Suite:
        return self.settings.suite(self.options.suite)

    def save(self, folder: Path) -> None:
        parts = {"order": self.options, "selection": self.selection, "settings": self.settings}
        _FORMAT.save(folder / _PLAN_FILE, convert.to_json(parts))

    @classmethod
    def load(cls, folder: Path) -> CampaignPlan:
        return _FORMAT.load(
            folder / _PLAN_FILE,
            lambda parts: cls(
                convert.from_json(CampaignOptions, {"new_baseline": False, **parts["order"]}),  # 0.1.0 had no such key
                convert.from_json(NodeSelection, parts["selection"]),
                BenchmarkSettings.from_json(parts["settings"]),
            ),
        )


@dataclass(frozen=True)
class CampaignStore:
    root: Path = field(default_factory=lambda: state_folder("benchmark"))
    metrics: Path = field(default_factory=lambda: Folders.load().metrics / "benchmark.prom")

    @property
    def baseline(self) -> Path:
        return self.root / "baseline.json"

    @property
    def verdicts_file(self) -> Path:
        return self.root / "standing.json"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Allow one campaign at a time. Two would take each other's nodes, and slow each other on the network."""
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self.root / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UserError("Another benchmark is running. Wait for it: squeue -n gpufleet-benchmark") from None
            yield

    @contextmanager
    def verdicts_locked(self) -> Iterator[None]:
        """Campaigns and gpufleet-controller both change the verdicts. A folder locks on a read-only disk too."""
        folder = os.open(self.root, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)

    def judged_hosts(self) -> set[str]:
        return {*saved_verdicts.load(self.verdicts_file), *saved_verdicts.hosts_in(self._metric_lines())}

    def forget(self, hosts: Collection[str]) -> None:
        """Remove these hosts' verdicts and link faults, which ends their alerts. The campaigns' results stay."""
        if not self.judged_hosts().intersection(hosts):
            return
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self.verdicts_locked():
            kept = {host: each for host, each in saved_verdicts.load(self.verdicts_file).items() if host not in hosts}
            MetricsFile(self.metrics).write(saved_verdicts.metrics_without(self._metric_lines(), hosts, {}))
            saved_verdicts.save(self.verdicts_file, kept)

    def latest(self) -> Path | None:
        return max((folder for folder in self._campaigns() if (folder / MANIFEST).exists()), default=None)

    def new_campaign(self, keep: int) -> Path:
        for old in self._campaigns()[::-1][keep - 1 :]:
            shutil.rmtree(old)
        while (folder := self.root / time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())).exists():
            time.sleep(0.1)
        folder.mkdir()
        return folder

    def _metric_lines(self) -> list[str]:
        return self.metrics.read_text(errors="replace").splitlines() if self.metrics.exists() else []

    def _campaigns(self) -> list[Path]:
        return sorted(folder for folder in self.root.glob("*") if _NAME.fullmatch(folder.name))
