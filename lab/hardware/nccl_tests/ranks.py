"""How ranks find each other, agree on things, and send each other data."""

from __future__ import annotations

import json
import select
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from simulator.throughput import PORTS_PER_RAIL, first_port

_CONNECT_TIMEOUT_S = 4  # about when InfiniBand runs out of retries
_MEETING_TIMEOUT_S = 120


class Meeting:
    """A line from each rank to rank 0, which plays the part of MPI."""

    def __init__(self, rank: int, size: int, address: tuple[str, int]) -> None:
        self.rank, self.size = rank, size
        self.complete_at = 0.0  # when rank 0 last heard from everybody
        if rank == 0:
            with socket.create_server(("", address[1]), backlog=size) as server:
                lines = [server.accept()[0] for _ in range(size - 1)]
        else:
            lines = [_dial(address)]
        for line in lines:
            line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._lines = [(line, line.makefile("rb")) for line in lines]

    def share(self, value: Any = None) -> list[Any]:
        """Wait for every rank, and return their values by rank."""
        if self.rank:
            self._say([self.rank, value])
            values: list[Any] = self._hear()[0]
            return values
        values = [value, *(other for _, other in sorted(self._hear()))]
        self.complete_at = time.perf_counter()
        self._say(values)
        return values

    def _say(self, message: Any) -> None:
        for line, _ in self._lines:
            line.sendall(json.dumps(message).encode() + b"\n")

    def _hear(self) -> list[Any]:
        messages = [reader.readline() for _, reader in self._lines]
        if not all(messages):
            raise ConnectionResetError
        return [json.loads(message) for message in messages]


class Fabric:
    """A connection each way, on each rail, with every other rank."""

    def __init__(self, meeting: Meeting, rails: Sequence[int]) -> None:
        self._rank = meeting.rank
        servers = [_listen(rail, meeting.size) for rail in rails]
        addresses = meeting.share([(socket.gethostname(), server.getsockname()[1]) for server in servers])
        peers = [peer for peer in range(meeting.size) if peer != meeting.rank]
        self._to = {peer: [self._connect(tuple(address)) for address in addresses[peer]] for peer in peers}
        self._from: dict[int, list[socket.socket]] = {peer: [] for peer in peers}
        for server in servers:
            with server:
                for _ in peers:
                    line = server.accept()[0]
                    self._from[int.from_bytes(line.recv(4, socket.MSG_WAITALL), "big")].append(line)

    def exchange(self, messages: Sequence[bytes]) -> list[bytes]:
        """Send rank N the Nth message, and return the one that each rank sent here. All have the same length."""
        inbox = [bytearray(message) for message in messages]
        unsent = {line: part for peer, lines in self._to.items() for line, part in _stripes(messages[peer], lines)}
        unfilled = {line: part for peer, lines in self._from.items() for line, part in _stripes(inbox[peer], lines)}
        while unsent or unfilled:
            readable, writable, _ = select.select(list(unfilled), list(unsent), [])
            for line in writable:
                _advance(unsent, line, line.send(unsent[line]))
            for line in readable:
                _advance(unfilled, line, line.recv_into(unfilled[line]))
        return [bytes(message) for message in inbox]

    def _connect(self, address: tuple[str, int]) -> socket.socket:
        line = socket.create_connection(address, _CONNECT_TIMEOUT_S)
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        line.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**21)  # keeps the link busy while the CPU is elsewhere
        line.sendall(self._rank.to_bytes(4, "big"))
        line.setblocking(False)
        return line


def _dial(address: tuple[str, int]) -> socket.socket:
    """Rank 0 may not have started yet."""
    deadline = time.monotonic() + _MEETING_TIMEOUT_S
    while time.monotonic() < deadline:
        with suppress(ConnectionRefusedError):
            return socket.create_connection(address)
        time.sleep(0.05)
    raise TimeoutError


def _listen(rail: int, backlog: int) -> socket.socket:
    for port in range(first_port(rail), first_port(rail) + PORTS_PER_RAIL):
        with suppress(OSError):
            return socket.create_server(("", port), backlog=backlog)
    raise OSError("no port is free")


def _stripes(message: bytes | bytearray, lines: Sequence[socket.socket]) -> list[tuple[socket.socket, memoryview]]:
    view, width = memoryview(message), -(-len(message) // len(lines))
    parts = [view[number * width : (number + 1) * width] for number in range(len(lines))]
    return [(line, part) for line, part in zip(lines, parts) if part]


def _advance(remaining: dict[socket.socket, memoryview], line: socket.socket, count: int) -> None:
    if not count:
        raise ConnectionResetError
    remaining[line] = remaining[line][count:]
    if not remaining[line]:
        del remaining[line]
