"""A message is two lines: a credential, and the JSON that it signs with the munge key that Slurm's hosts share."""

from __future__ import annotations

import hashlib
import json
import re
import socket
import time
from collections.abc import Mapping
from typing import Any

from gpufleet.common import process
from gpufleet.errors import UserError

PROTOCOL = 1
ROOT_UID = 0
ROOT_PORTS = range(665, 1024)  # only root can send from these. NFS takes its own from the same range

_MUNGE_TIMEOUT_S = 10
_SIGNER = re.compile(r"^UID:.*\(([0-9]+)\)$", re.MULTILINE)


def pack(content: Mapping[str, Any], reader_uid: int) -> bytes:
    body = json.dumps({"protocol": PROTOCOL, **content}).encode()
    return b"%s\n%s\n" % (_sign(body, reader_uid).encode(), body)


def unpack(message: bytes) -> tuple[int, dict[str, Any]]:
    """The signer's uid and the content, which is parsed only after the signature is verified."""
    credential, _, body = message.removesuffix(b"\n").partition(b"\n")
    uid = _signer_of(body, credential.decode(errors="replace"))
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
        chunk = connection.recv(65536)
        if not chunk:
            raise ConnectionError("the connection was closed without a message")
        message += chunk
        lines += chunk.count(b"\n")
        if len(message) > max_bytes or time.monotonic() > deadline:
            raise ConnectionError("the message is too long or too slow")
    return bytes(message)


def _sign(message: bytes, reader_uid: int) -> str:
    """A credential that only `reader_uid` can open. munged lets each be opened once, within minutes."""
    return _run_munge(["munge", f"--restrict-uid={reader_uid}"], _digest(message)).strip()


def _signer_of(message: bytes, credential: str) -> int:
    """The uid that signed exactly this message."""
    # The payload is the sender's own text, so the uid is looked for only in what comes before it.
    metadata, _, payload = _run_munge(["unmunge", "--keys=UID"], credential).partition("\n\n")
    signer = _SIGNER.search(metadata)
    if not signer or payload != _digest(message):
        raise UserError("the munge credential belongs to another message.")
    return int(signer[1])


def _digest(message: bytes) -> str:
    """Signing a digest avoids munge's size limit. The prefix distinguishes our credentials from Slurm's."""
    return f"gpufleet:{hashlib.sha256(message).hexdigest()}"


def _run_munge(argv: list[str], stdin: str) -> str:
    try:
        output = process.run(argv, _MUNGE_TIMEOUT_S, stdin)
    except process.ToolError as error:
        raise UserError(f"{error}. Run this on a node of the cluster, where munge runs.") from error
    if output.exit_code:
        cause = " ".join(output.stderr.split()) or f"{argv[0]} exited with {output.exit_code}"
        raise UserError(f"{cause}. Check that munged runs, with the same key and time as on the other nodes.")
    return output.stdout
