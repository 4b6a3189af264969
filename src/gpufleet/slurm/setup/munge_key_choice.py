"""Choose the cluster's munge key. Keys are compared by fingerprint, so that they need not leave their hosts."""

from __future__ import annotations

import base64
import hashlib
from collections import Counter
from collections.abc import Mapping
from typing import Any

from gpufleet.common.hostlist import fold
from gpufleet.errors import UserError


def fingerprint(key: bytes) -> str:
    return hashlib.sha256(b"gpufleet munge key\0" + key).hexdigest()[:16]


def decode(text: str) -> bytes:
    try:
        key = base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        key = b""
    if not 32 <= len(key) <= 1024:
        raise UserError("munge_key must be 32 to 1024 bytes in base64. Make one with: openssl rand -base64 128")
    return key


def holder_of_key(surveys: Mapping[str, Mapping[str, Any]], controller: str, given: str) -> str | None:
    """The host to copy the key from. None means the key in `given` or, if that is empty, a new one."""
    # Debian's package makes a random key on every host, so a key counts only where Slurm has been set up.
    in_use = {host: survey["munge_key"] for host, survey in surveys.items() if survey["munge_key"] and survey["member"]}
    given_key = fingerprint(decode(given)) if given else None
    if not in_use:
        return controller if surveys[controller]["munge_key"] and not given else None
    if controller in in_use:
        holder = controller
    else:
        # A reinstalled controller gets the key back from its nodes.
        (most_common_key, count), *others = Counter(in_use.values()).most_common(2)
        if others and others[0][1] == count:
            raise UserError(
                f"{controller} has no munge key in use, and {fold(in_use)} disagree on theirs. "
                f"Copy the right /etc/munge/munge.key to all of them."
            )
        holder = next(host for host, key in in_use.items() if key == most_common_key)
    if given_key not in (None, in_use[holder]):
        raise UserError(
            f"munge_key is not the key that the cluster uses, on {holder}. Remove the variable to keep "
            "the cluster's key, or change the key with playbooks/rotate-munge-key.yml."
        )
    return holder
