"""Replace a host's key in known_hosts, on the admin's machine."""

from __future__ import annotations

import re
import shutil
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

from gpufleet.common import process
from gpufleet.common.files import explained, write_atomically
from gpufleet.errors import UserError

REFUSAL = "Host key verification failed"

_TIMEOUT_S = 60
# ssh gets the host key before the login. So a host that is not trusted yet is offered no password or user key.
_ONLY_FOR_THE_KEY = (
    *("StrictHostKeyChecking=accept-new", "GlobalKnownHostsFile=/dev/null", "CheckHostIP=no"),
    *("ControlPath=none", "BatchMode=yes", "PreferredAuthentications=none", "ClearAllForwardings=yes"),
)
_NO_AGENT_OR_DISPLAY = ("-a", "-x")  # ssh uses the last of these flags, but the first value of an -o option


def require_expected(ssh: Sequence[str], expected: Collection[str]) -> tuple[str, str]:
    """Return the key's line for known_hosts, and its description. `ssh` is the command that reaches the host.

    Any machine at that address would get the munge key, and with it root on every node.
    """
    entry, fingerprint, kind = _offered_key(ssh)
    if fingerprint not in expected:
        raise UserError(
            f"Its {kind} host key is {fingerprint}, which is not in replace_fingerprints. It would get the munge key, "
            f"so make sure that it is yours: run `ssh-keygen -lf /etc/ssh/ssh_host_{kind.lower()}_key.pub` on its "
            "console. Then add -e replace_fingerprints=SHA256:... with that fingerprint."
        )
    return entry, f"{kind} host key, {fingerprint}"


def renew(ssh: Sequence[str], expected: Collection[str]) -> str:
    """The key must have one of the `expected` fingerprints."""
    entry, description = require_expected(ssh, expected)
    settings = dict(line.partition(" ")[::2] for line in _run(ssh[0], "-G", *ssh[1:]).stdout.splitlines())
    files = [Path(name).expanduser().resolve() for name in settings["userknownhostsfile"].split()]
    if files[0].is_char_device():
        raise UserError(f"Your ssh has no known_hosts file of its own. Add this line to your site's file: {entry}")
    with explained(f"{files[0]}: cannot be written", f"Add this line to it: {entry}"):
        _rewrite(files[0], _name_in_files(settings), entry)
    return f"its new {description}, is now in {files[0]}"


def _offered_key(ssh: Sequence[str]) -> tuple[str, str, str]:
    """Return the line for known_hosts, the fingerprint and the key type. ssh fetches the key, so jump hosts work."""
    with tempfile.NamedTemporaryFile("r") as file:
        options = [f"-o{option}" for option in (f"UserKnownHostsFile={file.name}", *_ONLY_FOR_THE_KEY)]
        program, *usual, host = ssh
        errors = _run(program, *options, *usual, *_NO_AGENT_OR_DISPLAY, host, "true").stderr
        if not (entry := file.read().strip()):
            cause = errors.strip().rpartition("\n")[2]
            raise UserError(f"ssh got no host key from it: {cause}")
        _, fingerprint, *_, kind = _run("ssh-keygen", "-l", "-f", file.name).stdout.split()
    return entry, fingerprint, kind.strip("()")


def _name_in_files(settings: dict[str, str]) -> str:
    """Empty under a HostKeyAlias: other hosts may share the alias, and still need the old key."""
    if "hostkeyalias" in settings:
        return ""
    return settings["hostname"] if settings["port"] == "22" else f"[{settings['hostname']}]:{settings['port']}"


def _rewrite(path: Path, name: str, entry: str) -> None:
    """`ssh-keygen -R` would delete a whole line that several hosts share."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.touch(mode=0o600)
    found = _run("ssh-keygen", "-F", name, "-f", str(path)).stdout if name else ""
    numbers = set(map(int, re.findall(r"^# Host .* found: line ([0-9]+)", found, re.MULTILINE)))
    lines = enumerate(path.read_text(errors="surrogateescape").split("\n"), start=1)
    kept = "".join(_without(name, line) if number in numbers else f"{line}\n" for number, line in lines).rstrip("\n")
    shutil.copy(path, f"{path}.old")
    content = f"{kept}\n{entry}\n".lstrip("\n")
    write_atomically(path, content.encode(errors="surrogateescape"), path.stat().st_mode & 0o777)


def _without(name: str, line: str) -> str:
    """Patterns and certificate authorities stay. A hashed line is for one host."""
    hosts, rest = line.split(maxsplit=1)
    others = [host for host in hosts.split(",") if host.lower() != name.lower() and not host.startswith("|")]
    return f"{','.join(others)} {rest}\n" if others else ""


def _run(*argv: str) -> process.Output:
    try:
        return process.run(argv, _TIMEOUT_S)
    except process.ToolError as error:
        raise UserError(f"{error}. Renew the host's key in known_hosts by hand.") from error
