"""Turn pam_slurm_adopt on or off in /etc/pam.d/sshd, once Slurm runs on the configuration that it needs.

With it, users can log in only while they have a job, and only into that job.
"""

from __future__ import annotations

import grp
import os
import pwd
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpufleet.common.changes import Changes
from gpufleet.common.files import text_of
from gpufleet.common.tools import attempt
from gpufleet.errors import UserError
from gpufleet.slurm.setup.conf_files import without_passwords

ReadFile = Callable[[str], str]  # the text of a file in /etc/pam.d, by name

_PAM_FOLDER = Path("/etc/pam.d")
_BEGIN, _END = "# BEGIN gpufleet pam_slurm_adopt\n", "# END gpufleet pam_slurm_adopt\n"
_BLOCK = re.compile(f"{_BEGIN}.*?{_END}", re.DOTALL)
_BEGIN_COPY, _END_COPY = "# BEGIN gpufleet: without pam_systemd, in place of: ", "# END gpufleet: without pam_systemd\n"
_COPY = re.compile(f"{_BEGIN_COPY}([^\n]*\n).*?{_END_COPY}", re.DOTALL)
_ACCOUNT_LINE = re.compile(r"^[ \t]*(?:-?account\s|@include\s+common-account)", re.MULTILINE)
_SESSION_LINE = re.compile(r"\s*(?:-?session|@include)\s")
_INCLUDE = re.compile(r"\s*(@include|-?session\s+(?:include|substack))\s+(\S+)")
_SYSTEMD = re.compile(r"\s*-?session\s[^#]*\bpam_systemd\.so\b")
_ACCOUNT_INCLUDE = re.compile(r"^[ \t]*(?:@include|-?account\s+(?:include|substack))\s+(\S+)", re.MULTILINE)
_ADOPTION = re.compile(r"^[ \t]*-?account\s[^#\n]*\bpam_slurm_adopt\.so\b", re.MULTILINE)
_NAMED_ADMINS = re.compile(r" user in (\S+)")
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.@-]*")
_MAY_SUDO = 'pam_exec.so quiet /bin/sh -c [exec sudo -n -l -U "$PAM_USER" /bin/sh]'
_DEEPEST_INCLUDE = 15  # as in PAM


def guard_ssh(request: Mapping[str, Any]) -> dict[str, Any]:
    changes, path, groups = Changes(request), _PAM_FOLDER / "sshd", request["admin_groups"]
    text = text_of(path)
    if not request["adopt"]:
        wanted = without_adoption(text)
    elif "usepam no" in attempt("sshd", "-T").stdout.splitlines():
        raise UserError(
            "sshd does not use PAM, so any user could log in and take GPUs. "
            "Set `UsePAM yes` in /etc/ssh/sshd_config, or `slurm_pam_adopt: false` in the inventory."
        )
    else:
        admins = [user for user in _login_users(request["login_user"]) if not _is_in(user, groups)]
        wanted = with_adoption(text, admins, groups, read_pam_file)
    if wanted != text:
        changes.write(path, wanted, secret=without_passwords)
    return changes.result()


def read_pam_file(name: str) -> str:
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


def without_adoption(text: str) -> str:
    return _COPY.sub(r"\1", _BLOCK.sub("", text))


def has_own_adoption(text: str, read: ReadFile) -> bool:
    """Whether the site has put the module into sshd's file, or into one that it includes."""
    own = without_adoption(text)
    return any(map(_ADOPTION.search, (own, *map(read, _ACCOUNT_INCLUDE.findall(own)))))


def with_adoption(text: str, admins: Sequence[str], admin_groups: Sequence[str], read: ReadFile) -> str:
    """Admins skip the module, so that they can log in when Slurm is broken. Every other check still applies."""
    for name in (*admins, *admin_groups):
        if not _NAME.fullmatch(name):
            raise UserError(
                f"PAM cannot take {name!r} as a user or group. "
                "In slurm_pam_admin_groups, list a group that the admin is in. "
                "Use only names of letters, digits and _.@- there."
            )
    # One admin's run must not lock out another.
    earlier = [name for names in _NAMED_ADMINS.findall("".join(_BLOCK.findall(text))) for name in names.split(":")]
    exemptions = [
        f"pam_succeed_if.so quiet user in {':'.join(sorted({'root', *earlier, *admins}))}",
        *(f"pam_succeed_if.so quiet user ingroup {group}" for group in admin_groups),
        _MAY_SUDO,
    ]
    lines = [
        f"account [success={len(exemptions) - index} default=ignore] {exemption}\n"
        for index, exemption in enumerate(exemptions)
    ]
    lines.append("account required pam_slurm_adopt.so\n")
    text = "".join(_without_systemd(line, read) for line in without_adoption(text).splitlines(keepends=True))
    # First in the stack, because Rocky's stack ends early for local users.
    first = _ACCOUNT_LINE.search(text)
    if not first:
        raise UserError("/etc/pam.d/sshd has no account lines. Restore the distribution's file.")
    return "".join((text[: first.start()], _BEGIN, *lines, _END, text[first.start() :]))


def _without_systemd(line: str, read: ReadFile) -> str:
    """pam_systemd would move the login out of its job again.

    The files that sshd includes belong to pam-auth-update or authselect, and the console needs them whole.
    So sshd gets a copy of their lines. pam_permit takes the module's place, because other lines jump by counting.
    """
    lines = _expanded(line, read)
    if not any(map(_SYSTEMD.match, lines)):
        return line
    copy = "".join("session optional pam_permit.so\n" if _SYSTEMD.match(each) else f"{each}\n" for each in lines)
    return f"{_BEGIN_COPY}{line.rstrip()}\n{copy}{_END_COPY}"


def _expanded(line: str, read: ReadFile, depth: int = 0) -> list[str]:
    include = _INCLUDE.match(line)
    if not include or depth > _DEEPEST_INCLUDE:
        return [line.rstrip()]
    lines = [each for each in read(include[2]).replace("\\\n", " ").splitlines() if each.partition("#")[0].strip()]
    found = [each for inner in lines for each in _expanded(inner, read, depth + 1)]
    return found if include[1] == "@include" else list(filter(_SESSION_LINE.match, found))
