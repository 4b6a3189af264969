"""A campaign's results folder: the tools' raw output, and a manifest of what was asked of each run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path, PurePosixPath
from typing import Any

from gpufleet.bench.criteria import Criteria
from gpufleet.bench.runs import FIO, NCCL, TRAINING, CampaignJob
from gpufleet.common.inputs import read_text
from gpufleet.common.stored import Format
from gpufleet.errors import UserError

MANIFEST = "manifest.json"

_FORMAT = Format("gpufleet-results", 1)
_JOB_TYPES = {"str": str, "int": int, "bool": bool, "int | None": (int, type(None))}
_JOB_LISTS = ("hosts", "settings")


@dataclass
class Manifest:
    nodes: dict[str, str]  # every node that was to be tested, and the name of its hardware
    jobs: list[CampaignJob] = field(default_factory=list)  # those that have ended
    left_out: dict[str, str] = field(default_factory=dict)  # why a node was not chosen
    not_run: dict[str, str] = field(default_factory=dict)  # why some tests of a chosen node never started
    criteria: Criteria = field(default_factory=Criteria)
    started: str = ""
    finished: bool = False
    simulated: bool = False  # the figures come from stand-ins for the real programs
    versions: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)  # shown in reports, so never a secret

    def save(self, folder: Path) -> None:
        _FORMAT.save(folder / MANIFEST, {**asdict(self), "criteria": self.criteria.to_json()})

    @classmethod
    def load(cls, folder: Path) -> Manifest:
        return _FORMAT.load(folder / MANIFEST, cls._from_json)

    @classmethod
    def _from_json(cls, document: Mapping[str, Any]) -> Manifest:
        return cls(
            nodes=_texts(document["nodes"]),
            jobs=[_job(entry) for entry in document["jobs"]],
            left_out=_texts(document["left_out"]),
            not_run=_texts(document["not_run"]),
            criteria=Criteria.from_json(document["criteria"]),
            started=str(document["started"]),
            finished=bool(document["finished"]),
            simulated=bool(document["simulated"]),
            versions=_texts(document["versions"]),
            settings=dict(document["settings"]),
        )


def holds_results(folder: Path) -> bool:
    """Other programs write a manifest.json too."""
    try:
        return _FORMAT.name in read_text(folder / MANIFEST)
    except UserError:
        return False


def _texts(entries: Mapping[str, Any]) -> dict[str, str]:
    return {key: str(value) for key, value in entries.items()}


def _job(entry: Mapping[str, Any]) -> CampaignJob:
    known: dict[str, Any] = {key.name: entry[key.name] for key in fields(CampaignJob) if key.name in entry}
    known.update({name: tuple(map(str, known[name])) for name in _JOB_LISTS if name in known})
    job = CampaignJob(**known)
    for key in fields(CampaignJob):
        if not isinstance(getattr(job, key.name), _JOB_TYPES.get(str(key.type), tuple)):  # type: ignore[arg-type]
            raise ValueError(f"a job's {key.name} is {getattr(job, key.name)!r}")
    if job.tool not in (NCCL, FIO, TRAINING):
        raise ValueError(f"a job's tool is {job.tool!r}")
    path = PurePosixPath(job.file)
    if path.is_absolute() or ".." in path.parts:
        raise ValueError(f"{job.file} lies outside the folder")
    return job
