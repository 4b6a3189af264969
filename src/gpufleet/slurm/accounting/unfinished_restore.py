"""Keep a note while a restore runs. If the note stays, the database or the state may be half loaded."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from gpufleet.common.stored import Format
from gpufleet.slurm.accounting.old_queue import Present

_PATH = Path("/var/lib/gpufleet/slurm/unfinished-restore.json")
_FORMAT = Format("gpufleet unfinished restore", 1)


@dataclass(frozen=True)
class UnfinishedRestore:
    backup: str
    parts: list[str]  # as in restore_PART
    before: str  # the backup of what was there
    present: Present | None  # slurmctld and the database may have lost this since

    @classmethod
    def load(cls) -> UnfinishedRestore | None:
        def build(saved: Any) -> UnfinishedRestore:
            known = saved["present"]
            present = known and Present(frozenset(known["ended_jobs"]), int(known["next_job"]), dict(known["drains"]))
            return cls(saved["backup"], list(saved["parts"]), saved["before"], present)

        return _FORMAT.load(_PATH, build) if _PATH.exists() else None

    def save(self) -> None:
        present = self.present and {**asdict(self.present), "ended_jobs": sorted(self.present.ended_jobs)}
        _PATH.parent.mkdir(0o755, parents=True, exist_ok=True)
        _FORMAT.save(_PATH, {**asdict(self), "present": present})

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
