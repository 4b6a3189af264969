"""Ask a job's NCCL for its status, on loopback, and only at a port where nobody but the job listens."""

from __future__ import annotations

import ipaddress
import os
import socket
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gpufleet.jobs.cgroups import PROCFS, read
from gpufleet.jobs.progress.messages import LateRank
from gpufleet.jobs.progress.nccl_status import NcclStatus, parse

DEFAULT_PORT = 28028

_TIMEOUT_S = 12  # NCCL itself waits 5 s and more for a process that does not answer
_GREETING_S = 1  # a rank that runs answers the first command at once
_MAX_ANSWER_BYTES = 2**24
_MAX_REPORTED = 64
_LISTENING = b"0A"


class NcclView(NamedTuple):
    moves: bool = False
    late: tuple[LateRank, ...] = ()


class NcclWatch:
    def __init__(self, procfs: Path = PROCFS) -> None:
        self._procfs = procfs
        self._last: NcclStatus | None = None

    def forget(self) -> None:
        self._last = None

    def look(self, pids: Collection[int], ports: Collection[int]) -> NcclView:
        """In a healthy job too, some ranks are behind at any moment. They are late if no count has changed since."""
        address = next(self._own_addresses(pids, ports or [DEFAULT_PORT]), None)
        earlier, status = self._last, _ask(address) if address else None
        self._last = status
        if not status:
            return NcclView()
        is_still = earlier is not None and earlier.counts == status.counts
        late = [rank for rank in status.late if is_still or rank.is_missing][:_MAX_REPORTED]
        return NcclView(earlier is not None and not is_still, tuple(rank for rank in late if _is_local(rank.address)))

    def _own_addresses(self, pids: Collection[int], ports: Collection[int]) -> Iterator[tuple[str, int]]:
        """NCCL shares its port, so with two jobs on a node either one could answer."""
        listeners = [listener for listener in self._listeners() if listener[1] in ports]
        own = {link for pid in pids for link in self._open_files(pid)} if listeners else set()
        shared = {port for _, port, link in listeners if link not in own}
        return ((host, port) for host, port, _ in listeners if host and port not in shared)

    def _listeners(self) -> Iterator[tuple[str, int, str]]:
        """The loopback address that reaches each, if any, its port, and its name among a process's open files."""
        for table, loopback in (("tcp", "127.0.0.1"), ("tcp6", "::1")):
            for row in map(bytes.split, read(f"{self._procfs}/net/{table}").splitlines()[1:]):
                if row[3] == _LISTENING:
                    digits, port = row[1].split(b":")
                    words = (socket.ntohl(int(digits[at : at + 8], 16)) for at in range(0, len(digits), 8))
                    host = ipaddress.ip_address(b"".join(word.to_bytes(4, "big") for word in words))
                    is_reached = host.is_unspecified or str(host) == loopback
                    yield loopback if is_reached else "", int(port, 16), f"socket:[{int(row[9])}]"

    def _open_files(self, pid: int) -> Iterator[str]:
        with suppress(OSError), os.scandir(f"{self._procfs}/{pid}/fd") as entries:
            for entry in entries:
                with suppress(OSError):
                    yield str(Path(entry.path).readlink())


def _ask(address: tuple[str, int]) -> NcclStatus | None:
    """All ranks on the node listen at the port, and the kernel picks one. If that one is stopped, try for another."""
    deadline = time.monotonic() + _TIMEOUT_S
    with suppress(OSError):
        while time.monotonic() < deadline:
            with socket.create_connection(address, _GREETING_S) as connection:
                connection.sendall(b"SET FORMAT json\n")
                with suppress(socket.timeout):
                    connection.recv(1, socket.MSG_PEEK)
                    return _status_from(connection, time.monotonic() + _TIMEOUT_S)
    return None


def _status_from(connection: socket.socket, deadline: float) -> NcclStatus | None:
    """A release without JSON answers the first command with one line of error, and the second in text."""
    answer, has_asked = bytearray(), False
    while len(answer) < _MAX_ANSWER_BYTES and (left_s := deadline - time.monotonic()) > 0:
        connection.settimeout(left_s)
        if not (chunk := connection.recv(65536)):
            return parse(answer.partition(b"\n")[2].decode(errors="replace"))
        answer += chunk
        if not has_asked and b"\n" in chunk:
            connection.sendall(b"VERBOSE STATUS\n")
            has_asked = True
    return None


def _is_local(address: str) -> bool:
    """Only a host's own address can be bound. That sends nothing."""
    with suppress(OSError, ValueError):
        family = socket.AF_INET if ipaddress.ip_address(address).version == 4 else socket.AF_INET6
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.bind((address, 0))
        return True
    return False
