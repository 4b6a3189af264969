"""Find whether this host is a Slurm node or the controller. It works while slurmctld is down."""

from __future__ import annotations

import os
import re
import socket
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from gpufleet.common.process import proc_files
from gpufleet.slurm.installation import attempt_slurm

PROCESSES = Path("/proc")

_TIMEOUT_S = 10
_NODE_NAME_OPTION = re.compile(r"\0-[A-Za-z]*?N\0?([^\0]+)")  # slurmd -N NAME


@dataclass(frozen=True)
class HostRoles:
    host_name: str
    nodes: tuple[str, ...] = ()  # the node names of its slurmd
    runs_slurmd: bool = False
    is_controller: bool = False

    @property
    def short_name(self) -> str:
        return self.host_name.partition(".")[0]

    @property
    def is_member(self) -> bool:
        return bool(self.nodes) or self.runs_slurmd or self.is_controller

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> HostRoles:
        return cls(**{**entry, "nodes": tuple(entry["nodes"])})

    @classmethod
    def of_this_host(cls) -> HostRoles:
        """A stopped daemon counts if it is enabled and slurm.conf names this host. Debian enables it on install."""
        host_name, slurmds = socket.gethostname(), list(_command_lines("slurmd", owner=os.geteuid()))
        nodes = [found[1] for line in slurmds if (found := _NODE_NAME_OPTION.search(line))]
        if not nodes and (slurmds or _is_enabled("slurmd")):
            nodes = _scontrol_show("aliases") or _scontrol_show("aliases", host_name)
        has_slurmctld = any(_command_lines("slurmctld")) or _is_enabled("slurmctld")
        is_controller = has_slurmctld and "slurmctld" in _scontrol_show("daemons")
        return cls(host_name, tuple(dict.fromkeys(nodes)), bool(slurmds), is_controller)


def ask(request: Mapping[str, Any]) -> dict[str, Any]:
    return asdict(HostRoles.of_this_host())


def _command_lines(program: str, owner: int | None = None) -> Iterator[str]:
    """Any user can start a process with a daemon's name. Give an `owner` unless you check the result again."""
    for process, content in proc_files("cmdline", PROCESSES):
        line = content.decode(errors="replace")
        with suppress(OSError):
            if Path(line.partition("\0")[0]).name == program and owner in (None, process.stat().st_uid):
                yield line


def _is_enabled(unit: str) -> bool:
    return attempt_slurm("systemctl", "is-enabled", unit, timeout_s=_TIMEOUT_S).stdout.strip() == "enabled"


def _scontrol_show(*what: str) -> list[str]:
    output = attempt_slurm("scontrol", "show", *what, timeout_s=_TIMEOUT_S)
    return [] if output.exit_code else output.stdout.split()
