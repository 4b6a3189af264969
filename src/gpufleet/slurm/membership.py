"""What this host is in a Slurm cluster. Slurm's own tools tell, from whatever files they read, without slurmctld."""

from __future__ import annotations

import os
import re
import socket
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from gpufleet.slurm.installation import attempt_slurm

PROCESSES = Path("/proc")

_TIMEOUT_S = 10
_STATED_NAME = re.compile(r"\0-[A-Za-z]*?N\0?([^\0]+)")  # slurmd -N NAME


@dataclass(frozen=True)
class Membership:
    host_name: str
    nodes: tuple[str, ...] = ()  # the nodes that its slurmd stands for
    runs_slurmd: bool = False
    is_controller: bool = False

    @property
    def short_name(self) -> str:
        return self.host_name.partition(".")[0]

    @property
    def is_member(self) -> bool:
        return bool(self.nodes) or self.runs_slurmd or self.is_controller

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> Membership:
        return cls(**{**entry, "nodes": tuple(entry["nodes"])})

    @classmethod
    def of_this_host(cls) -> Membership:
        """A daemon that is down counts while it is enabled. Debian enables both where Slurm was never set up."""
        host_name, slurmds = socket.gethostname(), list(_command_lines("slurmd", owner=os.geteuid()))
        nodes = [found[1] for line in slurmds if (found := _STATED_NAME.search(line))]
        if not nodes and (slurmds or _is_enabled("slurmd")):
            nodes = _shown("aliases") or _shown("aliases", host_name)
        has_slurmctld = any(_command_lines("slurmctld")) or _is_enabled("slurmctld")
        is_controller = has_slurmctld and "slurmctld" in _shown("daemons")
        return cls(host_name, tuple(dict.fromkeys(nodes)), bool(slurmds), is_controller)


def ask(request: Mapping[str, Any]) -> dict[str, Any]:
    return Membership.of_this_host().to_json()


def _command_lines(program: str, owner: int | None = None) -> Iterator[str]:
    """Any user can give a process a daemon's name, so one that is believed unchecked needs an `owner`."""
    for process in PROCESSES.glob("[0-9]*"):
        with suppress(OSError):
            line = (process / "cmdline").read_text(errors="replace")
            if Path(line.partition("\0")[0]).name == program and owner in (None, process.stat().st_uid):
                yield line


def _is_enabled(unit: str) -> bool:
    return attempt_slurm("systemctl", "is-enabled", unit, timeout_s=_TIMEOUT_S).stdout.strip() == "enabled"


def _shown(*what: str) -> list[str]:
    output = attempt_slurm("scontrol", "show", *what, timeout_s=_TIMEOUT_S)
    return [] if output.exit_code else output.stdout.split()
