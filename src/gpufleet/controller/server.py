"""Listen on gpufleet-controller's TCP port. Only requests with a valid munge signature are answered."""

from __future__ import annotations

import logging
import socket
import socketserver
import threading
from collections import Counter
from collections.abc import Callable
from typing import Any

from gpufleet.common.files import explained
from gpufleet.errors import UserError
from gpufleet.protocol import wire

_TIMEOUT_S = 10
_MAX_REQUEST_BYTES = 2**22
_CONNECTIONS_PER_HOST = 32  # so that the users of one host cannot block the reports of the others

_log = logging.getLogger(__name__)


class Server(socketserver.ThreadingTCPServer):
    """`answer` takes the caller's uid, the request's name and its arguments."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, address: tuple[str, int], answer: Callable[[int, Any, Any], dict[str, Any]]) -> None:
        self._answer = answer
        self._connections: Counter[tuple[str, bool]] = Counter()
        self._counting = threading.Lock()
        if not address[0] and socket.has_dualstack_ipv6():
            self.address_family = socket.AF_INET6
        with explained(f"cannot listen on port {address[1]}", "Free it, or set health_service_port."):
            super().__init__(address, socketserver.BaseRequestHandler)

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        super().server_bind()

    def finish_request(self, request: Any, client_address: Any) -> None:
        host, port = client_address[:2]
        sender = (host, port in wire.ROOT_PORTS)  # counted separately, so that users cannot block their node's agent
        try:
            if self._count(sender, +1) <= _CONNECTIONS_PER_HOST:
                self._handle(request)
        except (OSError, UserError) as error:
            _log.warning("dropped a connection from %s: %s", host, error)
        finally:
            self._count(sender, -1)

    def _count(self, sender: tuple[str, bool], change: int) -> int:
        with self._counting:
            self._connections[sender] += change
            return self._connections[sender]

    def _handle(self, connection: socket.socket) -> None:
        uid, message = wire.unpack(wire.receive(connection, _TIMEOUT_S, _MAX_REQUEST_BYTES))
        reply: dict[str, Any] = {"nonce": message.get("nonce")}
        try:
            reply["result"] = self._answer(uid, message.get("request"), message.get("arguments"))
        except UserError as error:
            reply["error"] = str(error)
        connection.settimeout(_TIMEOUT_S)
        connection.sendall(wire.pack(reply, reader_uid=uid))
