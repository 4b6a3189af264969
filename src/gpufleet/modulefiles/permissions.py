"""Check that users can read a version's files, and that only root and the maintainers can change them."""

# Paths are strings here: a version has dozens, and pathlib is much slower.
# ruff: noqa: PTH110, PTH112, PTH115, PTH116, PTH118

from __future__ import annotations

import grp
import os
import pwd
import stat
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from shlex import join, quote

from gpufleet.common.light_typing import Any, NamedTuple
from gpufleet.errors import UserError
from gpufleet.modulefiles.model import BrokenError, RejectedError, VersionError

NOBODY = 65534
_DEBIANS_STAFF = "/etc/staff-group-for-usr-local"  # if this exists, /usr/local belongs to the admins' group `staff`

Statuses = dict[str, os.stat_result]  # by real path, with a folder before its content


class Reader(NamedTuple):
    """An ordinary user: nobody, with the group from modulefiles_readers. Without root, it is the current user."""

    group: str = ""

    @property
    def gid(self) -> int:
        try:
            return grp.getgrnam(self.group).gr_gid if self.group else NOBODY
        except KeyError:
            raise UserError(f"modulefiles_readers: this host has no group {self.group}. Correct it.") from None

    @property
    def process_options(self) -> dict[str, Any]:
        return {"cwd": "/", **({} if os.geteuid() else {"user": NOBODY, "group": self.gid, "extra_groups": []})}

    @contextmanager
    def as_this_user(self) -> Iterator[None]:
        """Change the real ids, which os.access uses. It then applies ACLs and a file server's own rules too."""
        if os.geteuid():
            yield
            return
        uid, gid, groups = os.getuid(), os.getgid(), os.getgroups()
        try:
            os.setgroups([])
            os.setresgid(self.gid, -1, -1)
            os.setresuid(NOBODY, -1, -1)
            yield
        finally:
            os.setresuid(uid, -1, -1)
            os.setresgid(gid, -1, -1)
            os.setgroups(groups)


def statuses_along(paths: Iterable[str | Path]) -> Statuses:
    """Stat the real target of each path, and every folder that the kernel passes through to reach it."""
    real_paths: dict[str, str] = {}
    statuses = {}

    def follow(path: str) -> str:
        if path not in real_paths:
            parent, name = os.path.split(path)
            parent = parent if parent == path else follow(parent)
            place = real_paths[path] = os.path.normpath(os.path.join(parent, name))  # set first: links may loop
            with suppress(FileNotFoundError, NotADirectoryError):
                if stat.S_ISLNK((status := os.lstat(place)).st_mode):
                    real_paths[path] = follow(os.path.join(parent, os.readlink(place)))
                else:
                    statuses[place] = status
        return real_paths[path]

    for path in paths:
        follow(str(path))
    return dict(sorted(statuses.items()))


def refuse_unreadable_library(statuses: Statuses, root: Path, reader: Reader) -> None:
    if not (closed := _unreadable(statuses, root, reader)):
        return
    first, need = next(iter(closed.items()))
    is_for_a_group = statuses[first].st_gid != 0 and statuses[first].st_mode >> 3 & need == need
    still_runs = is_for_a_group or all(path.endswith((".h", ".a", ".pc")) for path in closed)
    may_name_group = not reader.group and any(_split(list(closed), root)[0])
    hint = " If it is for one group only, name that in modulefiles_readers." if may_name_group else ""
    error = RejectedError if still_runs else BrokenError
    raise error(f"users cannot read {first}.{hint}", _how_to_open(closed, root, reader.group))


def refuse_unreadable_modulefiles(statuses: Statuses, folder: Path) -> None:
    """This is not the version's fault, so it must not move the default."""
    if closed := _unreadable(statuses, folder, Reader()):
        raise VersionError(f"users cannot read {next(iter(closed))}.", _how_to_open(closed, folder, ""))


