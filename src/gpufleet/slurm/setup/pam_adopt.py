"""Turn pam_slurm_adopt on or off on a host, once Slurm runs on the configuration that it needs."""

from __future__ import annotations

import grp
import os
import pwd
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpufleet.common.changes import Changes
from gpufleet.common.files import text_of
from gpufleet.common.tools import attempt
from gpufleet.errors import UserError
from gpufleet.slurm.setup import pam_stack
from gpufleet.slurm.setup.conf_files import without_passwords

_PAM_FOLDER = Path("/etc/pam.d")


def guard_ssh(request: Mapping[str, Any]) -> dict[str, Any]:
    changes, path, groups = Changes(request), _PAM_FOLDER / "sshd", request["admin_groups"]
    text = text_of(path)
    if not request["adopt"]:
        wanted = pam_stack.without_adoption(text)
    elif "usepam no" in attempt("sshd", "-T").stdout.splitlines():
        raise UserError(
            "sshd does not use PAM, so any user could log in and take GPUs. "
            "Set `UsePAM yes` in /etc/ssh/sshd_config, or `slurm_pam_adopt: false` in the inventory."
        )
    else:
        admins = [user for user in _login_users(request["login_user"]) if not _is_in(user, groups)]
        wanted = pam_stack.with_adoption(text, admins, groups, _read)
    if wanted != text:
        changes.write(path, wanted, secret=without_passwords)
    return changes.result()


def has_own_adoption() -> bool:
    return pam_stack.has_own_adoption(_read("sshd"), _read)


def _read(name: str) -> str:
    return text_of(_PAM_FOLDER / name)


def _login_users(ansible_user: str) -> set[str]:
    """Ansible's remote user must always be able to log in again, whatever the become method."""
    users = {ansible_user, os.environ.get("SUDO_USER", ""), os.environ.get("DOAS_USER", "")}
    with suppress(OSError, ValueError, KeyError):
        users.add(pwd.getpwuid(int(Path("/proc/self/loginuid").read_text())).pw_name)
    return users - {""}


def _is_in(user: str, groups: Sequence[str]) -> bool:
    for group in groups:
        with suppress(KeyError):
            if grp.getgrnam(group).gr_gid in os.getgrouplist(user, pwd.getpwnam(user).pw_gid):
                return True
    return False
