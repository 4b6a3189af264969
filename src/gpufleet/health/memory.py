"""Small files in which a node remembers things. Each holds for one boot."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, TypeVar

from gpufleet.errors import UserError
from gpufleet.files import write_atomically

_VERSION = 1

T = TypeVar("T")


def recall(path: Path, boot_id: str, default: T) -> T:
    """What was kept during this boot, which is of the same type as the default."""
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] != _VERSION:
            raise UserError(f"{path}: written by a newer gpufleet. Upgrade, or remove the file.")
        value = stored["value"] if stored["boot_id"] == boot_id else default
        if not isinstance(value, type(default)):
            raise TypeError(f"it holds {value!r}")
    except FileNotFoundError:
        return default
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}. Run this as root.") from error
    except (ValueError, LookupError, TypeError) as error:
        raise UserError(f"{path}: is damaged ({error}). Remove the file.") from error
    return value


def keep(path: Path, boot_id: str, value: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, json.dumps({"version": _VERSION, "boot_id": boot_id, "value": value}))
