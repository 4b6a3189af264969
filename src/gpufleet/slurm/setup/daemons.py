"""Give slurmctld or slurmd a new configuration, and roll back to the old one if the daemon does not run on it."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

from gpufleet.common import mounts
from gpufleet.common.changes import Changes
from gpufleet.common.hostlist import fold
from gpufleet.common.systemd import is_active, journal_since, restart
from gpufleet.common.tools import attempt
from gpufleet.errors import UserError
from gpufleet.slurm import installation, reservations
from gpufleet.slurm.command import SlurmError, run_slurm
from gpufleet.slurm.conf.model import HEADER, Files
from gpufleet.slurm.installation import attempt_slurm
from gpufleet.slurm.nodes import read_nodes
from gpufleet.slurm.setup import conf_files, loaded_conf, pmix, standby_guard
from gpufleet.slurm.setup.conf_files import conf_in, expanded, files_in_use, installed_files, with_kept
from gpufleet.slurm.setup.daemon_status import await_saved_jobs, errors_in, release_of
from gpufleet.slurm.setup.reload_rules import DaemonAction, action_between
from gpufleet.slurm.setup.state_folder import prepare_state_folder

_START_TIMEOUT_S = 90
_POLL_S = 0.5
_PROBES = {"slurmctld": ("scontrol", "ping"), "slurmd": ("scontrol", "show", "slurmd")}
_RESERVATION = "gpufleet-restart"
_REGISTRATION_TIMEOUT_S = 20
_SURVIVES_BAD_FILES = [23, 11]  # an older slurmctld exits in `scontrol reconfigure`, and loses its unsaved jobs


def configure_controller(request: Mapping[str, Any]) -> dict[str, Any]:
    changes, files = Changes(request), with_kept(request["files"], request["kept_files"])
    conf_files.check_syntax(files)
    conf = conf_in(files)
    step = _step("slurmctld", files) if not changes.check_mode and is_active("slurmctld") else DaemonAction.NOTHING
    if step is DaemonAction.RECONFIGURE and release_of("slurmctld") < _SURVIVES_BAD_FILES and not await_saved_jobs():
        step = DaemonAction.RESTART  # which saves them first
    restarts = step is DaemonAction.RESTART
    write = partial(standby_guard.write_on_first_host, kept=request["kept_files"], has_standby=request["has_standby"])
    standby_guard.remove(changes)
    with _no_new_jobs(conf.nodes) if restarts and release_of("slurmctld") == [22, 5] else nullcontext():
        prepare_state_folder(conf_in(installed_files()).settings, conf.settings, changes)
        result = _configure("slurmctld", files, changes, step, write)
    if "rejection" in result:
        raise UserError(f"slurmctld runs on its old configuration, because it refused the new:\n{result['rejection']}")
    if restarts and conf.is_configless:
        attempt_slurm("scontrol", "reconfigure")  # a restart sends the nodes no files
    return result


def configure_host(request: Mapping[str, Any]) -> dict[str, Any]:
    """A `rejection` in the result means that a daemon runs on its old files but not on these.

    `foreign_files` is what the host had if gpufleet did not write it: such files may differ from host to host.
    """
    changes, files, on_disk = Changes(request), with_kept(request["files"], request["kept_files"]), installed_files()
    foreign_files = {} if on_disk.get("slurm.conf", HEADER).startswith(HEADER) else on_disk
    # This comes from the survey. From 23.11, the cache that shows it disappears when slurmd stops.
    is_configless = request["configless"]
    if not is_configless:
        conf_files.check_syntax(files)
    conf, name = conf_in(files), request["name"]
    result = {}
    if request.get("standby_guard") or (name in conf.controller_names[1:] and is_active("slurmctld")):
        result = _configure_backup(request, files, changes)
    if "rejection" in result:
        return {**result, "foreign_files": foreign_files}
    # After a roll-back, the site's own slurm.conf may have the node under another name.
    had_slurmd = request.get("is_down") or is_active("slurmd")
    if name in conf.nodes or (not files["slurm.conf"].startswith(HEADER) and had_slurmd):
        spool = Path(conf.settings.get("slurmdspooldir", "/"))
        if "%" not in str(spool.parent):  # slurmd makes the last part of the path itself
            changes.missing_folder(spool.parent)
        # A restart makes slurmd register. slurmctld would take minutes to ask again a node that it has lost.
        minimum = (
            DaemonAction.RESTART if request.get("was_cut_off") or pmix.slurmd_needs_restart() else DaemonAction.NOTHING
        )
        came_by_share = on_disk == files and mounts.of_share(str(installation.find().conf))
        configure = _follow_controller if is_configless or came_by_share else _configure
        return {**configure("slurmd", files, changes, minimum), "foreign_files": foreign_files}
    if is_active("slurmd"):
        changes.run("systemctl", "disable", "--now", "slurmd")
    # With local files, a configless host would look for plugstack.conf and cli_filter.lua beside them, and find none.
    if not is_configless or "slurm.conf" in on_disk:
        conf_files.write(files, changes)
    return changes.result(foreign_files=foreign_files)


def _configure_backup(request: Mapping[str, Any], files: Files, changes: Changes) -> dict[str, Any]:
    """`scontrol reconfigure` reaches only the slurmctld that is in control, so this one restarts for every change."""
    minimum = DaemonAction.RESTART if _step("slurmctld", files) else DaemonAction.NOTHING
    if not (script := request.get("standby_guard")):  # a backup that the site has named in slurm_settings
        return _configure("slurmctld", files, changes, minimum)
    if standby_guard.install(script, files, changes):
        minimum = DaemonAction.RESTART
    write = partial(standby_guard.write_on_standby, kept=request["kept_files"])
    return _configure("slurmctld", files, changes, minimum, write)


def _step(daemon: str, files: Files) -> DaemonAction:
    in_use = installed_files() if daemon == "slurmctld" else files_in_use()
    last_loaded = loaded_conf.last_loaded_by(daemon)
    olds = [old for old in ([in_use] if in_use == last_loaded else [in_use, last_loaded]) if old != files]
    if not olds:
        return DaemonAction.NOTHING
    new, release = expanded(files), release_of(daemon)
    return max(action_between(expanded(old), new, daemon, release) for old in olds)


def _configure(
    daemon: str,
    files: Files,
    changes: Changes,
    minimum: DaemonAction,
    write: Callable[[Files, Changes], None] = conf_files.write,
) -> dict[str, Any]:
    on_disk, last_loaded, was_running = installed_files(), loaded_conf.last_loaded_by(daemon), is_active(daemon)
    step = max(minimum, _step(daemon, files)) if was_running else DaemonAction.RESTART
    write(files, changes)
    errors = _apply(daemon, step, files, changes)
    if not errors:
        return changes.result()
    previous = last_loaded if last_loaded and on_disk == files else on_disk
    # A slurmd that was down has nothing to go back to, and its files should stay those of the cluster.
    if "slurm.conf" in previous and previous != files and (was_running or daemon == "slurmctld"):
        write(previous, changes)
        if not _load(daemon, DaemonAction.RESTART, previous):
            loaded_conf.remember(daemon, previous)
            return changes.result(rejection=errors)
        errors += "\nIt does not start on its old configuration either."
    write(previous if daemon == "slurmctld" else files, changes)
    raise _does_not_start(daemon, errors)


def _follow_controller(daemon: str, files: Files, changes: Changes, minimum: DaemonAction) -> dict[str, Any]:
    """The files are on a share, or slurmctld sends them when it is reconfigured, or slurmd fetches them when it starts.

    So slurmd cannot go back to the old files by itself. A `rejection` makes slurmctld go back first.
    """
    old = loaded_conf.last_loaded_by(daemon)
    step = max(minimum, _step(daemon, files)) if is_active(daemon) else DaemonAction.RESTART
    if files_in_use() != files and not changes.check_mode:
        step = DaemonAction.RESTART
    if "slurm.conf" in installed_files():  # Slurm's commands would prefer an outdated file to slurmd's cache
        conf_files.write(files, changes)
    errors = _apply(daemon, step, files, changes)
    if errors and old in ({}, files):
        raise _does_not_start(daemon, errors)
    return changes.result(rejection=errors, is_down=True) if errors else changes.result()


def _does_not_start(daemon: str, errors: str) -> UserError:
    return UserError(f"{daemon} does not start. See `journalctl -u {daemon}` and its log file.\n{errors}")


def _apply(daemon: str, step: DaemonAction, files: Files, changes: Changes) -> str:
    changes.enable(daemon)
    verb = step.name.lower() if is_active(daemon) else "start"
    if step is DaemonAction.NOTHING or not changes.record(f"{verb} {daemon}"):
        return ""
    errors = _load(daemon, step, files)
    if not errors:
        loaded_conf.remember(daemon, files)
    return errors


def _load(daemon: str, step: DaemonAction, files: Files) -> str:
    """Restart or reconfigure the daemon. Returns its errors if it does not run afterwards."""
    log = Path(conf_in(files).settings.get(f"{daemon}logfile", "/dev/null"))
    log_size, started = log.stat().st_size if log.is_file() else 0, time.time()
    if step is DaemonAction.RESTART:
        done = restart(daemon)
    elif daemon == "slurmctld":
        done = attempt_slurm("scontrol", "reconfigure")
    else:
        done = attempt("systemctl", "reload", daemon)
    if not done.exit_code and _answers(daemon):
        return ""
    logged = journal_since(daemon, started)
    if log.is_file():
        with log.open("rb") as file:
            file.seek(log_size)
            logged += file.read().decode(errors="replace")
    return errors_in(logged) or done.stderr.strip() or f"{daemon} gives no answer and has logged no error."


def _answers(daemon: str) -> bool:
    deadline, timeout_s = time.monotonic() + _START_TIMEOUT_S, 2.0
    while time.monotonic() < deadline:
        time.sleep(_POLL_S)
        if not is_active(daemon):
            return False
        # A probe of a dead daemon retries for many seconds, so the first ones are cut short.
        probe = attempt_slurm(*_PROBES[daemon], timeout_s=timeout_s)
        # Later lines are about the backup controllers, which may be down.
        if not probe.exit_code and "is DOWN" not in probe.stdout.partition("\n")[0]:
            time.sleep(_POLL_S)
            return is_active(daemon)
        timeout_s = min(timeout_s * 1.5, 15)
    return False


@contextmanager
def _no_new_jobs(names: Collection[str]) -> Iterator[None]:
    """Slurm 22.05 counts no GPUs for a job that starts between a restart of slurmctld and the nodes' registration.

    A reservation survives the restart, and ends by itself if this run is interrupted.
    """
    reserved = ""
    with suppress(SlurmError):  # the restart may be what repairs slurmctld
        nodes = (node for node in read_nodes().values() if node.name in names and node.gpus)
        if awake := fold(node.name for node in nodes if node.is_usable and not node.is_powered_down):
            reservations.delete(_RESERVATION)
            reservations.create(_RESERVATION, [awake], "root", 3, "IGNORE_JOBS,OVERLAP")
            reserved = awake
    try:
        yield
    finally:
        if reserved:
            with suppress(SlurmError):
                _await_registration(reserved)
            with suppress(SlurmError):
                reservations.delete(_RESERVATION)


def _await_registration(nodes: str) -> None:
    deadline = time.monotonic() + _REGISTRATION_TIMEOUT_S
    while "SlurmdStartTime=None" in run_slurm("scontrol", "show", "node", nodes) and time.monotonic() < deadline:
        time.sleep(0.5)
