"""A message is two lines: a credential, and the JSON that it signs with the munge key that Slurm's hosts share."""

from __future__ import annotations

import hashlib
import json
import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from gpufleet.errors import UserError
from gpufleet.protocol import munge

PROTOCOL = 1
ROOT_UID = 0
ROOT_PORTS = range(665, 1024)  # only root can send from these. NFS takes its own from the same range

_CHUNK_BYTES = 65536


def pack(content: Mapping[str, Any], reader_uid: int) -> bytes:
    body = json.dumps({"protocol": PROTOCOL, **content}).encode()
    return b"%s\n%s\n" % (munge.encode(_digest(body), reader_uid), body)


def unpack(message: bytes) -> tuple[int, dict[str, Any]]:
    """The signer's uid and the content, which is parsed only after the signature is verified."""
    credential, _, body = message.removesuffix(b"\n").partition(b"\n")
    uid, digest = munge.decode(credential)
    if digest != _digest(body):
        raise UserError("the munge credential belongs to another message.")
    try:
        content = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise UserError("the message is not JSON.") from error
    if not isinstance(content, dict) or content.get("protocol") != PROTOCOL:
        raise UserError("the two hosts run different versions of gpufleet. Run playbooks/health-service.yml.")
    return uid, content


def receive(connection: socket.socket, timeout_s: float, max_bytes: int) -> bytes:
    """The time limit covers the whole message, so a very slow sender cannot keep the connection open."""
    deadline = time.monotonic() + timeout_s
    message, lines = bytearray(), 0
    while lines < 2:
        connection.settimeout(max(deadline - time.monotonic(), 1e-3))
        chunk = connection.recv(_CHUNK_BYTES)
        if not chunk:
            raise ConnectionError("the connection was closed without a message")
        message += chunk
        lines += chunk.count(b"\n")
        if len(message) > max_bytes or time.monotonic() > deadline:
            raise ConnectionError("the message is too long or too slow")
    return bytes(message)


def receive_if_whole(connection: socket.socket) -> bytes:
    """It never waits. If the message has not arrived to its end, nothing is taken from the connection."""
    with suppress(BlockingIOError):
        arrived = connection.recv(_CHUNK_BYTES, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        if arrived.count(b"\n") >= 2:
            return connection.recv(len(arrived))
    return b""


def _digest(message: bytes) -> bytes:
    """Signing a digest avoids munge's size limit. The prefix distinguishes our credentials from Slurm's."""
    return f"gpufleet:{hashlib.sha256(message).hexdigest()}".encode()
