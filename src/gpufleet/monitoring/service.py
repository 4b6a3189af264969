"""Validate and write a monitoring service's files on its host, and then start, restart or reload the service."""

from __future__ import annotations

import re
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpufleet.common import systemd
from gpufleet.common.changes import MARK, Changes
from gpufleet.common.files import last_written, text_of
from gpufleet.errors import UserError
from gpufleet.monitoring import foreign, grafana_ini, passwords, storage

_STARTUP_S = 1  # systemd calls a service started before it has read its flags
_RELOADS = Path("/run/gpufleet-reloads")  # a file for each unit, written at its last reload
_NAMES_A_SECRET = re.compile(r"(password|token|credentials|secret|secret_key)\"?:|://[^/\s]+:[^/\s]+@")


@dataclass(frozen=True)
class File:
    path: str
    content: str | None  # None stands for a random secret, which is made once and never leaves the host
    check: Sequence[str] = ()  # a command that validates the file, whose name it gets as its last argument
    group: str = ""  # the group that may read a secret file
    is_secret: bool = False
    mark: str = MARK  # how the file begins if gpufleet wrote it; empty if its name shows that
    copy_of: str = ""  # a secret file on the host, to copy in place of making a random secret
    keeps: str = ""  # the service whose settings about stored data are carried over from the old file


def configure(request: Mapping[str, Any]) -> dict[str, Any]:
    """No file is replaced unless all are valid. The service restarts only for the files in `read_at_start`."""
    changes, unit = Changes(request), request["unit"]
    files = [(file, _content_for(file)) for file in (File(**entry) for entry in request["files"])]
    for file, content in files:
        if file.check:
            changes.validate(Path(file.path), content, file.check, secret=file.is_secret)
    written = [file.path for file, content in files if _write(file, content, changes)]
    if unit:
        _update_service(request, written, changes)
        for file, content in files:
            if file.keeps in storage.DATA_FLAGS:
                storage.hide_data(file.keeps, content, changes)
    return changes.result()


def read(path: str) -> str:
    return text_of(Path(path))


def _content_for(file: File) -> str:
    old = text_of(Path(file.path))
    if file.content is None:
        return (file.copy_of and text_of(Path(file.copy_of))) or old or passwords.new_secret()
    if file.keeps in storage.DATA_FLAGS:
        return storage.with_kept_flags(file.keeps, file.path, old, file.content)
    if file.keeps == "grafana":
        return grafana_ini.with_kept_settings(old, file.content)
    return file.content


def _write(file: File, content: str, changes: Changes) -> bool:
    path, mode = Path(file.path), 0o640 if file.is_secret else 0o644
    secret, backup = file.is_secret or _may_hold_secrets(path), foreign.is_foreign(path, file.mark)
    return changes.write(path, content, mode, group=file.group, secret=secret, backup=backup)


def _may_hold_secrets(path: Path) -> bool:
    return path.exists() and bool(not path.stat().st_mode & 0o004 or _NAMES_A_SECRET.search(text_of(path)))


def _update_service(request: Mapping[str, Any], written: Collection[str], changes: Changes) -> None:
    unit, files_changed = request["unit"], bool(changes.made)
    changes.enable(unit)
    if _needs_restart(unit, request["read_at_start"], written):
        changes.restart(unit)
    elif request["reloads"] and (files_changed or _has_missed_a_reload(unit, request["files"])):
        changes.run("systemctl", "reload", unit)
        if not changes.check_mode:
            changes.write(_RELOADS / unit, f"reloaded at {time.time()}\n")
    else:
        return
    if not changes.check_mode:
        time.sleep(_STARTUP_S)
        if not systemd.is_active(unit):
            raise UserError(f"{unit} does not stay up. See why with: journalctl -u {unit}")


def _needs_restart(unit: str, read_at_start: Sequence[str], written: Collection[str]) -> bool:
    """A file may also be newer than the service because an earlier task, or an interrupted run, wrote it."""
    if not systemd.is_active(unit) or any(path in written for path in read_at_start):
        return True
    return last_written(read_at_start) > systemd.started_at(unit)


def _has_missed_a_reload(unit: str, files: Sequence[Mapping[str, Any]]) -> bool:
    """A run was killed after it had written the files."""
    read_at = max(systemd.started_at(unit), last_written([_RELOADS / unit]))
    return last_written(file["path"] for file in files) > read_at
