"""Keep the state on disk, so that a kill at any moment loses no drain, hold or audit event.

While the disk is full or read-only, the state and the new events are kept in a folder in memory.
"""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from gpufleet.common.convert import from_json, to_json
from gpufleet.common.files import explained
from gpufleet.common.state_root import Folders
from gpufleet.common.stored import Format
from gpufleet.controller.audit import append_events, read_events, read_since
from gpufleet.controller.nodes.records import AuditEvent, NodeRecord
from gpufleet.controller.nodes.state import ControllerState
from gpufleet.controller.restarts.records import RestartState
from gpufleet.errors import UserError
from gpufleet.protocol.settings import ServiceSettings

MEMORY_FOLDER = Path("/run/gpufleet-controller")


@dataclass(frozen=True)
class _SavedState:
    """The content of state.json."""

    nodes: dict[str, NodeRecord]
    newest_events: list[AuditEvent]  # they explain the last change, and the audit log may still lack them
    cap_reached: bool
    knows_phases: bool
    restarts: RestartState = field(default_factory=RestartState, metadata={"optional": True})


def _from_version_1(document: dict[str, Any]) -> dict[str, Any]:
    """Version 1 has `drain`, `lease` and `waiting` in place of `handling`, and no phases."""
    # `knows_phases` is false, so the first round corrects each `logged_phase` without an event.
    added = {"logged_phase": "in-service", "sleeping_drain": None, "benchmark_skipped_at": 0}
    nodes = {name: {**added, **old, "handling": _handling(old)} for name, old in document["nodes"].items()}
    return {
        "nodes": nodes,
        "newest_events": [{**event, "phase": None} for event in document["newest_events"]],
        "cap_reached": any(record["waiting"] == "cap" for record in nodes.values()),
        "knows_phases": False,
    }


def _handling(old: dict[str, Any]) -> dict[str, Any] | None:
    if old["drain"] is None:
        return old["waiting"] and {"kind": "waiting", "why": old["waiting"]}
    drain = {"kind": "drain", **old["drain"]}
    if lease := old["lease"]:
        return {"kind": "retest", "drain": drain, "campaign": lease["borrower"], "until": lease["until"]}
    return drain


_FORMAT = Format("gpufleet controller state", 3, migrations={1: _from_version_1}, indent=None)


class StateStore:
    """Holds a lock for as long as it is open: two gpufleet-controller processes would each fill the cap."""

    def __init__(self, folder: Path, memory_folder: Path = MEMORY_FOLDER) -> None:
        self.problem = ""  # why the last save did not reach the disk
        self._folder = folder
        self._state_file = folder / "state.json"
        self._audit_file = folder / "audit.jsonl"
        self._memory_file = memory_folder / "state.json"
        self._on_disk: dict[str, Any] | None = None
        self._converted: dict[str, tuple[NodeRecord, Any]] = {}  # a copy of each record, and its JSON
        with suppress(OSError):  # each save tries again
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with explained(f"{memory_folder}: cannot be used", "Run this as root."):
            memory_folder.mkdir(mode=0o700, exist_ok=True)
            self._lock = os.open(memory_folder, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            self.close()
            raise UserError(f"{memory_folder}: another gpufleet-controller uses it. Stop that one first.") from error

    def close(self) -> None:
        os.close(self._lock)

    def load(self, settings: ServiceSettings, now: float) -> ControllerState:
        state = ControllerState(settings, started_at=now)
        newest = self._memory_file if self._memory_file.exists() else self._state_file
        if newest.exists():
            saved = _FORMAT.load(newest, partial(from_json, _SavedState))
            state.records.update(saved.nodes)
            state.unlogged = saved.newest_events
            state.cap_reached, state.knows_phases = saved.cap_reached, saved.knows_phases
            state.restarts = saved.restarts
        else:
            self._on_disk = self._content(state)  # an empty state needs no file
        events = [*read_events(self._audit_file), *state.unlogged]
        state.event_count = max((event.number for event in events), default=0)
        return state

    def save(self, state: ControllerState) -> None:
        """It sets `problem` and does not raise: a bad disk must not keep a faulty node in service."""
        content = self._content(state)
        if content == self._on_disk:
            return
        is_in_memory = self._memory_file.exists()
        if is_in_memory:  # first, so that this copy is never older than the disk's
            self._save_in_memory(content)
        try:
            self._save_on_disk(content, state.unlogged)
        except UserError as error:
            self._on_disk, self.problem = None, f"{error} Until then, the state is kept in memory."
            if not is_in_memory:
                self._save_in_memory(content)
        else:
            self._on_disk, self.problem = {**content, "newest_events": []}, ""
            state.unlogged.clear()
            self._memory_file.unlink(missing_ok=True)

    def history(self, node: str, unlogged: Iterable[AuditEvent]) -> list[AuditEvent]:
        """It changes nothing, so it needs no lock."""
        events = [*read_events(self._audit_file, node), *unlogged]
        return list(dict.fromkeys(event for event in events if event.node == node and not event.job))

    def events_since(self, since: float, job_number: int, unlogged: Iterable[AuditEvent]) -> list[AuditEvent]:
        """All, or at least those of one job. It needs no lock either."""
        return list(dict.fromkeys([*read_since(self._audit_file, since, job_number), *unlogged]))

    def _save_on_disk(self, content: dict[str, Any], events: list[AuditEvent]) -> None:
        """Events are first saved together with the state that they explain, and then appended to the audit log."""
        Folders.load().require_mounted()  # or the state would be written into the empty mount point
        with explained(f"{self._folder}: cannot be written", "Check its disk."):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            _FORMAT.save(self._state_file, content)
            _sync(self._folder)  # or a power cut could undo the rename
        if events:
            append_events(self._audit_file, events)

    def _save_in_memory(self, content: dict[str, Any]) -> None:
        with suppress(UserError):  # then only the checksum in a drain's reason shows that the drain is ours
            _FORMAT.save(self._memory_file, content)

    def _content(self, state: ControllerState) -> dict[str, Any]:
        """Only the records that have changed are converted again."""
        empty, before = NodeRecord(), self._converted
        self._converted = {
            name: before[name] if name in before and before[name][0] == record else (record.copy(), to_json(record))
            for name, record in sorted(state.records.items())
            if record != empty
        }
        rest = to_json(_SavedState({}, state.unlogged, state.cap_reached, state.knows_phases, state.restarts))
        return {**rest, "nodes": {name: entry for name, (_, entry) in self._converted.items()}}


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
