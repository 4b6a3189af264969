"""Change a host as an Ansible module does: only what differs, with a diff, and nothing in check mode.

Every step of a playbook changes its host through `Changes`, and returns `Changes.result()`.
"""

from __future__ import annotations

import grp
import itertools
import os
import pwd
import re
import shlex
import stat
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Union

from gpufleet.common import systemd
from gpufleet.common.files import explained, text_of, write_atomically
from gpufleet.common.process import Output
from gpufleet.common.tools import has_tool, output_of, run_tool
from gpufleet.errors import UserError

MARK = "# Written by gpufleet"
BACKUP_SUFFIX = ".before-gpufleet"
_SELINUX_LABEL = "security.selinux"

# True keeps a file out of the diff. A function takes its text, and returns it with the secrets hidden.
Secret = Union[bool, Callable[[str], str]]

_WRITE_ADVICE = (
    "Check that its disk has room. If it is on a share, export that to this host writable and without root squashing."
)
_QUOTED_VALUE = re.compile(r'(?<=parse )"[^"]*"|"?\w+://\S+|`[^`]*`')  # how validators quote a URL or a wrong value


def is_foreign(path: Path) -> bool:
    """Whether it exists, and gpufleet did not write it."""
    return path.is_dir() or (path.exists() and MARK not in text_of(path))


class _Access(NamedTuple):
    mode: int
    uid: int
    gid: int
    needs_group: bool
    description: str

    def holds_for(self, path: Path) -> bool:
        found = path.stat()
        has_group = found.st_gid == self.gid or not self.needs_group
        return has_group and (stat.S_IMODE(found.st_mode), found.st_uid) == (self.mode, self.uid)


