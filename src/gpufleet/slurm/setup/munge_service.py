"""Find how this host runs munge: as the distribution's package does, or as the site has built it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from gpufleet.common.systemd import is_active
from gpufleet.common.tools import attempt
from gpufleet.slurm import installation

USUAL_KEY_FILE = Path("/etc/munge/munge.key")

_PROGRAM = re.compile(r"/[^\s=;]+/munged(?=\s)")
_NAMED_KEY = re.compile(r"""--key-file[= ]+["']?(/[^\s"';]+)""")
_BUILT_IN_KEY = re.compile(r"--key-file.*\[(/.+)\]")
_USER = re.compile(r"^User=(\S+)", re.MULTILINE)


@dataclass(frozen=True)
class MungeService:
    is_installed: bool
    key_file: Path
    user: str  # munged does not start if the key belongs to another user


def find() -> MungeService:
    service = installation.service_settings("munge")
    program, key = _PROGRAM.search(service), _NAMED_KEY.search(service)
    if program and not key:
        key = _BUILT_IN_KEY.search(attempt(program[0], "--help").stdout)
    key_file = Path(key[1]) if key else USUAL_KEY_FILE
    if named := _USER.search(service):
        user = named[1]
    else:  # root, or the user that an init script switches to
        user = key_file.owner() if key_file.exists() and is_active("munge") else "munge"
    return MungeService(bool(program) or installation.has_program("munged"), key_file, user)
