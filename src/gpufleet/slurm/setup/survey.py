"""Look at a host before anything on it is changed."""

from __future__ import annotations

import pwd
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpufleet.slurm.accounting.unfinished_restore import UnfinishedRestore
from gpufleet.slurm.command import SlurmError, run_slurm
from gpufleet.slurm.conf.model import HEADER, parse
from gpufleet.slurm.nodes import Node, read_nodes
from gpufleet.slurm.setup.access import PAM_MARK
from gpufleet.slurm.setup.capacity import detected
from gpufleet.slurm.setup.host import attempt, installed_files, is_active, release_of, text_of
from gpufleet.slurm.setup.keys import fingerprint
from gpufleet.slurm.setup.ssh_guard import has_own_adoption
from gpufleet.slurm.setup.systems import system_of
from gpufleet.slurm.sleep import read_sleep

KEY_FILE = Path("/etc/munge/munge.key")


def survey_host(request: Mapping[str, Any]) -> dict[str, Any]:
    files = installed_files()
    return {
        "family": system_of(text_of(Path("/etc/os-release"))).family,
        **detected(attempt("slurmd", "-C").stdout),
        "gpus": len(list(Path("/dev").glob("nvidia[0-9]*"))),
        "pam_adopt": PAM_MARK in files["slurm.conf"] if "slurm.conf" in files else None,
        "has_own_pam_adopt": has_own_adoption(),
        "foreign_files": [name for name, text in files.items() if not text.startswith(HEADER)],
        "member": "slurm.conf" in files or is_active("slurmd") or is_active("slurmctld"),
        "runs_slurmd": is_active("slurmd"),
        "munge_key": fingerprint(KEY_FILE.read_bytes()) if KEY_FILE.exists() else None,
        "slurm_uid": slurm_uid(),
    }


def survey_controller(request: Mapping[str, Any]) -> dict[str, Any]:
    files = installed_files()
    nodes = _nodes()
    state = parse(files.get("slurm.conf", "")).settings.get("statesavelocation")
    restore = UnfinishedRestore.load()
    return {
        **survey_host(request),
        "unfinished_restore": restore and restore.advice,
        "files": files,
        "jobs": queued_jobs() if "slurm.conf" in files else [],
        "has_state": bool(state) and any(Path(f"{state}/{name}").exists() for name in ("clustername", "job_state")),
        "release": release_of("slurmctld"),
        "asleep": [name for name, sleep in read_sleep(nodes).items() if sleep.is_silent_on_purpose],
        "working": [node.name for node in nodes if node.is_usable],
    }


def _nodes() -> list[Node]:
    with suppress(SlurmError):
        if is_active("slurmctld"):
            return list(read_nodes().values())
    return []


def queued_jobs() -> list[str] | None:
    """Lines for Job.from_squeue, or None if slurmctld does not answer."""
    if not is_active("slurmctld"):
        return None
    try:
        return run_slurm("squeue", "--all", "--noheader", "--format=%i|%P|%N|%l", timeout_s=60).splitlines()
    except SlurmError:
        return None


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
