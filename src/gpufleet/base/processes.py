"""Hide each user's processes from the others, because a command line may hold a token.

A running job still sees its own processes. Those of other users look to it as if they had ended.
"""

from __future__ import annotations

import os
import pwd
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpufleet.common import systemd
from gpufleet.common.changes import Changes

UNIT = systemd.UNITS / "gpufleet-hide-processes.service"
BUS_POLICY = Path("/etc/dbus-1/system.d/gpufleet-hide-processes.conf")
MOUNTS = Path("/proc/self/mounts")

_POLKIT_USER = "polkitd"


def apply(request: Mapping[str, Any]) -> dict[str, Any]:
    changes = Changes(request)
    if request["hide"]:
        _restrict_dbus(changes, request["bus_policy"])
        if UNIT.exists() or not _is_hidden():  # a site that hides them itself keeps its own options
            _exempt_polkit(changes)
            _hide(changes, request["unit"])
    else:
        _undo(changes)
    return changes.result()


def _restrict_dbus(changes: Changes, policy: str) -> None:
    changes.folder(BUS_POLICY.parent)
    if changes.write(BUS_POLICY, policy):
        _reload_dbus(changes)


def _exempt_polkit(changes: Changes) -> None:
    """polkit must see the process that calls it. The group root adds no risk: polkit already grants root's rights."""
    with suppress(KeyError):
        if 0 not in os.getgrouplist(_POLKIT_USER, pwd.getpwnam(_POLKIT_USER).pw_gid):
            changes.run("usermod", "--append", "--groups", "root", _POLKIT_USER)
            changes.run("systemctl", "try-restart", "polkit.service")


def _hide(changes: Changes, unit: str) -> None:
    changes.write(UNIT, unit)
    changes.enable(UNIT.name)
    if not _is_hidden():
        changes.restart(UNIT.name)


def _undo(changes: Changes) -> None:
    if UNIT.exists():
        changes.run("systemctl", "disable", "--now", UNIT.name)
        changes.remove(UNIT)
    if BUS_POLICY.exists():
        changes.remove(BUS_POLICY)
        _reload_dbus(changes)


def _reload_dbus(changes: Changes) -> None:
    if systemd.is_active("dbus.service"):
        changes.run("systemctl", "reload", "dbus.service")


def _is_hidden() -> bool:
    """The kernel lists the option only while processes are hidden."""
    rows = map(str.split, MOUNTS.read_text(errors="replace").splitlines())
    return any(row[1] == "/proc" and "hidepid=" in row[3] for row in rows)
