"""Sign a message and verify its sender, with the munge key that Slurm already shares among the nodes."""

from __future__ import annotations

import hashlib
import re

from gpufleet.common import process
from gpufleet.errors import UserError

ROOT = 0

_TIMEOUT_S = 10
_SIGNER = re.compile(r"^UID:.*\(([0-9]+)\)$", re.MULTILINE)


def sign(message: bytes, reader_uid: int) -> str:
    """A credential that only `reader_uid` can open. munged lets each be opened once, within minutes."""
    return _run(["munge", f"--restrict-uid={reader_uid}"], _digest(message)).strip()


def signer_of(message: bytes, credential: str) -> int:
    """The uid that signed exactly this message."""
    # The payload is the sender's own text, so the uid is looked for only in what comes before it.
    metadata, _, payload = _run(["unmunge", "--keys=UID"], credential).partition("\n\n")
    signer = _SIGNER.search(metadata)
    if not signer or payload != _digest(message):
        raise UserError("the munge credential belongs to another message.")
    return int(signer[1])


def _digest(message: bytes) -> str:
    """Signing a digest avoids munge's size limit. The prefix distinguishes our credentials from Slurm's."""
    return f"gpufleet:{hashlib.sha256(message).hexdigest()}"


def _run(argv: list[str], stdin: str) -> str:
    try:
        output = process.run(argv, _TIMEOUT_S, stdin)
    except process.ToolError as error:
        raise UserError(f"{error}. Run this on a node of the cluster, where munge runs.") from error
    if output.exit_code:
        cause = " ".join(output.stderr.split()) or f"{argv[0]} exited with {output.exit_code}"
        raise UserError(f"{cause}. Check that munged runs, with the same key and time as on the other nodes.")
    return output.stdout
