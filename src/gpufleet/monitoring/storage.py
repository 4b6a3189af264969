"""Keep the data folder and the retention of Prometheus and Alertmanager, unless the inventory sets others."""

from __future__ import annotations

import json
import math
import re
import shlex
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gpufleet.common.changes import Changes
from gpufleet.errors import UserError

RETENTION_TIME, RETENTION_SIZE = "--storage.tsdb.retention.time", "--storage.tsdb.retention.size"

_RETENTION = "--storage.tsdb.retention"  # also the old name of RETENTION_TIME
_ASSIGNMENT = re.compile(r"^[ \t]*ARGS[ \t]*=[ \t]*(.*)", re.MULTILINE)
_DEFAULT_DAYS = 90
_DAY_S = 86400
_GB = 2**30  # as Prometheus counts


@dataclass(frozen=True)
class DataFlags:
    prefixes: tuple[str, ...]  # of the flags that concern the data
    folder_flag: str
    default_folder: str


DATA_FLAGS = {
    "prometheus": DataFlags(("--storage.tsdb.",), "--storage.tsdb.path", "/var/lib/prometheus/metrics2"),
    "alertmanager": DataFlags(("--storage.", "--data."), "--storage.path", "/var/lib/prometheus/alertmanager"),
}


def read_flags(text: str) -> dict[str, str]:
    """The flags in a file of /etc/default, as {name: name=value}. The last ARGS counts, as for systemd."""
    return {word.partition("=")[0]: word for word in _words(text)}


def _words(text: str) -> list[str]:
    lines = "\n".join(line for line in text.splitlines() if not line.lstrip().startswith(("#", ";")))
    lines = _ASSIGNMENT.sub(_as_in_a_shell, lines.replace("\\\n", ""))
    given = [word for word in shlex.split(lines, comments=True) if word.startswith("ARGS=")]
    words: list[str] = []
    for word in shlex.split(given[-1].removeprefix("ARGS=")) if given else []:
        if words and not word.startswith("-"):
            words[-1] += f"={word}"
        else:
            words.append(word)
    return words


def _as_in_a_shell(assignment: re.Match[str]) -> str:
    """systemd allows spaces around the equals sign, and takes a value without quotes up to the end of its line."""
    value = assignment[1]
    return f"ARGS={value}" if value.startswith(("'", '"')) else f"ARGS={shlex.quote(value)}"


def with_kept_flags(service: str, path: str, old_text: str, new_text: str) -> str:
    """The new flags win. Of the old ones, those about the data stay."""
    try:
        old = read_flags(old_text)
    except ValueError as error:
        raise UserError(f"{path}: {error}, so its flags about the data cannot be kept. Correct the file.") from error
    store, new = DATA_FLAGS[service], read_flags(new_text)
    kept = {name: word for name, word in old.items() if name.startswith(store.prefixes)}
    if service == "prometheus" and not any(name.startswith(_RETENTION) for name in kept):
        kept |= _first_retention(_folder(store, old))
    given = {name.replace("--no-", "--", 1) for name in new}
    flags = sorted([*_words(new_text), *(word for name, word in kept.items() if name not in given)])
    return f'{new_text.partition("ARGS=")[0]}ARGS="{shlex.join(flags)}"\n'


def hide_data(service: str, flags_text: str, changes: Changes) -> None:
    """The files hold the names of users and jobs, and the services let everybody read them."""
    folder = _folder(DATA_FLAGS[service], read_flags(flags_text))
    # If root owns the folder, the service itself may need the rights of "others".
    if folder.is_dir() and folder.stat().st_mode & 0o007 and folder.stat().st_uid != 0:
        changes.run("chmod", "o=", str(folder))


def _folder(store: DataFlags, flags: dict[str, str]) -> Path:
    return Path("/", flags.get(store.folder_flag, "").partition("=")[2] or store.default_folder)


def _first_retention(folder: Path) -> dict[str, str]:
    """Both limits are added to what is stored, so that no block is deleted now. Half of the free space stays free."""
    now = oldest = time.time()
    used = 0
    for file in folder.rglob("*"):
        with suppress(OSError, ValueError, KeyError):  # a running Prometheus moves them, and skips a broken one
            used += file.stat().st_size
            if file.name == "meta.json":
                oldest = min(oldest, json.loads(file.read_bytes())["minTime"] / 1000)
    free = shutil.disk_usage(next(each for each in (folder, *folder.parents) if each.exists())).free
    limits = {
        RETENTION_TIME: f"{_DEFAULT_DAYS + math.ceil((now - oldest) / _DAY_S)}d",
        RETENTION_SIZE: f"{int(used + free / 2) // _GB + 1}GB",
    }
    return {name: f"{name}={limit}" for name, limit in limits.items()}
