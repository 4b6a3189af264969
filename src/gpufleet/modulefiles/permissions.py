"""Who can read a version's files, and who can change them. Root's own view says nothing about either."""

from __future__ import annotations

import grp
import os
import pwd
import stat
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from shlex import join, quote
from typing import Any, NamedTuple

from gpufleet.errors import UserError
from gpufleet.modulefiles.model import BrokenError, RejectedError

NOBODY = 65534
_DEBIANS_STAFF = Path("/etc/staff-group-for-usr-local")  # where it exists, /usr/local belongs to that group of admins


class Reader(NamedTuple):
    """An ordinary user: nobody, with the group that a library is kept for. Without root, whoever runs this."""

    group: str = ""

    @property
    def gid(self) -> int:
        try:
            return grp.getgrnam(self.group).gr_gid if self.group else NOBODY
        except KeyError:
            raise UserError(f"modulefiles_readers names {self.group}, which is no group here. Correct it.") from None

    @property
    def process_options(self) -> dict[str, Any]:
        return {"cwd": "/", **({} if os.geteuid() else {"user": NOBODY, "group": self.gid, "extra_groups": []})}

    @contextmanager
    def as_this_user(self) -> Iterator[None]:
        """os.access answers for the real ids, and so heeds access control lists and a file server's own rules."""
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


def passed_paths(paths: Iterable[Path]) -> list[Path]:
    """The paths without their links, and every folder that is passed on the way to them."""
    found: dict[Path, Path] = {}

    def follow(path: Path) -> Path:
        if path not in found:
            found[path] = path  # against a loop of links
            if path != path.parent:
                parent = follow(path.parent)
                place = parent.parent if path.name == ".." else parent / path.name
                found[path] = follow(parent / place.readlink()) if place.is_symlink() else place
        return found[path]

    for path in paths:
        follow(path)
    return sorted({path for path in found.values() if path.exists()})


def refuse_unreadable(paths: Sequence[Path], root: Path, reader: Reader) -> None:
    """`paths` are from ways_to. A folder outside `root` is only passed."""
    named, root = root, root.resolve()
    needs = {path: (os.X_OK if path.is_dir() else os.R_OK) | (os.R_OK * path.is_relative_to(root)) for path in paths}
    with reader.as_this_user():
        closed = [path for path, need in needs.items() if not os.access(path, need)]
    if not closed:
        return
    inside, outside = _split([path for path in closed if path is closed[0] or not _is_open(path, needs[path])], root)
    commands = [join(["chmod", "a+x" if Path(path).is_dir() else "a+r", path]) for path in outside]
    if inside and reader.group:
        commands.append(f"chgrp -R {quote(reader.group)} {inside} && chmod -R g+rX {inside}")
    elif inside:
        commands.append(f"chmod -R a+rX {inside}")
    group = "" if reader.group or not inside else " If it is for one group only, name that in modulefiles_readers."
    status = closed[0].stat()
    is_for_a_group = status.st_gid != 0 and status.st_mode >> 3 & needs[closed[0]] == needs[closed[0]]
    still_runs = is_for_a_group or all(path.suffix in (".h", ".a", ".pc") for path in closed)
    error = RejectedError if still_runs else BrokenError
    raise error(f"users cannot read {closed[0]}.{group} {_advice(commands, map(Path, outside), named)}")


def refuse_changeable(paths: Sequence[Path], root: Path, maintainers: Collection[str]) -> None:
    """Whoever can change a library runs their own code in everybody's jobs."""
    uids, gids = {0, os.geteuid()}, {0, os.getegid()}
    for name in maintainers:
        with suppress(KeyError):
            uids.add(pwd.getpwnam(name).pw_uid)
    for name in [*maintainers, "staff"] if _DEBIANS_STAFF.exists() else maintainers:
        with suppress(KeyError):
            gids.add(grp.getgrnam(name).gr_gid)
    named, root, statuses = root, root.resolve(), {path: path.stat() for path in paths}
    owned = [path for path, status in statuses.items() if status.st_uid not in uids]
    writable = [
        path
        for path, status in statuses.items()
        if status.st_mode & (stat.S_IWOTH if status.st_gid in gids else stat.S_IWOTH | stat.S_IWGRP)
        and not (status.st_mode & stat.S_ISVTX and not path.is_relative_to(root))  # like /tmp
    ]
    commands = []
    for command, found in (("chown {}root", owned), ("chmod {}go-w", writable)):
        inside, outside = _split(found, root)
        commands += [f"{command.format('-R ')} {inside}"] if inside else []
        commands += [f"{command.format('')} {join(outside)}"] if outside else []
    if commands:
        who = _user_name(statuses[owned[0]].st_uid) if owned else "users"
        raise RejectedError(
            f"{who} can change {[*owned, *writable][0]}, and so run code in everybody's jobs. Take that right away, "
            f"or name them in modulefiles_maintainers. {_advice(commands, [*owned, *writable], named)}"
        )


def _advice(commands: Sequence[str], changed: Iterable[Path], root: Path) -> str:
    """No command for a home, or for a folder that only a link leads through: its owner would pay for it."""
    way, ours = passed_paths([root.parent]), (root.resolve(), root.parent.resolve())
    for path in changed:
        if _is_home(path) or not (path in way or any(map(path.is_relative_to, ours))):
            return f"As {path} holds more than this, better copy the files to a folder of root's, and use that."
    return f"Run: {' && '.join(commands)}"


def _is_home(path: Path) -> bool:
    with suppress(KeyError):
        return Path(pwd.getpwuid(path.stat().st_uid).pw_dir).resolve() == path
    return False


def _is_open(path: Path, need: int) -> bool:
    """By its own mode, so that only a folder above it is in the way."""
    return path.stat().st_mode & need == need


def _split(paths: Sequence[Path], root: Path) -> tuple[str, list[str]]:
    """The root for a shell, if any of them is in it, and the others."""
    outside = [str(path) for path in paths if not path.is_relative_to(root)]
    return quote(str(root)) if len(outside) < len(paths) else "", outside


def _user_name(uid: int) -> str:
    with suppress(KeyError):
        return pwd.getpwuid(uid).pw_name
    return f"the user {uid}"
