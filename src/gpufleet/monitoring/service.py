"""On the host: check a service's new files, put them in place, and bring the service in line with them."""

from __future__ import annotations

import difflib
import grp
import os
import re
import shutil
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gpufleet.common import process
from gpufleet.common.files import write_atomically
from gpufleet.common.tools import attempt, output_of
from gpufleet.errors import UserError
from gpufleet.monitoring import foreign, grafana_ini, passwords, storage

MARK = "# Written by gpufleet"

_SETTLE_S = 1  # systemd calls a service started before it has read its flags
_QUOTED_VALUE = re.compile(r'"?\w+://\S+|`[^`]*`')  # a URL, or a value of the wrong type
_NAMES_A_SECRET = re.compile(r"(password|token|credentials|secret|secret_key)\"?:|://[^/\s]+:[^/\s]+@")


@dataclass(frozen=True)
class File:
    path: str
    content: str | None  # None is a random secret, which is made once and never leaves the host
    check: Sequence[str] = ()  # a command that takes the file's name
    group: str = ""  # which may read a secret file
    is_secret: bool = False
    mark: str = MARK  # how the file begins if it is ours; empty if its name says so
    copy_of: str = ""  # in place of a random secret, another one on the host
    keeps: str = ""  # the service whose settings about its data carry over from the old file

    @property
    def mode(self) -> int:
        return 0o640 if self.is_secret else 0o644

    @property
    def group_id(self) -> int:
        """The group comes with the package. Without it, only root reads the file."""
        try:
            return grp.getgrnam(self.group).gr_gid
        except KeyError:
            return os.getegid()


def configure(request: Mapping[str, Any]) -> dict[str, Any]:
    """No file is replaced unless all pass their checks. The service restarts only for those that it reads at start."""
    files = [_filled(File(**entry)) for entry in request["files"]]
    outdated = [file for file in files if not _is_in_place(file)]
    for file in outdated:
        if file.check and (shutil.which(file.check[0]) or not request["check"]):  # a dry run installs no package
            _check(file)
    changes = [_difference(file) for file in outdated]
    try:
        for file in [] if request["check"] else outdated:
            _write(file)
    except OSError as error:
        raise UserError(f"{file.path} cannot be written: {error.strerror}. Repair that and run again.") from error
    if unit := request["unit"]:
        verbs = _verbs(unit, request["read_at_start"], bool(outdated) and request["reloads"])
        changes += [f"systemctl {verb} {unit}" for verb in verbs]
        if verbs and not request["check"]:
            _carry_out(verbs, unit)
        for file in files:
            if file.keeps in storage.STORES:
                changes += storage.hide_data(file.keeps, file.content or "", request["check"])
    return {"changes": changes}


def _content(path: str) -> str:
    return Path(path).read_text(encoding="utf-8", errors="replace") if Path(path).exists() else ""


def _filled(file: File) -> File:
    if file.content is None:
        content = (file.copy_of and _content(file.copy_of)) or _content(file.path) or passwords.new_secret()
    elif file.keeps in storage.STORES:
        content = storage.with_kept_flags(file.keeps, file.path, _content(file.path), file.content)
    elif file.keeps == "grafana":
        content = grafana_ini.with_kept_settings(_content(file.path), file.content)
    else:
        content = file.content
    return replace(file, content=content)


def _is_in_place(file: File) -> bool:
    if not Path(file.path).exists() or _content(file.path) != file.content:
        return False
    status = Path(file.path).stat()
    return (status.st_mode & 0o777, status.st_gid) == (file.mode, file.group_id)


def _check(file: File) -> None:
    with tempfile.TemporaryDirectory() as folder:
        candidate = Path(folder, Path(file.path).name)
        candidate.write_text(file.content or "", encoding="utf-8")
        try:
            verdict = attempt([*file.check, str(candidate)])
        except process.ToolError as error:
            raise UserError(f"{error}. {file.path} was left as it was, since it could not be checked.") from error
    if verdict.exit_code:
        cause = " ".join((verdict.stdout + verdict.stderr).replace(str(candidate), file.path).split())
        if file.is_secret:
            cause = _QUOTED_VALUE.sub("(not shown)", cause)
        raise UserError(f"{file.check[0]} refuses the new {file.path}, so nothing was replaced: {cause}")


def _difference(file: File) -> str:
    path = Path(file.path)
    old_may_hold_secrets = path.exists() and (
        not path.stat().st_mode & 0o004 or _NAMES_A_SECRET.search(_content(file.path))
    )
    if file.is_secret or old_may_hold_secrets:
        return f"{file.path} changes (not shown, since it holds secrets)"
    old, new = _content(file.path).splitlines(), (file.content or "").splitlines()
    lines = difflib.unified_diff(old, new, file.path, file.path, lineterm="")
    return "\n".join(lines) or f"{file.path} gets its mode and group back"


def _write(file: File) -> None:
    path = Path(file.path)
    for folder in reversed([folder for folder in path.parents if not folder.exists()]):
        folder.mkdir()
        folder.chmod(0o755)
    if foreign.is_foreign(path, file.mark):
        foreign.back_up(path)
    write_atomically(path, file.content or "", file.mode)
    os.chown(path, -1, file.group_id)


def _verbs(unit: str, read_at_start: Sequence[str], has_news: bool) -> list[str]:
    """The files' times decide on a restart, so one that an interrupted run still owes is not lost."""
    shown = output_of(
        ["systemctl", "show", "--property=ActiveState,UnitFileState,ExecMainStartTimestampMonotonic", unit]
    )
    state = dict(line.split("=", 1) for line in shown.splitlines())
    started_at = time.time() - time.monotonic() + int(state.get("ExecMainStartTimestampMonotonic", 0)) / 1e6
    verbs = [] if state.get("UnitFileState") == "enabled" else ["enable"]
    is_behind = any(path.exists() and path.stat().st_mtime > started_at for path in map(Path, read_at_start))
    if state["ActiveState"] != "active" or is_behind:
        return [*verbs, "restart"]
    return [*verbs, "reload"] if has_news else verbs


def _carry_out(verbs: Sequence[str], unit: str) -> None:
    attempt(["systemctl", "reset-failed", unit])
    for verb in verbs:
        output_of(["systemctl", verb, unit])
    time.sleep(_SETTLE_S)
    if attempt(["systemctl", "is-active", unit]).exit_code:
        raise UserError(f"{unit} does not stay up. See why with: journalctl -u {unit}")
