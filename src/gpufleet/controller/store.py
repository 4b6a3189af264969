"""Keep the ledger on disk, so that a kill at any moment loses no drain, hold or audit entry.

While the disk is full or read-only, the state and the events that wait for it are kept in a folder in memory.
"""

from __future__ import annotations

import fcntl
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpufleet.common.state_root import Folders
from gpufleet.common.stored import Format
from gpufleet.controller.audit import append_events, read_events
from gpufleet.controller.nodes.ledger import Ledger
from gpufleet.controller.nodes.records import Event, Record
from gpufleet.errors import UserError
from gpufleet.protocol.settings import Settings

MEMORY_FOLDER = Path("/run/gpufleet-controller")

_STATE = Format("gpufleet controller state", 1)


class Store:
    """Holds a lock for as long as it is open: two controllers would each fill the cap."""

    def __init__(self, folder: Path, memory_folder: Path = MEMORY_FOLDER) -> None:
        self.problem = ""  # why the disk lacks the last save
        self._folder = folder
        self._state_file = folder / "state.json"
        self._audit_file = folder / "audit.jsonl"
        self._spare_file = memory_folder / "state.json"
        self._saved: dict[str, Any] | None = {}
        with suppress(OSError):  # each save tries again
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            memory_folder.mkdir(mode=0o700, exist_ok=True)
            self._lock = os.open(memory_folder, os.O_RDONLY)
        except OSError as error:
            raise UserError(
                f"{memory_folder}: cannot be used: {error.strerror}. Run the controller as root."
            ) from error
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            self.close()
            raise UserError(f"{memory_folder}: another controller is using it. Stop that one first.") from error

    def close(self) -> None:
        os.close(self._lock)

    def load(self, settings: Settings, now: float) -> Ledger:
        ledger = Ledger(settings, started_at=now)

        def restore(state: Any) -> None:
            ledger.records.update({name: Record.from_json(entry) for name, entry in state["nodes"].items()})
            ledger.unlogged = [Event.from_json(entry) for entry in state["newest_events"]]

        if self._spare_file.exists():
            _STATE.load(self._spare_file, restore)
            self._saved = None
        elif self._state_file.exists():
            _STATE.load(self._state_file, restore)
        events = [*read_events(self._audit_file), *ledger.unlogged]
        ledger.event_count = max((event.number for event in events), default=0)
        return ledger

    def save(self, ledger: Ledger) -> None:
        """It sets `problem` and does not raise: a bad disk must not keep a faulty node in service."""
        nodes = {name: record.to_json() for name, record in sorted(ledger.records.items()) if record != Record()}
        if nodes == self._saved and not ledger.unlogged:
            return
        state = {"nodes": nodes, "newest_events": [event.to_json() for event in ledger.unlogged]}
        has_spare = self._spare_file.exists()
        if has_spare:  # first, so that it is never older than the disk
            self._save_spare(state)
        try:
            self._save_on_disk(state, ledger.unlogged)
        except UserError as error:
            self._saved, self.problem = None, f"{error} Until then, the state is kept in memory."
            if not has_spare:
                self._save_spare(state)
        else:
            self._saved, self.problem = nodes, ""
            ledger.unlogged.clear()
            self._spare_file.unlink(missing_ok=True)

    def history(self, node: str, unlogged: list[Event]) -> list[Event]:
        events = [*read_events(self._audit_file), *unlogged]
        return list(dict.fromkeys(event for event in events if event.node == node))

    def _save_on_disk(self, state: dict[str, Any], events: list[Event]) -> None:
        """Events reach the disk together with the state that they explain, and only then the audit log."""
        Folders.load().require_mounted()  # or the state would be written into the empty mount point
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            _STATE.save(self._state_file, state)
            _sync(self._folder)  # or a power cut could undo the rename
        except OSError as error:
            raise UserError(f"{self._folder}: cannot be written: {error.strerror}. Check its disk.") from error
        if events:
            append_events(self._audit_file, events)

    def _save_spare(self, state: dict[str, Any]) -> None:
        with suppress(UserError):  # the checksum in a drain's reason is then what is left
            _STATE.save(self._spare_file, state)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
