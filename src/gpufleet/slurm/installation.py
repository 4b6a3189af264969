"""Find this host's Slurm: where the distribution's packages put it, or wherever the site has built it."""

from __future__ import annotations

import functools
import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gpufleet.common import tools
from gpufleet.common.process import Output

_PACKAGED_CONF = Path("/etc/slurm/slurm.conf")
_SYSTEM_PREFIXES = (Path("/usr"), Path("/"))
_TIMEOUT_S = 10
_ASK_UNITS = ("systemctl", "show", "--property=ActiveState,ExecStart,Environment,EnvironmentFiles,User")
# An SSH command and a service do not read /etc/profile.d, where a site adds its Slurm to the PATH.
_ASK_LOGIN_SHELL = ("bash", "--login", "-c", 'echo "path=$(command -v scontrol) SLURM_CONF=$SLURM_CONF"')
_PROGRAM = re.compile(r"(/[^\s=;]+)/s?bin/(?:slurmctld|slurmd|scontrol)\b")
_NAMED_CONF = re.compile(r"""(?:SLURM_CONF=|[\s"'=]-f\s*)["']?(/[^\s"';]+)""")
_BUILT_IN_CONF = re.compile(rb"\0((?!/run/slurm/conf/)/[\w./-]*/slurm\.conf)\0")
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

    @functools.cached_property
    def conf(self) -> Path:
        """slurm.conf, which may not exist yet."""
        if self.named_conf or (not self.prefix and _PACKAGED_CONF.exists()):
            return self.named_conf or _PACKAGED_CONF
        # Only Slurm's library knows the folder that it was built for.
        prefix = self.prefix or _SYSTEM_PREFIXES[0]
        for library in prefix.glob("lib*/libslurm.so"):
            if built_in := _BUILT_IN_CONF.search(library.read_bytes()):
                return Path(os.fsdecode(built_in[1]))
        usual = prefix / "etc/slurm.conf"
        return usual if usual.exists() else _PACKAGED_CONF


def find() -> Installation:
    return _installation(shutil.which("scontrol"))


@functools.cache
def _installation(scontrol: str | None) -> Installation:
    """The daemons' units are the best source. A login node has none."""
    text = service_settings("slurmctld", "slurmd")
    if not _PROGRAM.search(text):
        text = os.path.realpath(scontrol) if scontrol else tools.attempt(*_ASK_LOGIN_SHELL, timeout_s=_TIMEOUT_S).stdout
    return Installation.described_by(text)


def service_settings(*units: str) -> str:
    """The units' commands, users and variables. Active units come first, because others may be out of date."""
    each = tools.attempt(*_ASK_UNITS, *units, timeout_s=_TIMEOUT_S).stdout.split("\n\n")
    text = "\n".join(sorted(each, key=lambda unit: "ActiveState=active" not in unit))
    for path in _OPTIONS_FILE.findall(text):
        with suppress(OSError):
            text += "\n" + re.sub("#.*", "", Path(path).read_text(errors="replace"))
    return text


def path_of(name: str) -> Path:
    """The path of slurm.conf, or of a file that Slurm looks for beside it."""
    return find().conf if name == "slurm.conf" else conf_folder() / name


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


def attempt_slurm(*argv: str, timeout_s: float = tools.TIMEOUT_S, **variables: str) -> Output:
    """Like tools.attempt, for one of Slurm's programs."""
    return tools.attempt(*argv, timeout_s=timeout_s, **{**environment(), **variables})
