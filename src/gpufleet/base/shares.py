"""Check that a mount is the same file system on every host: the controller writes a marker file, and all must see it.

If an automounter mounts each home separately, there is no place for that file, so some homes are compared instead.
"""

from __future__ import annotations

import os
import pwd
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from gpufleet.common import mounts
from gpufleet.common.changes import Changes
from gpufleet.common.files import names_in, text_of
from gpufleet.errors import UserError

_MARK = ".gpufleet-share"
_CACHE_WAIT_S = 5  # an NFS client may remember for a moment that the file was missing
_HOMES_COMPARED = 5  # one match is enough: some homes may be local, like an admin's


def mark(request: dict[str, Any]) -> dict[str, Any]:
    """Returns the text of each mount's marker file, and some homes. Under --check, a missing file gives no text."""
    shares = {mount: _mounted(mount) for mount in request["mounts"]}
    _require_creatable(request["folders"], request["users"])
    marks, changes = {}, Changes(request)
    for mount, share in shares.items():
        file, has_mark = share / _MARK, not mounts.is_automounted(share)
        if has_mark and not file.exists():
            changes.write(file, f"{uuid.uuid4()}\n")
        homes = dict(islice(_homes_in(share), _HOMES_COMPARED))
        marks[mount] = {"mark": text_of(file).strip() if has_mark else None, "homes": homes}
    return changes.result(marks=marks)


def verify(request: dict[str, Any]) -> dict[str, Any]:
    for mount, expected in request["marks"].items():
        share = _mounted(mount)
        by_homes = expected["mark"] is None or mounts.is_automounted(share)
        if difference := _other_homes(share, expected["homes"]) if by_homes else _other_mark(share, expected["mark"]):
            raise UserError(
                f"{mount} is not the file system that the controller has there: {difference}. "
                "Mount the site's share on this host, and run again."
            )
    return {}


def create_folders(request: dict[str, Any]) -> dict[str, Any]:
    """A folder that exists stays as it is: it may hold private files, which a new mode could expose."""
    changes = Changes(request)
    for folder in request["folders"]:
        if not os.path.lexists(folder["path"]):
            access = f"--mode={folder['mode']}", f"--group={folder.get('group', 'root')}"
            changes.run("install", "-d", *access, "--", folder["path"])
    return changes.result()


def _mounted(mount: str) -> Path:
    path = Path(mount).resolve()
    if not (path.is_dir() and mounts.of_share(mount)):
        raise UserError(
            f"{mount} is not mounted, nor does this host export it by NFS, so jobs would not see the users' files. "
            "Mount the site's share there and run again, or remove it from base_shared_mounts."
        )
    return path


def _require_creatable(folders: Iterable[Mapping[str, str]], users: Iterable[str]) -> None:
    new_homes = [Path("/home", user) for user in set(users) if not _is_known(user)]
    for variable, paths in (("base_shared_folders", [Path(it["path"]) for it in folders]), ("base_users", new_homes)):
        if missing := sorted(str(path) for path in paths if _is_missing_from_a_map(path)):
            raise UserError(
                f"{', '.join(missing)} cannot be created, because an automounter makes the folders there. "
                f"Create it on the file server and add it to the automounter's map, or change {variable}."
            )


def _is_known(user: str) -> bool:
    with suppress(KeyError):
        return bool(pwd.getpwnam(user))
    return False


def _is_missing_from_a_map(path: Path) -> bool:
    nearest = next(folder for folder in (path, *path.parents) if os.path.lexists(folder))
    return nearest != path and mounts.is_automounted(nearest)


def _other_mark(share: Path, expected: str) -> str:
    deadline = time.monotonic() + _CACHE_WAIT_S
    while expected and text_of(share / _MARK).strip() != expected:
        if time.monotonic() > deadline:
            return f"{share / _MARK} is missing or differs"
        time.sleep(0.5)
    return ""


def _homes_in(share: Path) -> Iterator[tuple[str, str]]:
    """A map may list only the homes that are in use, and a directory service may not list its users."""
    for name in dict.fromkeys([*names_in(share), *_names_of_homes(share)]):
        if identity := _identity(share / name):
            yield name, identity


def _names_of_homes(share: Path) -> list[str]:
    homes = (Path(user.pw_dir) for user in pwd.getpwall())
    return [home.name for home in homes if os.path.realpath(home.parent) == str(share)]


def _other_homes(share: Path, expected: Mapping[str, str]) -> str:
    if not expected or any(_identity(share / name) == identity for name, identity in expected.items()):
        return ""
    return f"the homes of {', '.join(expected)} are missing or differ"


def _identity(home: Path) -> str:
    """A file server shows all hosts the same inode, even to a squashed root. Empty if no user owns the folder."""
    with suppress(OSError):
        found = os.stat(f"{home}/")  # noqa: PTH116 (only with the slash does the automounter mount it)
        return f"{found.st_uid} {found.st_ino}" if found.st_uid else ""
    return ""
