"""Change a host as an Ansible module would: only what differs, with a record and a diff, and not in check mode."""

from __future__ import annotations

import os
import pwd
import re
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gpufleet.common import process
from gpufleet.common.files import write_atomically
from gpufleet.errors import UserError
from gpufleet.slurm import installation
from gpufleet.slurm.conf import keys
from gpufleet.slurm.conf.model import FILE_NAMES

_OUR_MARK = "# Written by gpufleet"
_PAIR = re.compile(r'\b(\w+)[ \t]*=[ \t]*("[^"\n]*"|\S+)')
_COMPLAINT = re.compile(r"\b(?:error|fatal): .*")
# A healthy daemon logs these as errors too.
_HARMLESS = re.compile(r"mpi/pmix|MailProg|open pidfile|different slurm\.conf|state (?:save )?file")


def attempt(*argv: str, timeout_s: float = 120, **environment: str) -> process.Output:
    """A tool that is missing or hangs counts as one that failed."""
    try:
        return process.run(argv, timeout_s, env={**installation.environment(), "LC_ALL": "C", **environment})
    except process.ToolError as error:
        return process.Output(1, "", str(error))


def is_active(unit: str) -> bool:
    return attempt("systemctl", "is-active", unit).stdout.strip() in ("active", "reloading")


def release_of(daemon: str) -> list[int]:
    """Like [24, 11], and empty until it is installed."""
    found = re.search(r"([0-9]+)\.([0-9]+)", attempt(daemon, "-V").stdout)
    return [int(part) for part in found.groups()] if found else []


def journal_since(unit: str, started: float) -> str:
    attempt("journalctl", "--sync")
    return attempt("journalctl", f"--unit={unit}", f"--since=@{started:.3f}", "--output=cat").stdout


def complaints_in(log: str) -> str:
    lines = dict.fromkeys(line for line in _COMPLAINT.findall(log) if not _HARMLESS.search(line))
    return "\n".join(list(lines)[-8:])


def text_of(path: Path) -> str:
    """Empty for a missing file. Bytes that are not UTF-8 survive being written back."""
    return path.read_text("utf-8", "surrogateescape") if path.exists() else ""


def installed_files() -> dict[str, str]:
    return {name: text for name in FILE_NAMES if (text := text_of(installation.path_of(name)))}


def is_foreign(path: Path) -> bool:
    """It exists, and gpufleet did not write it."""
    return path.is_dir() or (path.exists() and _OUR_MARK not in text_of(path))


def _shown(text: str) -> str:
    """A site's slurm.conf may hold a password."""
    text = text.encode(errors="replace").decode()
    return _PAIR.sub(lambda pair: f"{pair[1]}=(hidden)" if keys.is_secret(pair[1], pair[2]) else pair[0], text)


def _may_write(name: str, folder: os.stat_result) -> bool:
    try:
        user = pwd.getpwnam(name)
    except KeyError:
        return False
    if user.pw_uid in (0, folder.st_uid):
        return True
    is_in_group = folder.st_gid in os.getgrouplist(name, user.pw_gid)
    return bool(folder.st_mode & (stat.S_IWGRP if is_in_group else stat.S_IWOTH))


class Changes:
    def __init__(self, request: Mapping[str, Any]) -> None:
        self.check_mode: bool = request["check"]
        self._done: list[str] = []
        self._diffs: list[dict[str, str]] = []

    def result(self, **more: Any) -> dict[str, Any]:
        diff = [*self._diffs, {"prepared": "\n".join(self._done)}] if self._done else []
        return {"changed": bool(self._done), "changes": self._done, "diff": diff, **more}

    def record(self, change: str) -> bool:
        """True if the caller is to make the change."""
        self._done.append(change)
        return not self.check_mode

    def run(self, *argv: str, timeout_s: float = 120, **environment: str) -> None:
        if self.record(" ".join(argv)):
            output = attempt(*argv, timeout_s=timeout_s, **environment)
            if output.exit_code:
                raise UserError(f"`{' '.join(argv)}` failed:\n{(output.stderr or output.stdout).strip()[-2000:]}")

    def write(self, path: Path, content: str | bytes, mode: int = 0o644, owner: str = "root") -> bool:
        """True if the content differed. Bytes are a secret, and stay out of the diff."""
        wanted = content.encode(errors="surrogateescape") if isinstance(content, str) else content
        differs = not path.exists() or path.is_symlink() or path.read_bytes() != wanted
        if differs:
            if isinstance(content, str):
                self._note_diff(path, content)
            if self.record(f"write {path}"):
                try:
                    write_atomically(path, wanted, mode)
                except OSError as error:
                    raise UserError(f"{path} cannot be written: {error.strerror}. Check its disk or share.") from error
        self._own(path, mode, owner)
        return differs

    def remove(self, path: Path) -> None:
        if path.exists():
            self._note_diff(path, "")
            if self.record(f"remove {path}"):
                path.unlink()

    def folder(self, path: Path, mode: int = 0o755, owner: str = "root") -> None:
        self.missing_folder(path.parent)
        if not path.exists() and self.record(f"create {path}"):
            path.mkdir(mode)
        self._own(path, mode, owner)

    def missing_folder(self, path: Path) -> None:
        """One that exists stays as the site has it."""
        if not path.exists():
            self.folder(path)

    def writable_folder(self, path: Path, user: str) -> None:
        """One that exists keeps its mode, and its owner too if the user can write to it."""
        if not path.exists():
            self.folder(path, owner=user)
        elif not _may_write(user, path.stat()):
            self._own(path, stat.S_IMODE(path.stat().st_mode) | stat.S_IRWXU, user)

    def enable(self, unit: str) -> None:
        if attempt("systemctl", "is-enabled", unit).exit_code:
            self.run("systemctl", "enable", unit)

    def _own(self, path: Path, mode: int, owner: str) -> None:
        try:
            found, user = path.stat(), pwd.getpwnam(owner)
        except (FileNotFoundError, KeyError):
            if self.check_mode:  # the step that would have made the file or the user was not run
                return
            raise UserError(f"{path} must belong to {owner}, who does not exist here. Add that user.") from None
        differs = (found.st_uid, stat.S_IMODE(found.st_mode)) != (user.pw_uid, mode)
        if differs and self.record(f"give {path} to {owner} with mode {mode:04o}"):
            os.chown(path, user.pw_uid, user.pw_gid)
            path.chmod(mode)

    def _note_diff(self, path: Path, content: str) -> None:
        before, after = (_shown(text) for text in (text_of(path), content))
        self._diffs.append({"before_header": str(path), "after_header": str(path), "before": before, "after": after})
