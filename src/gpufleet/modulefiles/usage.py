"""Find who has loaded a module on this host recently, and which jobs use it now."""

from __future__ import annotations

import json
import os
import re
import time
from contextlib import suppress
from pathlib import Path

from gpufleet.common import process
from gpufleet.modulefiles.model import USAGE_DAYS
from gpufleet.modulefiles.permissions import NOBODY, user_name
from gpufleet.modulefiles.render import LOG_TAG

_TIME_LIMIT_S = 60


def loads(module: str) -> dict[str, str]:
    """Return the day of each user's last load. The journal gets the uid from the kernel, so it cannot be forged."""
    matches = [f"SYSLOG_IDENTIFIER={LOG_TAG}", f"MESSAGE={module}"]
    command = ["journalctl", f"--since=-{USAGE_DAYS}d", "--output=json", "--output-fields=_UID", "--quiet", *matches]
    try:
        entries = map(json.loads, process.run(command, _TIME_LIMIT_S).stdout.splitlines())
    except process.ToolError:
        return {}
    seconds = {int(each.get("_UID", NOBODY)): int(each["__REALTIME_TIMESTAMP"]) // 10**6 for each in entries}
    seconds.pop(NOBODY, None)  # gpufleet's own verification
    return {user_name(uid): time.strftime("%Y-%m-%d", time.localtime(last)) for uid, last in seconds.items()}


def jobs(module: str, root: Path) -> list[str]:
    """Return the jobs that have the module loaded, and any other process that has one of its libraries mapped."""
    files = f" {root.resolve()}/".encode(errors="surrogateescape")
    found = set()
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # the process has ended
            environment = (folder / "environ").read_bytes()
            job = _value("SLURM_JOB_ID", environment) or _job_of_cgroup((folder / "cgroup").read_text())
            is_loaded = job and module in _value("LOADEDMODULES", environment).split(":")
            if is_loaded or files in (folder / "maps").read_bytes():
                what = f"job {job}" if job.isdecimal() else f"process {folder.name}"
                found.add(f"{what} of {user_name(folder.stat().st_uid)}")
    return sorted(found)


def _value(variable: str, environment: bytes) -> str:
    return os.fsdecode(environment).join("\0\0").partition(f"\0{variable}=")[2].partition("\0")[0]


def _job_of_cgroup(text: str) -> str:
    return "".join(re.findall(r"/job_([0-9]+)", text)[:1])
