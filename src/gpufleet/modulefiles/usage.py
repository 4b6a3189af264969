"""Who has loaded a module on this host lately, and which jobs run with it."""

from __future__ import annotations

import json
import os
import pwd
import re
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from gpufleet.common import process
from gpufleet.modulefiles.model import USAGE_DAYS
from gpufleet.modulefiles.permissions import NOBODY
from gpufleet.modulefiles.render import LOG_TAG

_TIME_LIMIT_S = 60


def loads(module: str) -> dict[str, str]:
    """The last day, by user. The journal takes the user's id from the kernel, so nobody can sign for another."""
    matches = [f"SYSLOG_IDENTIFIER={LOG_TAG}", f"MESSAGE={module}"]
    command = ["journalctl", f"--since=-{USAGE_DAYS}d", "--output=json", "--output-fields=_UID", "--quiet", *matches]
    try:
        entries = map(json.loads, process.run(command, _TIME_LIMIT_S).stdout.splitlines())
    except process.ToolError:
        return {}
    return {
        _user(int(entry["_UID"])): time.strftime(
            "%Y-%m-%d", time.localtime(int(entry["__REALTIME_TIMESTAMP"]) // 10**6)
        )
        for entry in entries
        if int(entry.get("_UID", NOBODY)) != NOBODY  # our own proofs
    }


def jobs(module: str, root: Path) -> list[str]:
    """Those that have it loaded, and any other process that has one of its files open as a library."""
    files = f" {root.resolve()}/".encode(errors="surrogateescape")
    found = set()
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has ended
            environment = (folder / "environ").read_bytes()
            job = _value("SLURM_JOB_ID", environment) or _job_of_cgroup((folder / "cgroup").read_text())
            is_loaded = job and module in _value("LOADEDMODULES", environment).split(":")
            if is_loaded or files in (folder / "maps").read_bytes():
                what = f"job {job}" if job.isdecimal() else f"process {folder.name}"
                found.add(f"{what} of {_user(folder.stat().st_uid)}")
    return sorted(found)


def _value(variable: str, environment: bytes) -> str:
    return os.fsdecode(environment).join("\0\0").partition(f"\0{variable}=")[2].partition("\0")[0]


def _job_of_cgroup(text: str) -> str:
    return "".join(re.findall(r"/job_([0-9]+)", text)[:1])


@cache
def _user(uid: int) -> str:
    with suppress(KeyError):
        return pwd.getpwuid(uid).pw_name
    return str(uid)
