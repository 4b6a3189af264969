"""Keep users out of each other's homes. This runs on the controller, which has the share and can ask Slurm.

A home that has useradd's mode 0755 gets the mode 0700, once. After that, its owner chooses the mode.
"""

from __future__ import annotations

import os
import pwd
import re
import shlex
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpufleet.common.changes import Changes
from gpufleet.common.files import names_in
from gpufleet.common.stored import Format
from gpufleet.errors import UserError
from gpufleet.slurm.command import SlurmError, run_slurm
from gpufleet.slurm.installation import has_program

RECORD = Path("/var/lib/gpufleet/homes.json")
PRIVATE = 0o700

_USERADDS_MODE = 0o755
_USERS_NAMED = 20
_FORMAT = Format("gpufleet homes", 1)


@dataclass(frozen=True)
class Home:
    user: str
    uid: int
    gid: int
    path: str
    mode: int
    has_acl: bool

    def chmod(self, mode: int) -> list[str]:
        """It runs as the owner, because the share may squash root. Five digits make chmod clear the setgid bit too."""
        as_owner = ["setpriv", f"--reuid={self.uid}", f"--regid={self.gid}", "--clear-groups"]
        return [*as_owner, "chmod", f"{mode:05o}", self.path]


def apply(request: dict[str, Any]) -> dict[str, Any]:
    changes, stated = Changes(request), stated_modes(request["users"])
    homes = list(_homes_of(user["name"] for user in request["users"]))
    # The users whose homes an earlier run has closed, or has seen with a mode that the owner chose.
    settled = _FORMAT.load(RECORD, lambda record: set(record["settled"])) if RECORD.exists() else set()
    left_open = [
        home
        for home in homes
        if home.mode == _USERADDS_MODE and not (home.has_acl or home.user in stated or home.user in settled)
    ]
    with_jobs = _users_with_jobs() if left_open else set()
    waiting = [home for home in left_open if with_jobs is None or with_jobs - {home.user}]
    modes = {**stated, **{home.user: PRIVATE for home in left_open if home not in waiting}}
    for home in homes:
        if modes.get(home.user, home.mode) != home.mode:
            changes.run(*home.chmod(modes[home.user]))
    if (newly := {home.user for home in homes if home not in waiting} - settled) and not changes.check_mode:
        _FORMAT.save(RECORD, {"settled": sorted(settled | newly)}, make_folder=True)
    warnings = [_still_open(waiting, with_jobs)] if waiting else []
    if others := sorted(set(_with_open_homes(request["shares"])) - {user["name"] for user in request["users"]}):
        warnings.append(_open_homes_of_others(others))
    return changes.result(warnings=warnings)


def stated_modes(users: Sequence[Mapping[str, Any]]) -> dict[str, int]:
    modes = {user["name"]: str(user["home_mode"]) for user in users if "home_mode" in user}
    for name, mode in modes.items():
        if not re.fullmatch("[0-7]?7[0-7]{2}", mode):
            raise UserError(
                f"base_users: the home_mode of {name} is {mode!r}. Write octal digits that give the owner all rights, "
                "like 0750."
            )
    return {name: int(mode, 8) for name, mode in modes.items()}


def _homes_of(names: Iterable[str]) -> Iterator[Home]:
    """Under --check a user may not exist yet. A folder that the user does not own, like /tmp, is skipped."""
    for name in names:
        with suppress(KeyError, OSError):
            user = pwd.getpwnam(name)
            found = os.stat(f"{user.pw_dir}/")  # noqa: PTH116 (only with the slash does an automounter mount it)
            if found.st_uid == user.pw_uid:
                mode = stat.S_IMODE(found.st_mode)
                yield Home(name, user.pw_uid, user.pw_gid, user.pw_dir, mode, _has_acl(user.pw_dir))


def _with_open_homes(shares: Iterable[str]) -> Iterator[str]:
    """It looks at the top folders of each share, because a directory service may not list its users."""
    for folder in (Path(share, name) for share in shares for name in names_in(share)):
        with suppress(KeyError, OSError):
            found = folder.stat()
            if found.st_mode & stat.S_IROTH and folder.samefile((owner := pwd.getpwuid(found.st_uid)).pw_dir):
                yield owner.pw_name


def _has_acl(path: str) -> bool:
    with suppress(OSError):
        return "system.posix_acl_access" in os.listxattr(path)
    return False


def _users_with_jobs() -> set[str] | None:
    """None if Slurm does not answer. Pending jobs count too, because they may also read other users' homes."""
    if not has_program("squeue"):
        return set()
    try:
        return set(run_slurm("squeue", "--all", "--noheader", "--format=%u").split())
    except SlurmError:
        return None


def _still_open(homes: Sequence[Home], with_jobs: set[str] | None) -> str:
    readers = "Slurm does not answer, so jobs" if with_jobs is None else f"Jobs of {', '.join(sorted(with_jobs))}"
    return (
        f"Every user can still read the homes of {', '.join(home.user for home in homes)}. {readers} may be reading "
        "them. The first run that finds no job of another user closes a home. To close them now, give each user "
        f"home_mode: 0700 in base_users, or run: {shlex.join(['chmod', '700', *(home.path for home in homes)])}"
    )


def _open_homes_of_others(users: Sequence[str]) -> str:
    more = f" and {len(users) - _USERS_NAMED} more" if len(users) > _USERS_NAMED else ""
    return (
        f"Every user can read the homes of {', '.join(users[:_USERS_NAMED])}{more}, who are not among the base_users. "
        "Close them with `chmod o=`, and make the tool that creates your homes use the mode 0700."
    )
