"""Keep a note while a restore or a rebuild runs. If the note stays, the database or the state may be half loaded."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from gpufleet.common.convert import from_json, to_json
from gpufleet.common.stored import Format
from gpufleet.slurm.accounting.old_queue import StateBeforeRestore

_PATH = Path("/var/lib/gpufleet/slurm/unfinished-restore.json")
_FORMAT = Format("gpufleet unfinished restore", 1)
_REBUILD_PATH = _PATH.with_name("unfinished-rebuild.json")
_REBUILD_FORMAT = Format("gpufleet unfinished rebuild", 1)


@dataclass(frozen=True)
class UnfinishedRestore:
    backup: str
    parts: list[str]  # as in restore_PART
    before: str  # the backup of what was there
    present: StateBeforeRestore | None  # slurmctld and the database may have lost this since

    @classmethod
    def load(cls) -> UnfinishedRestore | None:
        return _FORMAT.load(_PATH, lambda saved: from_json(cls, saved)) if _PATH.exists() else None

    def save(self) -> None:
        _FORMAT.save(_PATH, to_json(self), make_folder=True)

    @staticmethod
    def forget() -> None:
        _PATH.unlink(missing_ok=True)

    @property
    def advice(self) -> str:
        switches = [*self.parts, "overwrite"] + (["discard_jobs"] if "state" in self.parts else [])
        options = [f"restore_{switch}=true" for switch in switches if switch != "database"]
        if "database" not in self.parts:
            options.append("restore_database=false")
        return (
            f"A restore was cut off. What it replaces is kept in {self.before}. Finish it first: "
            f"ansible-playbook playbooks/restore.yml -e restore_from={self.backup} -e {' -e '.join(options)}"
        )


@dataclass(frozen=True)
class UnfinishedRebuild:
    backup: str
    running_jobs: list[int] = field(default_factory=list)
    begun: list[str] = field(default_factory=list)
    done: list[str] = field(default_factory=list)
    is_loaded: bool = False  # all that is left is site.yml

    @classmethod
    def load(cls) -> UnfinishedRebuild | None:
        if not _REBUILD_PATH.exists():
            return None
        return _REBUILD_FORMAT.load(_REBUILD_PATH, lambda saved: from_json(cls, saved))

    def save(self) -> None:
        _REBUILD_FORMAT.save(_REBUILD_PATH, to_json(self), make_folder=True)

    @staticmethod
    def forget() -> None:
        _REBUILD_PATH.unlink(missing_ok=True)
