"""Put Slurm's packages, user and supporting files on a host. Nothing here upgrades or restarts anything."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gpufleet.common import systemd
from gpufleet.common.changes import Changes, is_foreign
from gpufleet.common.files import text_of
from gpufleet.common.tools import attempt
from gpufleet.errors import UserError
from gpufleet.slurm import installation
from gpufleet.slurm.conf.model import HEADER
from gpufleet.slurm.setup import loaded_conf, munge_key, packages
from gpufleet.slurm.setup.daemon_status import release_of, uid_of
from gpufleet.slurm.setup.distributions import HELPERS, SYSTEMS

_LOG_FOLDER = Path("/var/log/slurm")
_ROTATION_FOLDER = Path("/etc/logrotate.d")


def install(request: Mapping[str, Any]) -> dict[str, Any]:
    """A site's own Slurm, and the site's own files, stay as they are."""
    changes, system, settings = Changes(request), SYSTEMS[request["family"]], request["settings"]
    parts = [part for part, wanted in request["parts"].items() if wanted]
    user = settings.get("slurmuser", "root")
    if not changes.check_mode:
        loaded_conf.remember_foreign_files()
    if user == "slurm":
        _add_user(request["uid"], changes)
    # Before the packages, which start their daemons at once and must find our drop-in files.
    changes.missing_folder(installation.conf_folder())
    if "node" in parts:
        _write_hooks(request["hook_runner"], settings, changes)
        _write_drop_in("slurmd", request["slurmd_unit"], changes)
    slurm = [] if request["has_own_slurm"] else system.packages_for(parts, request["packages"])
    # The package would overwrite a munge that the site has built, or run beside it.
    helpers = [name for name in HELPERS if name != "munge" or not munge_key.find_service().is_installed]
    packages.install(slurm, [*helpers, *request["pmix_library"]], changes)
    for name in sorted(packages.samples()):
        changes.remove(installation.path_of(name))
    for part, daemon in (("controller", "slurmctld"), ("database", "slurmdbd")):
        if part in parts:
            _run_as(user, daemon, changes)
    if "controller" in parts:
        _await_state_folder(request.get("shared_state", ""), changes)
    changes.writable_folder(_LOG_FOLDER, user if "controller" in parts else "root")
    _rotate_logs(request["log_rotation"], changes)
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
    """It is added before the packages, which would choose another uid."""
    found = uid_of("slurm")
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


def _write_hooks(runner: str, settings: Mapping[str, str], changes: Changes) -> None:
    for key in ("prolog", "epilog"):
        path = Path("/etc/slurm", key)
        if str(path) in settings.get(key, "").splitlines() and not is_foreign(path):
            changes.write(path, runner, 0o755)
            changes.folder(path.with_suffix(".d"))


def _write_drop_in(daemon: str, text: str, changes: Changes) -> None:
    path = systemd.UNITS / f"{daemon}.service.d/gpufleet.conf"
    changes.folder(path.parent)
    changes.write(path, text)


def _await_state_folder(folder: str, changes: Changes) -> None:
    """A slurmctld that starts before the share is mounted would find no state, and end every job."""
    path = systemd.UNITS / "slurmctld.service.d/gpufleet-state.conf"
    if folder:
        changes.write(path, f'{HEADER}[Unit]\nAfter=remote-fs.target\nRequiresMountsFor="{folder}"\n')
    else:
        changes.remove(path)


def _run_as(user: str, daemon: str, changes: Changes) -> None:
    """From 23.11, Slurm's services start as the user slurm, who cannot become another SlurmUser."""
    if systemd.property_of(daemon, "User") not in ("", "root", user):
        _write_drop_in(daemon, f"{HEADER}[Service]\nUser={user}\nGroup=\n", changes)


def _rotate_logs(rules: str, changes: Changes) -> None:
    """logrotate refuses a log that two files name, so a site's own rules for these logs take the place of ours."""
    ours = _ROTATION_FOLDER / "slurm"
    same_logs = [path for path in _ROTATION_FOLDER.glob("*") if path.is_file() and f"{_LOG_FOLDER}/" in text_of(path)]
    if is_foreign(ours) or not all(path == ours or _is_debians_rotation(path) for path in same_logs):
        return
    changes.write(ours, rules)
    for path in same_logs:
        if path != ours:
            changes.remove(path)


def _is_debians_rotation(path: Path) -> bool:
    """Whether it is Debian's unedited file, whose rules reconfigure the whole cluster only to reopen a log."""
    if path.name not in ("slurmctld", "slurmd", "slurmdbd"):
        return False
    checksums = attempt("dpkg-query", "--show", "--showformat=${Conffiles}", path.name).stdout.split()
    return hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest() in checksums