class Changes:
    """Without an `owner`, a file or folder belongs to the user that runs the step, who is root."""

    def __init__(self, request: Mapping[str, Any]) -> None:
        self.check_mode: bool = request["check"]
        self.made: list[str] = []  # in check mode, those that would be made
        self._diffs: list[dict[str, str]] = []

    def result(self, **more: Any) -> dict[str, Any]:
        diff = [*self._diffs, {"prepared": "\n".join(self.made)}] if self.made else []
        return {"changed": bool(self.made), "changes": self.made, "diff": diff, **more}

    def record(self, change: str) -> bool:
        """For a change that the caller makes itself, if this returns True."""
        if change not in self.made:
            self.made.append(change)
        return not self.check_mode

    def run(self, *argv: str) -> None:
        if self.record(shlex.join(argv)):
            output_of(*argv)

    def enable(self, unit: str) -> None:
        if not systemd.is_enabled(unit):
            self.run("systemctl", "enable", unit)

    def start(self, unit: str) -> None:
        if self.record(f"systemctl start {unit}"):
            _require_start(unit, systemd.start(unit))

    def restart(self, unit: str) -> None:
        if self.record(f"systemctl restart {unit}"):
            _require_start(unit, systemd.restart(unit))

    def validate(self, path: Path, content: str, command: Sequence[str], *, secret: bool = False) -> None:
        """Run `command` on a temporary copy of the new file. Validate all of a service's files before writing any."""
        if text_of(path) == content or (self.check_mode and not has_tool(command[0])):  # --check installs no package
            return
        with tempfile.TemporaryDirectory() as folder:
            candidate = Path(folder, path.name)
            candidate.write_text(content, "utf-8", "surrogateescape")
            done = run_tool(*command, str(candidate))
        if done.exit_code:
            cause = " ".join((done.stdout + done.stderr).replace(str(candidate), str(path)).split())
            cause = _QUOTED_VALUE.sub("(not shown)", cause) if secret else cause
            raise UserError(f"{command[0]} refuses the new {path}, so nothing was replaced: {cause}")

    def write(
        self,
        path: Path,
        content: str | bytes,
        mode: int = 0o644,
        owner: str = "",
        group: str = "",
        *,
        secret: Secret = False,
        backup: bool = False,
    ) -> bool:
        """Returns whether the file is replaced. It appears whole, and with its owner and mode. Bytes are always secret.

        A symbolic link stays while its target is right. Otherwise a file replaces the link, as with Ansible's
        `template`. The target is never changed, because hosts outside this run may read it.
        """
        access = self._access(path, mode, owner, group)
        wanted = content.encode(errors="surrogateescape") if isinstance(content, str) else content
        with explained(f"{path} cannot be written", _WRITE_ADVICE):
            if path.exists() and path.read_bytes() == wanted and (not path.is_symlink() or access.holds_for(path)):
                self._set_access(path, access)
                return False
            self.missing_folder(path.parent)
            if backup and path.exists():
                self._back_up(path, 0o600)
            self._note_diff(path, content, secret)
            if path.is_symlink():
                self.record(f"replace the link {path} with a file; its target {path.readlink()} stays as it is")
            if self.record(f"write {path}"):
                with _label_kept(path):
                    write_atomically(path, wanted, mode, (access.uid, access.gid) if owner or group else None)
        self._reload_systemd_for(path)
        return True

    def remove(self, path: Path, *, secret: Secret = False, backup: bool = False) -> None:
        if not path.exists():
            return
        with explained(f"{path} cannot be written", _WRITE_ADVICE):
            if backup:
                self._back_up(path, stat.S_IMODE(path.stat().st_mode))  # `cp` gives this mode to the restored file
            self._note_diff(path, "", secret)
            if self.record(f"remove {path}"):
                path.unlink()
        self._reload_systemd_for(path)

    def folder(self, path: Path, mode: int = 0o755, owner: str = "", group: str = "") -> None:
        access = self._access(path, mode, owner, group)
        with explained(f"{path} cannot be written", _WRITE_ADVICE):
            if path.exists():
                self._set_access(path, access)
                return
            self.missing_folder(path.parent)
            if self.record(f"create {path}"):
                path.mkdir(mode)
                self._set_access(path, access)

    def link(self, path: Path, target: Path) -> None:
        if path.exists() and not path.is_symlink():
            raise UserError(f"{path} must be a link to {target}, but is not a link. Move it away.")
        if not (path.is_symlink() and path.readlink() == target) and self.record(f"link {path} to {target}"):
            with explained(f"{path} cannot be written", _WRITE_ADVICE):
                path.unlink(missing_ok=True)
                path.symlink_to(target)

    def missing_folder(self, path: Path, mode: int = 0o755) -> None:
        """A folder that exists keeps its owner and mode."""
        if not path.exists():
            self.folder(path, mode)

    def writable_folder(self, path: Path, user: str) -> None:
        """A folder that exists keeps its mode. It also keeps its owner if `user` can write to it."""
        if not path.exists():
            self.folder(path, owner=user)
        elif not _may_write(user, path.stat()):
            self.folder(path, stat.S_IMODE(path.stat().st_mode) | stat.S_IRWXU, user)

    def _access(self, path: Path, mode: int, owner: str, group: str = "") -> _Access:
        uid, gid = os.geteuid(), os.getegid()
        if owner:
            try:
                user = pwd.getpwnam(owner)
                uid, gid = user.pw_uid, user.pw_gid
            except KeyError:
                if not self.check_mode:
                    raise UserError(f"{path} must belong to {owner}, who does not exist here. Add that user.") from None
                uid = -1  # --check has not added the user
        if group:
            with suppress(KeyError):  # until a package adds the group, the file has its owner's
                gid = grp.getgrnam(group).gr_gid
        names = ":".join(filter(None, (owner or "root", group)))
        return _Access(mode, uid, gid, bool(group), f"{names} with mode {mode:04o}")

    def _set_access(self, path: Path, access: _Access) -> None:
        if not access.holds_for(path) and self.record(f"give {path} to {access.description}"):
            os.chown(path, access.uid, access.gid)
            path.chmod(access.mode)

    def _back_up(self, path: Path, mode: int) -> None:
        """As NAME.before-gpufleet, then with .2, .3 and so on. Copies with a date in their names count too."""
        name, content = path.name + BACKUP_SUFFIX, path.read_bytes()
        earlier = [copy for copy in path.parent.iterdir() if copy.name.startswith(name)]
        if any(copy.is_file() and copy.read_bytes() == content for copy in earlier):
            return
        copies = (path.with_name(f"{name}.{n}" if n > 1 else name) for n in itertools.count(len(earlier) + 1))
        copy = next(copy for copy in copies if copy not in earlier)
        if self.record(f"back up {path} as {copy.name}"):
            write_atomically(copy, content, mode)

    def _note_diff(self, path: Path, content: str | bytes, secret: Secret) -> None:
        if secret is True or isinstance(content, bytes):
            self._diffs.append({"prepared": f"{path} is not shown, since it holds secrets\n"})
            return
        hide = secret or str
        before, after = (hide(text.encode(errors="replace").decode()) for text in (text_of(path), content))
        self._diffs.append({"before_header": str(path), "after_header": str(path), "before": before, "after": after})

    def _reload_systemd_for(self, path: Path) -> None:
        if path.is_relative_to(systemd.UNITS):
            self.run("systemctl", "daemon-reload")


@contextmanager
def _label_kept(path: Path) -> Iterator[None]:
    """As Ansible's `copy` does. A new file gets its SELinux label from its folder."""
    label = b""
    with suppress(OSError):  # there is no file yet, or no SELinux
        label = os.getxattr(path, _SELINUX_LABEL, follow_symlinks=False)
    yield
    if label:
        with suppress(OSError):  # a share has one label for all its files
            os.setxattr(path, _SELINUX_LABEL, label)


def _require_start(unit: str, done: Output) -> None:
    if done.exit_code:
        raise UserError(f"{unit} does not start. See `journalctl -u {unit}`.\n{done.stderr.strip()}")


def _may_write(name: str, folder: os.stat_result) -> bool:
    try:
        user = pwd.getpwnam(name)
    except KeyError:
        return False
    if user.pw_uid in (0, folder.st_uid):
        return True
    is_in_group = folder.st_gid in os.getgrouplist(name, user.pw_gid)
    return bool(folder.st_mode & (stat.S_IWGRP if is_in_group else stat.S_IWOTH))
