"""Listen on gpufleet-controller's TCP port. Only requests with a valid munge signature are answered.

An agent's message usually arrives whole, and is answered before the next connection is accepted. So when thousands
report at once, they wait in the kernel's queue, and need no thread or open file. Any other request gets a thread.
"""

from __future__ import annotations

import logging
import socket
import socketserver
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from gpufleet.common.files import explained
from gpufleet.errors import UserError
from gpufleet.protocol import wire

_TIMEOUT_S = 10
_MAX_REQUEST_BYTES = 2**22
_FROM_AGENTS = ("report", "samples", "progress")  # their answers are short, and wait for nothing
_CONNECTIONS_PER_HOST = 32  # so that the users of one host cannot block the others
_CONNECTIONS = 256  # of root, and as many of users: with Slurm's tools, the service fits into 1,024 open files

_Request = tuple[int, dict[str, Any]]  # the signer's uid, and the content

_log = logging.getLogger(__name__)


class _Sender(NamedTuple):
    host: str
    is_root: bool  # counted separately, so that users cannot block their node's agent


class Server(socketserver.TCPServer):
    """`answer` takes the caller's uid, the request's name and its arguments."""

    allow_reuse_address = True
    request_queue_size = 8192  # net.core.somaxconn may allow less. An agent that finds no room tries again

    def __init__(self, address: tuple[str, int], answer: Callable[[int, Any, Any], dict[str, Any]]) -> None:
        self._answer = answer
        self._senders: Counter[_Sender] = Counter()
        self._counting = threading.Lock()
        if not address[0] and socket.has_dualstack_ipv6():
            self.address_family = socket.AF_INET6
        with explained(f"cannot listen on port {address[1]}", "Free it, or set health_service_port."):
            super().__init__(address, socketserver.BaseRequestHandler)

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 1)  # until it has sent something
        super().server_bind()

    def process_request(self, connection: Any, client_address: Any) -> None:
        host, port = client_address[:2]
        with _logging_errors(host):
            message = wire.receive_if_whole(connection)
            request = wire.unpack(message) if message else None
            is_signed_by_root = bool(request and request[0] == wire.ROOT_UID)
            if request and is_signed_by_root and request[1].get("request") in _FROM_AGENTS:
                self._reply(connection, request)
            elif self._admits(sender := _Sender(host, is_signed_by_root or port in wire.ROOT_PORTS)):
                threading.Thread(target=self._serve, args=(connection, sender, request), daemon=True).start()
                return
        connection.close()

    def _admits(self, sender: _Sender) -> bool:
        with self._counting:
            alike = sum(count for other, count in self._senders.items() if other.is_root == sender.is_root)
            if has_room := self._senders[sender] < _CONNECTIONS_PER_HOST and alike < _CONNECTIONS:
                self._senders[sender] += 1
            return has_room

    def _serve(self, connection: socket.socket, sender: _Sender, request: _Request | None) -> None:
        try:
            with connection, _logging_errors(sender.host):
                request = request or wire.unpack(wire.receive(connection, _TIMEOUT_S, _MAX_REQUEST_BYTES))
                self._reply(connection, request)
        finally:
            with self._counting:
                self._senders -= Counter([sender])

    def _reply(self, connection: socket.socket, request: _Request) -> None:
        uid, message = request
        reply: dict[str, Any] = {"nonce": message.get("nonce")}
        try:
            reply["result"] = self._answer(uid, message.get("request"), message.get("arguments"))
        except UserError as error:
            reply["error"] = str(error)
        connection.settimeout(_TIMEOUT_S)
        connection.sendall(wire.pack(reply, reader_uid=uid))


@contextmanager
def _logging_errors(host: str) -> Iterator[None]:
    try:
        yield
    except (OSError, UserError) as error:
        _log.warning("dropped a connection from %s: %s", host, error)
