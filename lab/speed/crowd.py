"""Timing against many hosts, always with new connections. These run inside the lab's network namespace."""

from __future__ import annotations

import os
import subprocess
import tempfile
from pathlib import Path

from gpufleet.common.hostlist import fold
from labctl.access import close_connections
from labctl.state import SSH_CONFIG, Lab
from speed.figure import seconds_of

FORKS = 32


def playbook_seconds(*arguments: str, exit_code: int = 0, **environment: str) -> float:
    """`environment` adds variables such as ANSIBLE_CONFIG."""
    with tempfile.TemporaryDirectory() as sockets:
        env = {**os.environ, "ANSIBLE_SSH_CONTROL_PATH_DIR": sockets, **environment}
        try:
            return seconds_of(["ansible-playbook", *arguments], exit_code, env=env)
        finally:
            close_connections(Path(sockets))


def clush_seconds() -> float:
    """The floor: connect to each host and start an empty Python."""
    return seconds_of(_clush("python3 -S -c pass"))


def run_everywhere(command: str) -> None:
    subprocess.run(_clush(command), stdin=subprocess.DEVNULL, check=True)


def _clush(command: str) -> list[str]:
    return ["clush", "-S", "-f", str(FORKS), "-o", f"-F {SSH_CONFIG}", "-w", fold(Lab.load().addresses), command]
