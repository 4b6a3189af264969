"""Load and save the small JSON files in health_state_dir whose content is valid only until the next boot."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from gpufleet.common.files import bytes_of, write_atomically
from gpufleet.errors import UserError

_VERSION = 1

T = TypeVar("T")


def load(path: Path, boot_id: str, build: Callable[[Any], T]) -> T | None:
    """None if nothing was saved during this boot. `build` gets the JSON value, and raises if that is wrong."""
    try:
        return _read(path, boot_id, build)
    except UserError:
        with suppress(OSError):
            if path.stat().st_mtime < booted_at():  # it is from an earlier boot, so the damage does not matter
                return None
        raise


def save(path: Path, boot_id: str, value: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, json.dumps({"version": _VERSION, "boot_id": boot_id, "value": value}))


def load_cache(path: Path, boot_id: str, build: Callable[[Any], T]) -> T | None:
    """None also if the file is damaged, because the agent will soon write it again."""
    with suppress(UserError):
        return load(path, boot_id, build)
    return None


def booted_at() -> float:
    return time.time() - time.monotonic()


def _read(path: Path, boot_id: str, build: Callable[[Any], T]) -> T | None:
    try:
        stored = json.loads(bytes_of(path))
        if stored["version"] != _VERSION:
            raise UserError(f"{path}: written by a newer gpufleet. Upgrade, or remove the file.")
        return build(stored["value"]) if stored["boot_id"] == boot_id else None
    except FileNotFoundError:
        return None
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}. Run this as root.") from error
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise UserError(f"{path}: is damaged ({error}). Remove the file.") from error
