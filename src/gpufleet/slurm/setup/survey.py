"""Look at a host before anything on it is changed."""

from __future__ import annotations

import hashlib
import os
import socket
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpufleet.common.changes import is_foreign
from gpufleet.common.process import proc_files
from gpufleet.common.systemd import is_active
from gpufleet.errors import UserError
from gpufleet.slurm import installation
from gpufleet.slurm.accounting import dbd_conf
from gpufleet.slurm.accounting.slurmdbd import refuse_takeover
from gpufleet.slurm.accounting.unfinished_restore import UnfinishedRebuild, UnfinishedRestore
from gpufleet.slurm.command import SlurmError
from gpufleet.slurm.conf.model import HEADER, parse
from gpufleet.slurm.nodes import Node, read_nodes
from gpufleet.slurm.power_state import read_power_states
from gpufleet.slurm.setup import conf_files, munge_key, packages, requirements
from gpufleet.slurm.setup.access import PAM_MARK
from gpufleet.slurm.setup.conf_files import NODE_FILES, conf_in, expanded, files_in_use, installed_files
from gpufleet.slurm.setup.daemon_status import answering_controllers, queued_jobs, release_of, uid_of
from gpufleet.slurm.setup.distributions import SYSTEMS
from gpufleet.slurm.setup.munge_key_choice import fingerprint
from gpufleet.slurm.setup.pam_adopt import has_own_adoption, read_pam_file
from gpufleet.slurm.setup.state_folder import has_state
from gpufleet.system.distribution import family
from gpufleet.system.packages import Packages

_SERVICES = {"slurmctld": "slurmctld", "slurmd": "slurmd", "munged": "munge"}
_PROGRAMS = {"client": "scontrol", "controller": "slurmctld", "database": "slurmdbd", "node": "slurmd"}
_OUR_PROGRAMS = tuple(f"/etc/slurm/{name}" for name in ("prolog", "epilog", "suspend", "resume", "resume-failed"))
_LIBRARY_FOLDERS = ("lib*", "lib/*-linux-gnu")


def survey_host(request: Mapping[str, Any]) -> dict[str, Any]:
    """request["parts"] says which of Slurm's parts the host will have."""
    samples = packages.samples()
    files, on_disk = _without(samples, files_in_use()), _without(samples, installed_files())
    origin = _origin(request)
    plain, conf = expanded(files), files.get("slurm.conf")
    running = [daemon for daemon in ("slurmctld", "slurmd") if is_active(daemon)]
    replaced = {name: text for name, text in on_disk.items() if name not in request["kept_files"]}
    key_file, folder = munge_key.find_service().key_file, installation.conf_folder()
    return {
        "family": family(),
        "hostname": socket.gethostname(),
        **detected(installation.attempt_slurm("slurmd", "-C").stdout),
        "gpus": len(list(Path("/dev").glob("nvidia[0-9]*"))),
        "pam_adopt": PAM_MARK in conf if conf else None,
        "has_own_pam_adopt": has_own_adoption(read_pam_file("sshd"), read_pam_file),
        "foreign_files": [name for name, text in replaced.items() if not text.startswith(HEADER)],
        "foreign_programs": [path for path in _OUR_PROGRAMS if is_foreign(Path(path))],
        "conf": str(installation.find().conf),
        "conf_checksum": conf and hashlib.sha256(plain["slurm.conf"].encode(errors="replace")).hexdigest(),
        "node_files": {name: text for name, text in plain.items() if name in NODE_FILES},
        "configless": conf_files.is_configless() or conf_files.is_served_by_dns(),
        "conf_is_read_only": folder.exists() and not os.access(folder, os.W_OK),
        "member": bool(conf or running),
        "runs_slurm": bool(running),
        "runs_slurmd": "slurmd" in running,
        "unmanaged_daemons": {
            name: _SERVICES[name] for name in _daemons_outside_systemd() if not is_active(_SERVICES[name])
        },
        "hides_its_conf": bool(running and not origin["has_packaged_slurm"] and not conf),
        "munge_key": fingerprint(key_file.read_bytes()) if key_file.exists() else None,
        "slurm_uid": uid_of("slurm"),
        **origin,
        "platform": requirements.facts({**request, **origin}),
    }


def survey_controller(request: Mapping[str, Any]) -> dict[str, Any]:
    files = _without(packages.samples(), installed_files())
    nodes = _nodes()
    restore, rebuild = UnfinishedRestore.load(), UnfinishedRebuild.load()
    return {
        **survey_host(request),
        "unfinished_restore": restore and restore.advice,
        "unfinished_rebuild": bool(rebuild and not rebuild.is_loaded),
        "answering": answering_controllers() if conf_in(files).controllers[1:] else [],
        "foreign_database": _foreign_database(request["adopt_database"]) if request["parts"]["database"] else [],
        "files": files,
        "expanded_files": expanded(files),
        "jobs": queued_jobs() if "slurm.conf" in files else [],
        "has_state": "slurm.conf" in files and has_state(conf_in(files).settings),
        "release": release_of("slurmctld"),
        "asleep": [name for name, sleep in read_power_states(nodes).items() if sleep.is_silent_on_purpose],
        "working": [node.name for node in nodes if node.is_usable],
    }


def detected(output: str) -> dict[str, int]:
    """The CPUs and memory in the output of `slurmd -C`. Empty if that is not a NodeName line."""
    try:
        (line,) = parse(output).nodes.values()
        return {"cpus": int(line["cpus"]), "memory_mb": int(line["realmemory"])}
    except (KeyError, ValueError, UserError):
        return {}


def _foreign_database(adopt: bool) -> list[str]:
    """Why gpufleet cannot take over the site's slurmdbd. The role would say so only after it has installed MariaDB."""
    found = dbd_conf.read()
    try:
        if found and not found.is_packaged_example:
            refuse_takeover(found, found.database, adopt=adopt)
    except UserError as error:
        return [f"{error} To leave slurmdbd as it is, set slurm_accounting to false."]
    return []


def _without(samples: set[str], files: Mapping[str, str]) -> dict[str, str]:
    return {name: text for name, text in files.items() if name not in samples}


def _origin(request: Mapping[str, Any]) -> dict[str, Any]:
    """A site's own Slurm is one that comes neither from the distribution nor from slurm_packages."""
    present = {part for part, program in _PROGRAMS.items() if installation.has_program(program)}
    usual = SYSTEMS[family()].packages_for(_PROGRAMS, {})
    is_packaged = bool(request["packages"] or (not installation.find().prefix and Packages().installed(usual)))
    missing = [program for part, program in _PROGRAMS.items() if request["parts"].get(part) and part not in present]
    if not any(next(Path("/").glob(f"{folder}/security/pam_slurm_adopt.so"), None) for folder in _LIBRARY_FOLDERS):
        missing.append("pam_slurm_adopt")
    return {
        "has_packaged_slurm": is_packaged,
        "has_own_slurm": bool(present) and not is_packaged,
        "missing_parts": missing,
    }


def _daemons_outside_systemd() -> set[str]:
    found, owners = set(), (0, uid_of("slurm"), uid_of("munge"))
    for process, comm in proc_files("comm"):
        name = comm.decode(errors="replace").strip()
        with suppress(OSError):
            is_daemon = name in _SERVICES and process.stat().st_uid in owners  # any user can give a process its name
            if is_daemon and f"/{_SERVICES[name]}.service" not in (process / "cgroup").read_text():
                found.add(name)
    return found


def _nodes() -> list[Node]:
    with suppress(SlurmError):
        if is_active("slurmctld"):
            return list(read_nodes().values())
    return []
