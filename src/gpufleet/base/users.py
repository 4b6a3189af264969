"""Give users and groups the same ids on every host. Nothing is removed, and no id is ever changed."""

from __future__ import annotations

import grp
import pwd
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from gpufleet.common.changes import Changes
from gpufleet.errors import UserError

_Entry = TypeVar("_Entry")


@dataclass(frozen=True)
class User:
    name: str
    uid: int
    gid: int
    groups: tuple[str, ...] = ()
    shell: str = "/bin/bash"


@dataclass(frozen=True)
class Known:
    """The existing users and groups that have a wanted name or id, also those from a directory service."""

    users: Mapping[str, User]
    groups: Mapping[str, int]


def apply(request: dict[str, Any]) -> dict[str, Any]:
    changes = Changes(request)
    users, groups = wanted(request["users"], request["groups"])
    for command in plan(users, groups, _look_up(users, groups)):
        changes.run(*command)
    return changes.result()


def wanted(
    users: Sequence[Mapping[str, Any]], groups: Sequence[Mapping[str, Any]]
) -> tuple[list[User], dict[str, int]]:
    """Each user gets a group of their own name, with their uid as its id."""
    accounts = [
        User(user["name"], uid := int(user["uid"]), uid, tuple(user.get("groups", ())), user.get("shell", User.shell))
        for user in users
    ]
    entries = [(group["name"], int(group["gid"])) for group in groups] + [(user.name, user.gid) for user in accounts]
    for column in zip(*entries):
        if repeated := sorted({str(value) for value in column if column.count(value) > 1}):
            raise UserError(
                f"base_users and base_groups use {', '.join(repeated)} twice. Give each its own name and id."
            )
    return accounts, dict(entries)


def plan(users: Sequence[User], groups: Mapping[str, int], known: Known) -> list[list[str]]:
    clashes = [
        *_clashes("group", groups, known.groups),
        *_clashes("user", {user.name: user.uid for user in users}, {u.name: u.uid for u in known.users.values()}),
        *(
            f"{user.name}'s group {group} does not exist"
            for user in users
            for group in user.groups
            if group not in groups and group not in known.groups
        ),
    ]
    if clashes:
        raise UserError(
            f"No user was changed, because {'; '.join(clashes)}. "
            "Correct base_users and base_groups, or renumber the account and its files on this host."
        )
    commands = [["groupadd", "--gid", str(gid), name] for name, gid in groups.items() if name not in known.groups]
    for user in users:
        present = known.users.get(user.name)
        if present is None:
            ids = ["--uid", str(user.uid), "--gid", str(user.gid)]
            private_home = ["--create-home", "--key", "HOME_MODE=0700"]
            commands.append(["useradd", *ids, "--shell", user.shell, *private_home, user.name])
        elif present.shell != user.shell:
            commands.append(["usermod", "--shell", user.shell, user.name])
        if joined := [group for group in user.groups if present is None or group not in present.groups]:
            commands.append(["usermod", "--append", "--groups", ",".join(joined), user.name])
    return commands


def _clashes(kind: str, ids: Mapping[str, int], known_ids: Mapping[str, int]) -> Iterator[str]:
    holders = {number: name for name, number in known_ids.items()}
    for name, number in ids.items():
        if known_ids.get(name, number) != number:
            yield f"the {kind} {name} has the id {known_ids[name]}, not {number}"
        elif name not in known_ids and number in holders:
            yield f"the id {number}, meant for the {kind} {name}, belongs to {holders[number]}"


def _look_up(users: Sequence[User], groups: Mapping[str, int]) -> Known:
    """It asks for each name and id, because a directory service may refuse to list its entries."""
    group_names = {*groups, *(group for user in users for group in user.groups)}
    found_groups = [*_found(grp.getgrnam, group_names), *_found(grp.getgrgid, groups.values())]
    found_users = [*_found(pwd.getpwnam, [u.name for u in users]), *_found(pwd.getpwuid, [u.uid for u in users])]
    return Known(
        users={
            user.pw_name: User(
                user.pw_name,
                user.pw_uid,
                user.pw_gid,
                tuple(group.gr_name for group in found_groups if user.pw_name in group.gr_mem),
                user.pw_shell,
            )
            for user in found_users
        },
        groups={group.gr_name: group.gr_gid for group in found_groups},
    )


def _found(look_up: Callable[[Any], _Entry], keys: Iterable[object]) -> Iterator[_Entry]:
    for key in keys:
        with suppress(KeyError):
            yield look_up(key)
