"""Put Slurm's packages, user and supporting files on a host. Nothing here upgrades or restarts anything."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gpufleet.errors import UserError
from gpufleet.slurm.setup import packages
from gpufleet.slurm.setup.host import CONF_FOLDER, Changes, attempt, installed_files, release_of
from gpufleet.slurm.setup.survey import slurm_uid
from gpufleet.slurm.setup.systems import SYSTEMS


def install(request: Mapping[str, Any]) -> dict[str, Any]:
    changes = Changes(request)
    system = SYSTEMS[request["family"]]
    parts = [part for part, wanted in request["parts"].items() if wanted]
    _add_user(request["uid"], changes)
    # Before the packages, which start their daemons at once and must find our additions to the units.
    changes.folder(CONF_FOLDER)
    _write_files([file for file in request["files"] if file["part"] in parts], changes)
    files_before = installed_files()
    packages.install(system.family, system.packages_for(parts, request["packages"]), system.helpers, changes)
    # EPEL ships examples under the real names, which a later run would take for a site's own.
    for name in installed_files().keys() - files_before.keys():
        changes.remove(CONF_FOLDER / name)
    changes.folder(Path("/var/log/slurm"), owner="slurm")
    for path in request["absent_files"]:
        changes.remove(Path(path))
    if "node" in parts:
        refuse_newer_slurmd(request["controller_release"])
    return changes.result()


def refuse_newer_slurmd(controller: list[int]) -> None:
    if controller and (node := release_of("slurmd")) > controller:
        raise UserError(
            f"slurmd is {node[0]}.{node[1]:02} here, and slurmctld {controller[0]}.{controller[1]:02}, which cannot "
            "talk to a newer one. Install the controller's release here, or upgrade the cluster: docs/upgrade.md."
        )


def _add_user(uid: int, changes: Changes) -> None:
    """Made before the packages, which would choose a number of their own."""
    found = slurm_uid()
    if found is None:
        if attempt("getent", "group", "slurm").exit_code:
            changes.run("groupadd", "--system", f"--gid={uid}", "slurm")
        account = (f"--uid={uid}", "--gid=slurm", "--home-dir=/nonexistent", "--shell=/usr/sbin/nologin")
        changes.run("useradd", "--system", *account, "slurm")
    elif found != uid:
        raise UserError(
            f"The user slurm has the id {found} here and {uid} on the controller, so Slurm would reject "
            f"the controller's messages. Run `usermod --uid {uid} slurm` here."
        )


def _write_files(files: Sequence[Mapping[str, str]], changes: Changes) -> None:
    for file in files:
        path = Path(file["path"])
        if "content" not in file:
            changes.folder(path)
            continue
        changes.folder(path.parent)
        if changes.write(path, file["content"], int(file["mode"], 8)) and path.is_relative_to("/etc/systemd"):
            changes.run("systemctl", "daemon-reload")
