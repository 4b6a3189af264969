"""The playbooks' steps for a standby: prove that it shares the state's folders, and tell it where they are."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpufleet.common import state_root
from gpufleet.common.changes import Changes
from gpufleet.common.state_root import Folders
from gpufleet.common.systemd import is_active, property_of
from gpufleet.controller.standby.lease import Lease, LeaseFile
from gpufleet.errors import UserError
from gpufleet.protocol.settings import ServiceSettings

_SERVICE = "gpufleet-controller"


def write_probe(request: Mapping[str, Any]) -> dict[str, Any]:
    """On the standby. Only a file that the other host finds is a proof: two cloned disks look alike in all else."""
    path = _nearest(Path(request["folder"])) / f".gpufleet-probe-{secrets.token_hex(8)}"
    with suppress(OSError):  # then the primary does not find it
        path.touch(0o600)
    return {"probe": str(path)}


def find_probe(request: Mapping[str, Any]) -> dict[str, Any]:
    """On the primary."""
    path = Path(request["probe"])
    return {"found": path.parent == _nearest(Path(request["folder"])) and path.exists()}


def remove_probe(request: Mapping[str, Any]) -> dict[str, Any]:
    with suppress(OSError):
        Path(request["probe"]).unlink()
    if not request["found"]:
        raise UserError(
            f"{request['setting']} is {request['folder']}. The standby does not share that folder with the first "
            "controller, and would take over without the cluster's state. Nothing was changed. Choose a folder on a "
            "file system that both have mounted, writable and without root squashing. See docs/standby.md."
        )
    return {}


def refuse_promotion() -> None:
    """On the first host of the group. The former first host would still think that it is the primary."""
    primary, former = LeaseFile(is_standby=False), Lease()
    with suppress(UserError):  # this run may be what repairs service.json
        former = primary.read() if ServiceSettings.of_this_host().is_standby else former
    if former.standby:
        raise UserError(
            f"This host is the standby of {former.host}, but is now first in the group slurm_controller. If both ran, "
            f"both would act. Nothing was changed. Put {former.host} first again, and repair or rebuild it. To let it "
            f"go instead, disable its slurmctld and gpufleet-controller, and then delete {primary.path.parent}."
        )


def follow_folders(request: Mapping[str, Any]) -> dict[str, Any]:
    """The primary moves the state afterwards. Until then this service stays stopped, so that it cannot take over."""
    changes, new = Changes(request), Folders.of(request["root"], metrics=request["metrics"])
    stopped = _stop([_SERVICE], changes) if new != Folders.load() else []
    changes.missing_folder(new.metrics)
    changes.missing_folder(new.service, 0o700)
    changes.write(state_root.FOLDERS_FILE, new.as_text())
    return changes.result(stopped=stopped)


def pause(request: Mapping[str, Any]) -> dict[str, Any]:
    """While the primary's services are stopped on purpose, the standby must not take over."""
    changes = Changes(request)
    # A slurmctld that has failed to start would fail again, and with it the playbook.
    may_start_again = [_SERVICE, "slurmctld"] if is_active("slurmctld") else [_SERVICE]
    stopped = _stop([_SERVICE, "slurmctld"], changes)
    return changes.result(stopped=[service for service in stopped if service in may_start_again])


def _stop(services: list[str], changes: Changes) -> list[str]:
    """Also one that waits for its automatic restart, which systemd calls activating."""
    if running := [name for name in services if is_active(name) or property_of(name, "ActiveState") == "activating"]:
        changes.run("systemctl", "stop", *running)
    return running


def _nearest(folder: Path) -> Path:
    return next(path for path in (folder, *folder.parents) if path.is_dir())
