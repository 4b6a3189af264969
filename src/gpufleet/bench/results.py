"""Read and write manifest.json, which lists the jobs in a campaign's results folder and how each ended."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpufleet.bench.criteria import Criteria
from gpufleet.bench.runs import FIO, NCCL, TRAINING, CampaignJob
from gpufleet.common import convert
from gpufleet.common.inputs import read_text
from gpufleet.common.stored import Format
from gpufleet.errors import UserError

MANIFEST = "manifest.json"

_FORMAT = Format("gpufleet-results", 1)


@dataclass
class Manifest:
    nodes: dict[str, str]  # every node that was to be tested, and the name of its hardware
    jobs: list[CampaignJob] = field(default_factory=list)  # the jobs that have ended
    left_out: dict[str, str] = field(default_factory=dict)  # why a node was not chosen
    not_run: dict[str, str] = field(default_factory=dict)  # why some tests of a chosen node never started
    criteria: Criteria = field(default_factory=Criteria)
    started: str = ""
    finished: bool = False
    simulated: bool = False  # the figures come from the lab's simulated programs
    versions: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)  # reports show them, so they must hold no secret

    def save(self, folder: Path) -> None:
        _FORMAT.save(folder / MANIFEST, convert.to_json(self))

    @classmethod
    def load(cls, folder: Path) -> Manifest:
        return _FORMAT.load(folder / MANIFEST, cls._from_json)

    @classmethod
    def _from_json(cls, document: Any) -> Manifest:
        # gpufleet 0.1.0 did not write these two keys.
        document["criteria"].setdefault("wiring", {})
        for entry in document["jobs"]:
            entry.setdefault("settings", [])
        manifest = convert.from_json(cls, document)
        for job in manifest.jobs:
            if job.tool not in (NCCL, FIO, TRAINING):
                raise ValueError(f"a job's tool is {job.tool!r}")
            if job.file.startswith("/") or ".." in job.file.split("/"):
                raise ValueError(f"{job.file} is outside the folder")
        return manifest


def holds_results(folder: Path) -> bool:
    """Check the content, because other programs write a manifest.json too."""
    try:
        return _FORMAT.name in read_text(folder / MANIFEST)
    except UserError:
        return False
