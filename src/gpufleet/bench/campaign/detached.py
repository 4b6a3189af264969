"""Run `gpufleet benchmark` in the background on the controller, for playbooks/benchmark.yml.

Ansible shows nothing until a call returns, so the playbook fetches the progress in short calls. If these calls stop,
after Ctrl-C or a lost connection, the command gets SIGTERM.
"""

from __future__ import annotations

import base64
import io
import json
import os
import select
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpufleet.common.files import write_atomically
from gpufleet.errors import UserError

_COMMAND = "/usr/local/bin/gpufleet"
_HEARTBEAT_TIMEOUT_S = 20
_FOLLOW_S = 5
_POLL_S = 0.1


def start(request: Mapping[str, Any]) -> str:
    """Start the command. Return the folder that holds its progress, for `follow`."""
    if not os.access(_COMMAND, os.X_OK):
        raise UserError(f"{_COMMAND} is not installed on the controller. Run playbooks/benchmark-setup.yml first.")
    folder = Path(tempfile.mkdtemp(prefix="gpufleet-benchmark-", dir="/run"))
    (folder / "settings").write_text(json.dumps(request["settings"]))
    for name in ("heartbeat", "progress"):
        (folder / name).touch()
    if os.fork() == 0:
        try:
            _supervise(folder, [_COMMAND, "benchmark", "--json", f"--settings={folder}/settings", *request["flags"]])
        finally:
            os._exit(0)
    return str(folder)


def follow(request: Mapping[str, Any]) -> dict[str, Any]:
    """Wait for new lines of progress, after the first `seen`. When the command has ended, return the results too."""
    folder, deadline = Path(request["folder"]), time.monotonic() + _FOLLOW_S
    if not (folder / "heartbeat").exists():
        raise UserError("The benchmark stopped when it lost contact with the playbook. Use -e benchmark_resume=true")
    while True:
        with suppress(FileNotFoundError):
            os.utime(folder / "heartbeat")
        has_ended = (folder / "exit-code").exists()
        lines = (folder / "progress").read_text(encoding="utf-8", errors="replace").split("\n")[request["seen"] : -1]
        if has_ended:
            return {"lines": lines, "end": _collect(folder)}
        if lines or time.monotonic() > deadline:
            return {"lines": lines}
        time.sleep(_POLL_S)


def stop_on_hang_up(folder: str) -> None:
    """Keep one SSH call open during the whole run. When Ctrl-C closes it, the command is stopped at once."""
    heartbeat, connection = Path(folder, "heartbeat"), select.poll()
    connection.register(sys.stdout, select.POLLERR)
    while heartbeat.exists():
        if connection.poll(_POLL_S * 1000):
            heartbeat.unlink(missing_ok=True)


def _supervise(folder: Path, argv: list[str]) -> None:
    os.setsid()
    for descriptor in range(3):  # otherwise ssh would wait for this process
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    with (folder / "verdict").open("w") as verdict, (folder / "progress").open("w") as progress:
        command = subprocess.Popen(argv, stdout=verdict, stderr=progress, cwd="/")
    while command.poll() is None and _is_followed(folder):
        time.sleep(_POLL_S)
    if command.poll() is None:
        (folder / "heartbeat").unlink(missing_ok=True)
        command.terminate()
    write_atomically(folder / "exit-code", str(command.wait()))
    while _is_followed(folder):
        time.sleep(_POLL_S)
    shutil.rmtree(folder)


def _is_followed(folder: Path) -> bool:
    with suppress(FileNotFoundError):
        return time.time() - (folder / "heartbeat").stat().st_mtime < _HEARTBEAT_TIMEOUT_S
    return False


def _collect(folder: Path) -> dict[str, Any]:
    end: dict[str, Any] = {"exit_code": int((folder / "exit-code").read_text())}
    with suppress(ValueError):
        end["verdict"] = json.loads((folder / "verdict").read_text())
    (folder / "heartbeat").unlink(missing_ok=True)
    if "results" in end.get("verdict", {}):
        end["archive"] = _pack(Path(end["verdict"]["results"]))
    return end


def _pack(results: Path) -> str:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path in sorted(results.rglob("*")):
            if path.is_file() and not path.name.startswith("."):
                archive.add(path, str(path.relative_to(results)))
    return base64.b64encode(packed.getvalue()).decode()