def refuse_changeable(statuses: Statuses, root: Path, maintainers: Collection[str]) -> None:
    """Anyone who can change a library can run their own code in every user's jobs."""
    uids, gids = {0, os.geteuid()}, {0, os.getegid()}
    for name in maintainers:
        with suppress(KeyError):
            uids.add(pwd.getpwnam(name).pw_uid)
    for name in [*maintainers, "staff"] if os.path.exists(_DEBIANS_STAFF) else maintainers:
        with suppress(KeyError):
            gids.add(grp.getgrnam(name).gr_gid)
    owned = [path for path, status in statuses.items() if status.st_uid not in uids]
    writable = [
        path
        for path, status in statuses.items()
        if status.st_mode & (stat.S_IWOTH if status.st_gid in gids else stat.S_IWOTH | stat.S_IWGRP)
        and not (status.st_mode & stat.S_ISVTX and not _is_inside(path, os.path.realpath(root)))  # like /tmp
    ]
    if not owned and not writable:
        return
    commands = []
    for command, argument, paths in (("chown", "root", owned), ("chmod", "go-w", writable)):
        inside, outside = _split(paths, root)
        commands += [f"{command} -R {argument} {inside}"] if inside else []
        commands += [join([command, argument, *outside])] if outside else []
    who = user_name(statuses[owned[0]].st_uid) if owned else "users"
    raise RejectedError(
        f"{f'the user {who}' if who.isdecimal() else who} can change {[*owned, *writable][0]}, and so run code in "
        "every user's jobs. Remove that permission, or name them in modulefiles_maintainers.",
        _advice(commands, [*owned, *writable], root),
    )


def user_name(uid: int) -> str:
    with suppress(KeyError):
        return pwd.getpwuid(uid).pw_name
    return str(uid)


def _unreadable(statuses: Statuses, root: Path, reader: Reader) -> dict[str, int]:
    """Return the permissions that the reader lacks, by path. Users only pass through a folder outside `root`."""
    real_root = os.path.realpath(root)
    needs = {
        path: (os.X_OK if stat.S_ISDIR(status.st_mode) else os.R_OK) | (os.R_OK if _is_inside(path, real_root) else 0)
        for path, status in statuses.items()
    }
    with reader.as_this_user():
        return {path: need for path, need in needs.items() if not os.access(path, need)}


def _how_to_open(closed: dict[str, int], root: Path, group: str) -> str:
    """A path whose own mode is open needs no change: only a folder above it is closed."""
    first, *others = closed
    others = [path for path in others if os.stat(path).st_mode & closed[path] != closed[path]]
    inside, outside = _split([first, *others], root)
    commands = [join(["chmod", "a+x" if os.path.isdir(path) else "a+r", path]) for path in outside]
    if inside:
        for_group = f"chgrp -R {quote(group)} {inside} && chmod -R g+rX {inside}"
        commands.append(for_group if group else f"chmod -R a+rX {inside}")
    return _advice(commands, outside, root)


def _advice(commands: Sequence[str], changed: Iterable[str], root: Path) -> str:
    """Give no command that changes a home, or a folder that only a link leads through. It would harm the owner."""
    above, ours = statuses_along([root.parent]), (os.path.realpath(root), os.path.realpath(root.parent))
    for path in changed:
        if _is_home(path) or not (path in above or any(_is_inside(path, folder) for folder in ours)):
            return f"{path} holds other files too, so copy the library to a folder that root owns, and use that."
    return f"Run: {' && '.join(commands)}"


def _split(paths: Sequence[str], root: Path) -> tuple[str, list[str]]:
    """Return the root, quoted for a shell, if any path is inside it; and the paths that are outside."""
    real_root = os.path.realpath(root)
    outside = [path for path in paths if not _is_inside(path, real_root)]
    return quote(real_root) if len(outside) < len(paths) else "", outside


def _is_inside(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _is_home(path: str) -> bool:
    with suppress(KeyError):
        return os.path.realpath(pwd.getpwuid(os.stat(path).st_uid).pw_dir) == path
    return False
