"""The lines in /etc/pam.d/sshd that let users into a node only while they have a job on it."""

from __future__ import annotations

import re
from collections.abc import Sequence

from gpufleet.errors import UserError

_BEGIN, _END = "# BEGIN gpufleet pam_slurm_adopt\n", "# END gpufleet pam_slurm_adopt\n"
_BLOCK = re.compile(f"{_BEGIN}.*?{_END}", re.DOTALL)
_ACCOUNT_LINE = re.compile(r"^[ \t]*(?:-?account\s|@include\s+common-account)", re.MULTILINE)
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.@-]*")


def without_adoption(text: str) -> str:
    return _BLOCK.sub("", text)


def with_adoption(text: str, admins: Sequence[str], admin_groups: Sequence[str]) -> str:
    """Admins jump over the module, so that they get in when Slurm is broken. Every other check still applies."""
    for name in (*admins, *admin_groups):
        if not _NAME.fullmatch(name):
            raise UserError(f"PAM cannot take {name!r} as a user or group. Correct slurm_pam_admin_groups.")
    exemptions = [
        f"user in {':'.join(sorted({'root', *admins}))}",
        *(f"user ingroup {group}" for group in admin_groups),
    ]
    lines = [
        f"account [success={len(exemptions) - index} default=ignore] pam_succeed_if.so quiet {condition}\n"
        for index, condition in enumerate(exemptions)
    ]
    lines.append("account required pam_slurm_adopt.so\n")
    # First in the stack, because Rocky's stack ends early for local users.
    text = without_adoption(text)
    first = _ACCOUNT_LINE.search(text)
    if not first:
        raise UserError("/etc/pam.d/sshd has no account lines. Restore the distribution's file.")
    return "".join((text[: first.start()], _BEGIN, *lines, _END, text[first.start() :]))
