"""Look at a host before anything on it is changed."""

from __future__ import annotations

import hashlib
import os
import pwd
import socket
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpufleet.errors import UserError
from gpufleet.slurm import installation
from gpufleet.slurm.accounting import dbd_conf
from gpufleet.slurm.accounting.daemon import refuse_takeover
from gpufleet.slurm.accounting.unfinished_restore import UnfinishedRestore
from gpufleet.slurm.command import SlurmError, run_slurm
from gpufleet.slurm.conf.model import HEADER
from gpufleet.slurm.nodes import Node, read_nodes
from gpufleet.slurm.setup import munged, packages, platform
from gpufleet.slurm.setup.access import PAM_MARK
from gpufleet.slurm.setup.capacity import detected
from gpufleet.slurm.setup.conf_files import conf_in, expanded, files_in_use, is_configless, is_served_by_dns
from gpufleet.slurm.setup.host import attempt, installed_files, is_active, is_foreign, release_of, text_of
from gpufleet.slurm.setup.keys import fingerprint
from gpufleet.slurm.setup.preview import NODE_FILES
from gpufleet.slurm.setup.ssh_guard import has_own_adoption
from gpufleet.slurm.setup.state_folder import has_state
from gpufleet.slurm.setup.systems import System, system_of
from gpufleet.slurm.sleep import read_sleep

_SERVICES = {"slurmctld": "slurmctld", "slurmd": "slurmd", "munged": "munge"}
_PROGRAMS = {"client": "scontrol", "controller": "slurmctld", "database": "slurmdbd", "node": "slurmd"}
_OUR_PROGRAMS = tuple(f"/etc/slurm/{name}" for name in ("prolog", "epilog", "suspend", "resume", "resume-failed"))
_LIBRARY_FOLDERS = ("lib*", "lib/*-linux-gnu")


def survey_host(request: Mapping[str, Any]) -> dict[str, Any]:
    """request["parts"] says which of Slurm's parts the host is to have."""
    system, samples = system_of(text_of(Path("/etc/os-release"))), packages.samples()
    files, on_disk = _without(samples, files_in_use()), _without(samples, installed_files())
    origin = _origin(system, request)
    plain, conf = expanded(files), files.get("slurm.conf")
    running = [daemon for daemon in ("slurmctld", "slurmd") if is_active(daemon)]
    replaced = {name: text for name, text in on_disk.items() if name not in request["kept_files"]}
    key_file, folder = munged.find().key_file, installation.conf_folder()
    return {
        "family": system.family,
        "hostname": socket.gethostname(),
        **detected(attempt("slurmd", "-C").stdout),
        "gpus": len(list(Path("/dev").glob("nvidia[0-9]*"))),
        "pam_adopt": PAM_MARK in conf if conf else None,
        "has_own_pam_adopt": has_own_adoption(),
        "foreign_files": [name for name, text in replaced.items() if not text.startswith(HEADER)],
        "foreign_programs": [path for path in _OUR_PROGRAMS if is_foreign(Path(path))],
        "conf": str(installation.find().conf),
        "conf_checksum": conf and hashlib.sha256(plain["slurm.conf"].encode(errors="replace")).hexdigest(),
        "node_files": {name: text for name, text in plain.items() if name in NODE_FILES},
        "configless": is_configless() or is_served_by_dns(),
        "conf_is_read_only": folder.exists() and not os.access(folder, os.W_OK),
        "member": bool(conf or running),
        "runs_slurm": bool(running),
        "runs_slurmd": "slurmd" in running,
        "unmanaged_daemons": {name: _SERVICES[name] for name in _started_daemons() if not is_active(_SERVICES[name])},
        "hides_its_conf": bool(running and not origin["has_packaged_slurm"] and not conf),
        "munge_key": fingerprint(key_file.read_bytes()) if key_file.exists() else None,
        "slurm_uid": slurm_uid(),
        **origin,
        "platform": platform.facts({**request, **origin}),
    }


def survey_controller(request: Mapping[str, Any]) -> dict[str, Any]:
    files = _without(packages.samples(), installed_files())
    nodes = _nodes()
    restore = UnfinishedRestore.load()
    return {
        **survey_host(request),
        "unfinished_restore": restore and restore.advice,
        "foreign_database": _foreign_database(request["adopt_database"]) if request["parts"]["database"] else [],
        "files": files,
        "expanded_files": expanded(files),
        "jobs": queued_jobs() if "slurm.conf" in files else [],
        "has_state": "slurm.conf" in files and has_state(conf_in(files).settings),
        "release": release_of("slurmctld"),
        "asleep": [name for name, sleep in read_sleep(nodes).items() if sleep.is_silent_on_purpose],
        "working": [node.name for node in nodes if node.is_usable],
    }


def _foreign_database(adopt: bool) -> list[str]:
    """Why the site's slurmdbd cannot become ours. The role would say so only after it has installed MariaDB."""
    found = dbd_conf.read()
    try:
        if found and not found.is_packaged_example:
            refuse_takeover(found, found.database, adopt=adopt)
    except UserError as error:
        return [f"{error} To leave slurmdbd as it is, set slurm_accounting to false."]
    return []


def _without(samples: set[str], files: Mapping[str, str]) -> dict[str, str]:
    return {name: text for name, text in files.items() if name not in samples}


def _origin(system: System, request: Mapping[str, Any]) -> dict[str, Any]:
    """A site's own Slurm is one that comes neither from the distribution nor from slurm_packages."""
    present = {part for part, program in _PROGRAMS.items() if installation.has_program(program)}
    is_packaged = bool(request["packages"]) or (
        not installation.find().prefix and bool(packages.installed(system.family, system.packages_for(_PROGRAMS, {})))
    )
    missing = [program for part, program in _PROGRAMS.items() if request["parts"].get(part) and part not in present]
    if not any(next(Path("/").glob(f"{folder}/security/pam_slurm_adopt.so"), None) for folder in _LIBRARY_FOLDERS):
        missing.append("pam_slurm_adopt")
    return {
        "has_packaged_slurm": is_packaged,
        "has_own_slurm": bool(present) and not is_packaged,
        "missing_parts": missing,
    }


def _started_daemons() -> set[str]:
    """The daemons that run outside their services."""
    found, owners = set(), (0, slurm_uid(), _uid_of("munge"))
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            name = (process / "comm").read_text(errors="replace").strip()
            # Any user can give a process such a name.
            is_daemon = name in _SERVICES and process.stat().st_uid in owners
            if is_daemon and f"/{_SERVICES[name]}.service" not in (process / "cgroup").read_text():
                found.add(name)
    return found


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
        return run_slurm("squeue", "--all", "--noheader", "--format=%i|%P|%N|%l|%n", timeout_s=60).splitlines()
    except SlurmError:
        return None


def slurm_uid() -> int | None:
    return _uid_of("slurm")


def _uid_of(user: str) -> int | None:
    with suppress(KeyError):
        return pwd.getpwnam(user).pw_uid
    return None


def runs_jobs() -> bool:
    """Asks the kernel, so it holds when this node and the controller cannot talk."""
    for command_line in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if command_line.read_bytes().startswith(b"slurmstepd: ["):
                return True
    return False
