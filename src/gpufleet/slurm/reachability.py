"""Find the nodes whose host does not answer at all. Slurm itself needs minutes to be sure of that."""

from __future__ import annotations

import errno
import re
import socket
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

from gpufleet.common.hostlist import fold
from gpufleet.slurm import running_config
from gpufleet.slurm.command import run_slurm

_TIMEOUT_S = 2
_AT_ONCE = 32
_ADDRESS = re.compile(r"^NodeName=(\S+)(?s:.*?)^ +NodeAddr=(\S+) NodeHostName=\S+(?: +Port=([0-9]+))?", re.MULTILINE)


def unreachable(names: Collection[str]) -> set[str]:
    """It connects to slurmd's port, as slurmctld does."""
    usual_port = running_config.setting("SlurmdPort")
    found = _ADDRESS.findall(run_slurm("scontrol", "--all", "show", "node", fold(names)))
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        silent = {name: pool.submit(is_silent, address, int(port or usual_port)) for name, address, port in found}
    return {name for name, answer in silent.items() if answer.result()}


def is_silent(address: str, port: int) -> bool:
    """A refusal is an answer: slurmd is stopped, as for an upgrade, and the host's jobs go on."""
    try:
        socket.create_connection((address, port), _TIMEOUT_S).close()
    except OSError as error:
        return isinstance(error, socket.timeout) or error.errno == errno.EHOSTUNREACH
    return False
