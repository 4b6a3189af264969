"""Run a role's services and programs, at a small part of the cost of Ansible's modules."""

from __future__ import annotations

import socket
import time
from collections.abc import Collection, Mapping
from typing import Any

from gpufleet.common import systemd
from gpufleet.common.changes import Changes
from gpufleet.common.files import last_written
from gpufleet.common.tools import run_tool
from gpufleet.errors import UserError

_LISTEN_S = 120
_PAUSE_S = 0.2


def run_service(request: Mapping[str, Any]) -> dict[str, Any]:
    changes, unit = Changes(request), request["name"]
    now = systemd.properties_of(unit, "ActiveState", "UnitFileState", "NeedDaemonReload")
    if not now:
        raise UserError(f"systemd does not answer. See: systemctl status {unit}")
    if now.get("NeedDaemonReload") == "yes":  # a run was killed after it had written the unit
        changes.run("systemctl", "daemon-reload")
    is_running = now.get("ActiveState") in ("active", "activating", "reloading")
    is_enabled = now.get("UnitFileState") == "enabled"
    if not request["run"]:
        if is_enabled:
            changes.run("systemctl", "disable", unit)
        if is_running:
            changes.run("systemctl", "stop", unit)
        return changes.result()
    if not is_enabled:
        changes.enable(unit)
    if request["restart"] or (is_running and _is_outdated(unit, request["read_at_start"])):
        changes.restart(unit)
    elif not is_running:
        changes.start(unit)
    if "port" in request and not changes.check_mode:
        _await_port(unit, request["port"])
    return changes.result()


def _is_outdated(unit: str, files: Collection[str]) -> bool:
    """A run may have been killed between writing a file and the restart. And chrony may have set the clock back."""
    return bool(files) and systemd.started_at(unit) < last_written(files) <= time.time()


def _await_port(unit: str, port: int) -> None:
    deadline = time.monotonic() + _LISTEN_S
    while True:
        with socket.socket() as client:
            client.settimeout(_LISTEN_S)
            if client.connect_ex(("127.0.0.1", port)) == 0:
                return
        if time.monotonic() > deadline:
            raise UserError(f"{unit} does not answer. See: journalctl -u {unit}")
        time.sleep(_PAUSE_S)


def ask(request: Mapping[str, Any]) -> dict[str, Any]:
    done = run_tool(*request["argv"])
    return {"rc": done.exit_code, "stdout": done.stdout, "stderr": done.stderr}
