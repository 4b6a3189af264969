"""Make the passwords of Prometheus, Alertmanager and node_exporter on their hosts. Only the hash leaves a host."""

from __future__ import annotations

import ctypes
import ctypes.util
import hashlib
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gpufleet.common.changes import Changes
from gpufleet.common.files import explained, text_of
from gpufleet.errors import UserError

USER = "gpufleet"
SERVICES = ("prometheus", "alertmanager", "node-exporter")

_FOLDER = "/etc/prometheus"
_BCRYPT = "$2b$10$"
_SALT_CHARACTERS = 22


def path_of(service: str) -> str:
    return f"{_FOLDER}/gpufleet-{service}-password"


def web_config_of(service: str) -> str:
    return f"{_FOLDER}/gpufleet-{service}-web.yml"


def login_to(service: str) -> dict[str, Any]:
    """The login, as a scrape configuration and Prometheus's other HTTP clients take it."""
    return {"basic_auth": {"username": USER, "password_file": path_of(service)}}


def new_secret() -> str:
    return secrets.token_urlsafe(24)


def ensure(request: Mapping[str, Any]) -> dict[str, Any]:
    """Make the password unless there is one. Only root can read it until a role gives it to a service's group."""
    changes, path = Changes(request), Path(request["path"])
    with explained(f"{path} cannot be read", "Repair that and run again."):
        password = text_of(path).strip()
    if not password:
        password = new_secret()
        changes.write(path, password, 0o600, secret=True)
    return changes.result(hash=bcrypt(password))


def bcrypt(password: str) -> str:
    """Python 3.13 has no module `crypt`. The salt comes from the password, so a rerun gives the same hash."""
    crypt = ctypes.CDLL(ctypes.util.find_library("crypt") or "libcrypt.so.1").crypt
    crypt.restype = ctypes.c_char_p
    salt = hashlib.pbkdf2_hmac("sha256", password.encode(), b"gpufleet", 100_000).hex()[:_SALT_CHARACTERS]
    hashed: str = (crypt(password.encode(), f"{_BCRYPT}{salt}".encode()) or b"").decode()
    if not hashed.startswith(_BCRYPT):
        raise UserError("This host's libcrypt cannot hash a password with bcrypt. Install libxcrypt, and run again.")
    return hashed
