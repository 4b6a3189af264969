"""Look at a host before anything on it is changed."""

from __future__ import annotations

import os
import pwd
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpufleet.slurm.command import SlurmError, run_slurm
from gpufleet.slurm.nodes import read_nodes
from gpufleet.slurm.setup.conf import HEADER, parse
from gpufleet.slurm.setup.host import attempt, installed_files, is_active, text_of
from gpufleet.slurm.setup.keys import fingerprint
from gpufleet.slurm.setup.systems import system_of
from gpufleet.slurm.sleep import read_sleep

KEY_FILE = Path("/etc/munge/munge.key")

_REGISTRATION_TIMEOUT_S = 20


def survey_host(request: Mapping[str, Any]) -> dict[str, Any]:
    files = installed_files()
    return {
        "family": system_of(text_of(Path("/etc/os-release"))).family,
        "cpus": os.cpu_count(),
        "memory_mb": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20,
        "foreign_files": [name for name, text in files.items() if not text.startswith(HEADER)],
        "member": "slurm.conf" in files or is_active("slurmd") or is_active("slurmctld"),
        "runs_slurmd": is_active("slurmd"),
        "munge_key": fingerprint(KEY_FILE.read_bytes()) if KEY_FILE.exists() else None,
        "slurm_uid": slurm_uid(),
    }


def survey_controller(request: Mapping[str, Any]) -> dict[str, Any]:
    files = installed_files()
    state = parse(files.get("slurm.conf", "")).settings.get("statesavelocation")
    return {
        **survey_host(request),
        "files": files,
        "jobs": queued_jobs() if "slurm.conf" in files else [],
        "has_state": bool(state) and any(Path(f"{state}/{name}").exists() for name in ("clustername", "job_state")),
        "release": _release(),
        "asleep": _sleeping_nodes(),
    }


def _release() -> list[int]:
    """Like [24, 11], and empty until Slurm is installed."""
    found = re.search(r"([0-9]+)\.([0-9]+)", attempt("slurmctld", "-V").stdout)
    return [int(part) for part in found.groups()] if found else []


def _sleeping_nodes() -> list[str]:
    with suppress(SlurmError):
        if is_active("slurmctld"):
            return [name for name, sleep in read_sleep(read_nodes().values()).items() if sleep.is_silent_on_purpose]
    return []


def queued_jobs() -> list[str] | None:
    """Lines for Job.from_squeue, or None if slurmctld does not answer."""
    if not is_active("slurmctld"):
        return None
    try:
        return run_slurm("squeue", "--all", "--noheader", "--format=%i|%P|%N", timeout_s=60).splitlines()
    except SlurmError:
        return None


def nodes_out_of_service(request: Mapping[str, Any]) -> dict[str, str]:
    """State and reason by node. Those in request["awaited"] get a little time to register first."""
    deadline = time.monotonic() + _REGISTRATION_TIMEOUT_S
    while True:
        nodes = read_nodes()
        awaited = (nodes[name] for name in request["awaited"] if name in nodes)
        silent = any(node.state == "UNKNOWN" or "NOT_RESPONDING" in node.flags for node in awaited)
        if not silent or time.monotonic() > deadline:
            return {name: f"{n.full_state} {n.reason}".strip() for name, n in nodes.items() if not n.is_usable}
        time.sleep(0.5)


def slurm_uid() -> int | None:
    with suppress(KeyError):
        return pwd.getpwnam("slurm").pw_uid
    return None


def runs_jobs() -> bool:
    """Asks the kernel, so it holds when this node and the controller cannot talk."""
    for command_line in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if command_line.read_bytes().startswith(b"slurmstepd: ["):
                return True
    return False
