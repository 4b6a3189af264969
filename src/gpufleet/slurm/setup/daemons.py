"""Give a daemon a configuration, and give it the old one back if it will not run."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from gpufleet.errors import UserError
from gpufleet.slurm.conf.model import FILE_NAMES, HEADER, Files, parse
from gpufleet.slurm.setup.host import (
    CONF_FOLDER,
    Changes,
    attempt,
    complaints_in,
    installed_files,
    is_active,
    journal_since,
)
from gpufleet.slurm.setup.plan import Step, step_between
from gpufleet.slurm.setup.restart import jobs_held_back
from gpufleet.stored import Format

# What each daemon last took up. A run that is cut off after writing the files is finished by the next.
_LOADED_FOLDER = Path("/var/lib/gpufleet/slurm")
_LOADED = Format("loaded Slurm configuration", 1)

_START_TIMEOUT_S = 90
_SETTLE_S = 0.5
_PROBES = {"slurmctld": ("scontrol", "ping"), "slurmd": ("scontrol", "show", "slurmd")}


def configure_controller(request: Mapping[str, Any]) -> dict[str, Any]:
    changes, files = Changes(request), request["files"]
    _check_syntax(files)
    conf = parse(files["slurm.conf"])
    restarts = not changes.check_mode and is_active("slurmctld") and _step("slurmctld", files) is Step.RESTART
    with jobs_held_back(conf.nodes) if restarts and _miscounts_gpus() else nullcontext():
        _prepare_state_folder(conf.settings, changes)
        result = _configure("slurmctld", files, changes)
    if "rejection" in result:
        raise UserError(f"slurmctld runs on its old configuration, because it refused the new:\n{result['rejection']}")
    return result


def configure_host(request: Mapping[str, Any]) -> dict[str, Any]:
    """A `rejection` in the result means that slurmd runs on its old files but not on these.

    `foreign_files` is what the host had if gpufleet did not write it: such files may differ from host to host.
    """
    changes, files, on_disk = Changes(request), request["files"], installed_files()
    foreign_files = {} if on_disk.get("slurm.conf", HEADER).startswith(HEADER) else on_disk
    _check_syntax(files)
    conf = parse(files["slurm.conf"])
    # Someone else's slurm.conf may name its nodes in a file that it includes.
    is_node = request["name"] in conf.nodes or (not files["slurm.conf"].startswith(HEADER) and is_active("slurmd"))
    if is_node:
        spool = Path(conf.settings.get("slurmdspooldir", "/"))
        if not spool.parent.exists():  # slurmd makes the last part of the path itself
            changes.folder(spool.parent)
        # A restart makes slurmd register. slurmctld would take minutes to ask again a node that it has lost.
        least = Step.RESTART if request.get("was_cut_off") else Step.NOTHING
        return {**_configure("slurmd", files, changes, least), "foreign_files": foreign_files}
    if is_active("slurmd"):
        changes.run("systemctl", "disable", "--now", "slurmd")
    _write(files, changes)
    return changes.result(foreign_files=foreign_files)


def _miscounts_gpus() -> bool:
    return " 22.05." in attempt("slurmctld", "-V").stdout


def _step(daemon: str, files: Files) -> Step:
    return max(step_between(old, files, daemon) for old in (installed_files(), _loaded(daemon)))


def _prepare_state_folder(settings: Mapping[str, str], changes: Changes) -> None:
    """A new folder gets the old one's state, or every drain and reservation would be forgotten.

    While slurmctld runs, its state also replaces what the new folder has from an earlier move.
    """
    new = settings.get("statesavelocation")
    old = parse(installed_files().get("slurm.conf", "")).settings.get("statesavelocation")
    if not new:
        return
    is_empty = not _has_content(Path(new))
    if is_empty:
        changes.folder(Path(new), owner=settings.get("slurmuser", "root"))
    is_move = old and Path(old).resolve() != Path(new).resolve() and _has_content(Path(old))
    if is_move and (is_empty or is_active("slurmctld")):
        changes.run("systemctl", "stop", "slurmctld")
        changes.run("cp", "--archive", "--backup=numbered", f"{old}/.", new)


def _has_content(folder: Path) -> bool:
    return folder.is_dir() and any(folder.iterdir())


def _configure(daemon: str, files: Files, changes: Changes, least: Step = Step.NOTHING) -> dict[str, Any]:
    on_disk, loaded, was_running = installed_files(), _loaded(daemon), is_active(daemon)
    step = max(least, _step(daemon, files)) if was_running else Step.RESTART
    _write(files, changes)
    changes.enable(daemon)
    verb = step.name.lower() if was_running else "start"
    if step is Step.NOTHING or not changes.record(f"{verb} {daemon}"):
        return changes.result()
    complaint = _take_up(daemon, step)
    if not complaint:
        _remember(daemon, files)
        return changes.result()
    previous = loaded if loaded and on_disk == files else on_disk
    # A slurmd that was down has nothing to go back to, and its files should stay those of the cluster.
    if "slurm.conf" in previous and previous != files and (was_running or daemon == "slurmctld"):
        _write(previous, changes)
        if not _take_up(daemon, Step.RESTART):
            _remember(daemon, previous)
            return changes.result(rejection=complaint)
        complaint += "\nIt does not start on its old configuration either."
    _write(previous if daemon == "slurmctld" else files, changes)
    raise UserError(f"{daemon} does not start. See `journalctl -u {daemon}` and /var/log/slurm/.\n{complaint}")


def _write(files: Files, changes: Changes) -> None:
    on_disk = installed_files()
    for name in FILE_NAMES:
        path, present = CONF_FOLDER / name, on_disk.get(name, HEADER)
        if not present.startswith(HEADER) and present != files.get(name):
            backup = path.with_name(f"{name}.before-gpufleet-{time.strftime('%Y%m%d-%H%M%S')}")
            changes.write(backup, present.encode(errors="surrogateescape"))
        if name in files:
            changes.write(path, files[name])
        else:
            changes.remove(path)


def _check_syntax(files: Files) -> None:
    """Every Slurm command parses slurm.conf, so most slips are found before a daemon sees them."""
    if files == installed_files():
        return
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text, "utf-8", "surrogateescape")
        output = attempt("scontrol", "show", "hostnames", "any", SLURM_CONF=f"{folder}/slurm.conf")
    if output.exit_code and (complaint := complaints_in(output.stderr.replace(f"{folder}/", "the new "))):
        raise UserError(f"Slurm cannot read the new configuration, so the old one stays:\n{complaint}")


def _take_up(daemon: str, step: Step) -> str:
    """Slurm's own words if the daemon does not run afterwards, and otherwise nothing."""
    log = Path(parse(installed_files()["slurm.conf"]).settings.get(f"{daemon}logfile", "/dev/null"))
    log_size, started = log.stat().st_size if log.is_file() else 0, time.time()
    if step is Step.RESTART:
        attempt("systemctl", "reset-failed", daemon)
        order = attempt("systemctl", "restart", daemon)
    elif daemon == "slurmctld":
        order = attempt("scontrol", "reconfigure")
    else:
        order = attempt("systemctl", "reload", daemon)
    if not order.exit_code and _answers(daemon):
        return ""
    said = journal_since(daemon, started)
    if log.is_file():
        with log.open("rb") as file:
            file.seek(log_size)
            said += file.read().decode(errors="replace")
    return complaints_in(said) or order.stderr.strip() or f"{daemon} gives no answer and has logged no error."


def _answers(daemon: str) -> bool:
    deadline, patience_s = time.monotonic() + _START_TIMEOUT_S, 2.0
    while time.monotonic() < deadline:
        time.sleep(_SETTLE_S)
        if not is_active(daemon):
            return False
        # A probe of a dead daemon retries for many seconds, so the first ones are cut short.
        probe = attempt(*_PROBES[daemon], timeout_s=patience_s)
        if not probe.exit_code and "is DOWN" not in probe.stdout:
            time.sleep(_SETTLE_S)
            return is_active(daemon)
        patience_s = min(patience_s * 1.5, 15)
    return False


def _loaded(daemon: str) -> Files:
    path = _LOADED_FOLDER / f"{daemon}.json"
    return _LOADED.load(path, lambda record: dict(record["files"])) if path.exists() else {}


def _remember(daemon: str, files: Files) -> None:
    _LOADED_FOLDER.mkdir(0o755, parents=True, exist_ok=True)
    _LOADED.save(_LOADED_FOLDER / f"{daemon}.json", {"files": files})
