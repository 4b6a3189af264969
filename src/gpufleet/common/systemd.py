"""Ask systemd about its units. A unit that does not exist counts as inactive and disabled."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable
from pathlib import Path

from gpufleet.common.process import Output
from gpufleet.common.tools import attempt

UNITS = Path("/etc/systemd/system")

_START_S = 3600.0  # MariaDB may first have to recover a large database


def is_active(unit: str) -> bool:
    return attempt("systemctl", "is-active", unit).stdout.strip() in ("active", "reloading")


def is_enabled(unit: str) -> bool:
    """Also true for a unit that cannot be enabled, such as a static one."""
    answer = attempt("systemctl", "is-enabled", unit)
    return not answer.exit_code and answer.stdout.strip() != "enabled-runtime"


def property_of(unit: str, name: str) -> str:
    return attempt("systemctl", "show", "--value", f"--property={name}", unit).stdout.strip()


def properties_of(unit: str, *names: str) -> dict[str, str]:
    lines = attempt("systemctl", "show", f"--property={','.join(names)}", unit).stdout.splitlines()
    return {name: value for name, _, value in (line.partition("=") for line in lines)}


def started_at(unit: str) -> float:
    """When its main process started, in seconds since 1970."""
    since_boot_us = int(property_of(unit, "ExecMainStartTimestampMonotonic") or 0)
    return time.time() - time.monotonic() + since_boot_us / 1e6


def journal_since(unit: str, started: float) -> str:
    attempt("journalctl", "--sync")
    return attempt("journalctl", f"--unit={unit}", f"--since=@{started:.3f}", "--output=cat").stdout


def forget_failure(unit: str) -> None:
    attempt("systemctl", "reset-failed", unit)


def start(unit: str) -> Output:
    forget_failure(unit)
    return attempt("systemctl", "start", unit, timeout_s=_START_S)


def restart(unit: str) -> Output:
    if property_of(unit, "NeedDaemonReload") == "yes":  # a run was killed after it had written the unit
        attempt("systemctl", "daemon-reload")
    forget_failure(unit)  # systemd refuses to start a unit that has failed too often
    return attempt("systemctl", "restart", unit, timeout_s=_START_S)


def command_line(argv: Iterable[str]) -> str:
    """For ExecStart: systemd gives the program these words, and expands nothing in them."""
    return " ".join(json.dumps(word, ensure_ascii=False).replace("%", "%%").replace("$", "$$") for word in argv)
