"""Where this host's Slurm is: where the distribution's packages put it, or wherever the site has built it."""

from __future__ import annotations

import functools
import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gpufleet import process

PACKAGED_CONF = Path("/etc/slurm/slurm.conf")

_SYSTEM_PREFIXES = (Path("/usr"), Path("/"))
_ASK_UNITS = ("systemctl", "show", "--property=ExecStart,Environment,EnvironmentFiles", "slurmctld", "slurmd")
# An SSH command and a service do not read /etc/profile.d, where a site tells its users of its Slurm.
_ASK_LOGIN_SHELL = ("bash", "--login", "-c", 'echo "path=$(command -v scontrol) SLURM_CONF=$SLURM_CONF"')
_PROGRAM = re.compile(r"(/[^\s=;]+)/s?bin/(?:slurmctld|slurmd|scontrol)\b")
_NAMED_CONF = re.compile(r"""(?:SLURM_CONF=|[\s"'=]-f\s*)["']?(/[^\s"';]+)""")
_OPTIONS_FILE = re.compile(r"^EnvironmentFiles=(\S+)", re.MULTILINE)


@dataclass(frozen=True)
class Installation:
    prefix: Path | None  # the folder with bin/ and sbin/, unless that is the system's
    named_conf: Path | None  # where a unit or the login shell says that slurm.conf is
    has_conf_server: bool  # slurmd is started with --conf-server

    @classmethod
    def described_by(cls, text: str) -> Installation:
        """`text` holds command lines and environment variables."""
        program, conf = _PROGRAM.search(text), _NAMED_CONF.search(text)
        prefix = Path(program[1]) if program and Path(program[1]) not in _SYSTEM_PREFIXES else None
        return cls(prefix, Path(conf[1]) if conf else None, "--conf-server" in text)

    @property
    def conf(self) -> Path:
        """slurm.conf, which may not exist yet."""
        own = [self.prefix / folder / "slurm.conf" for folder in ("etc", "etc/slurm")] if self.prefix else []
        return self.named_conf or next((path for path in own if path.exists()), PACKAGED_CONF)


@functools.cache
def find() -> Installation:
    text = _output_of(_ASK_UNITS)
    for path in _OPTIONS_FILE.findall(text):
        with suppress(OSError):
            text += re.sub("#.*", "", Path(path).read_text(errors="replace"))
    if not _PROGRAM.search(text) and not Path("/usr/bin/scontrol").exists():
        text = _output_of(_ASK_LOGIN_SHELL)
    return Installation.described_by(text)


def conf_folder() -> Path:
    return find().conf.parent


def environment() -> dict[str, str]:
    """This process's environment, with what Slurm's programs need to be found and to find their slurm.conf."""
    slurm, variables = find(), dict(os.environ)
    if slurm.prefix:
        variables["PATH"] = f"{slurm.prefix}/bin:{slurm.prefix}/sbin:{variables.get('PATH', os.defpath)}"
    if slurm.named_conf:
        variables.setdefault("SLURM_CONF", str(slurm.named_conf))
    return variables


def has_program(name: str) -> bool:
    return bool(shutil.which(name, path=environment().get("PATH")))


def _output_of(argv: tuple[str, ...]) -> str:
    try:
        return process.run(argv, timeout_s=10).stdout
    except process.ToolError:
        return ""
