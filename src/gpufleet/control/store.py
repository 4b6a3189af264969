"""Keep the ledger on disk, so that a kill at any moment loses no drain, hold or audit entry."""

from __future__ import annotations

import fcntl
import os
from pathlib import Path
from typing import Any

from gpufleet.control.audit import append_events, read_events
from gpufleet.control.ledger import Ledger
from gpufleet.control.records import Event, Record
from gpufleet.control.settings import Settings
from gpufleet.errors import UserError
from gpufleet.stored import Format

_STATE = Format("gpufleet controller state", 1)


class Store:
    """Holds a lock on its folder for as long as it is open: two controllers would each fill the cap."""

    def __init__(self, folder: Path) -> None:
        self._state_file = folder / "state.json"
        self._audit_file = folder / "audit.jsonl"
        self._saved: dict[str, Any] = {}
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._folder = os.open(folder, os.O_RDONLY)
        except OSError as error:
            raise UserError(f"{folder}: cannot be used: {error.strerror}. Run the controller as root.") from error
        try:
            fcntl.flock(self._folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            self.close()
            raise UserError(f"{folder}: another controller is using it. Stop that one first.") from error

    def close(self) -> None:
        os.close(self._folder)

    def load(self, settings: Settings, now: float) -> Ledger:
        ledger = Ledger(settings, started_at=now)

        def restore(state: Any) -> None:
            ledger.records.update({name: Record.from_json(entry) for name, entry in state["nodes"].items()})
            ledger.unlogged = [Event.from_json(entry) for entry in state["newest_events"]]

        if self._state_file.exists():
            _STATE.load(self._state_file, restore)
        events = [*read_events(self._audit_file), *ledger.unlogged]
        ledger.event_count = max((event.number for event in events), default=0)
        return ledger

    def save(self, ledger: Ledger) -> None:
        """Events reach the disk together with the state that they explain, and only then the audit log."""
        nodes = {name: record.to_json() for name, record in sorted(ledger.records.items()) if record != Record()}
        if nodes == self._saved and not ledger.unlogged:
            return
        _STATE.save(self._state_file, {"nodes": nodes, "newest_events": [event.to_json() for event in ledger.unlogged]})
        os.fsync(self._folder)  # or a power cut could undo the rename
        self._saved = nodes
        if ledger.unlogged:
            append_events(self._audit_file, ledger.unlogged)
            ledger.unlogged.clear()

    def history(self, node: str) -> list[Event]:
        return [event for event in read_events(self._audit_file) if event.node == node]
