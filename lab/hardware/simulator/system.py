"""The parts of a simulated node that are real: its PATH, two systemd units and a small disk."""

from __future__ import annotations

import shutil
import subprocess
from pathlib import Path

from simulator import answers, contexts
from simulator.machine import ROOT

_HARDWARE = Path(__file__).resolve().parents[1]
_ON_PATH = Path("/usr/local/bin")
_SCRATCH = ROOT / "scratch"
_UNITS = Path("/run/systemd/system")
_SERVICES = ("nvidia-fabricmanager", "nvidia-persistenced")
_COUNTING_UNIT = "simulated-counter"
_POWER_SUPPLY_FAILED = ROOT / "power-supply-failed"
_DUMMY_UNIT = """\
[Unit]
Description=Simulated %N
DefaultDependencies=no
StartLimitIntervalSec=0

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/true
"""
_NEW_BOOT = Path("/run/lab-new-boot")
_FIRST_START_OF_SLURMD = f"[Service]\nEnvironmentFile=-{_NEW_BOOT}\nExecStartPost=/bin/rm -f {_NEW_BOOT}\n"


def install_tools() -> None:
    for tool in ("nvidia-smi", "dcgmi", "ethtool", "chronyc"):
        _link(tool, _HARDWARE / "tools/replay")
    for program in (*_HARDWARE.glob("nccl_tests/bin/*"), _HARDWARE / "tools/gpu_burn"):
        _link(program.name, program)
    _link("simulated-training", _HARDWARE / "tools/simulated-training")
    contexts.prepare()


def reset() -> None:
    for leftover in (_ON_PATH / "stat", _POWER_SUPPLY_FAILED, _SCRATCH / "filler", *answers.FOLDER.glob("*.hangs")):
        leftover.unlink(missing_ok=True)
    if not _SCRATCH.is_mount():
        _SCRATCH.mkdir(parents=True, exist_ok=True)
        _run("mount", "-t", "tmpfs", "-o", "size=4m", "scratch", str(_SCRATCH))
    for service in _SERVICES:
        if not (unit := _UNITS / f"{service}.service").exists():
            unit.write_text(_DUMMY_UNIT)
    _run("systemctl", "start", *_SERVICES)
    for counting in Path("/run/systemd/transient").glob(f"{_COUNTING_UNIT}-*.service"):
        stop(counting.name)


def tell_slurmd_of_the_boot() -> None:
    """A container has its machine's uptime, so slurmctld would wait for ever. With -b, slurmd's start is the boot."""
    if Path("/usr/sbin/slurmd").exists():
        _NEW_BOOT.write_text("SLURMD_OPTIONS=-b\n")
        (_UNITS / "slurmd.service.d").mkdir(exist_ok=True)
        (_UNITS / "slurmd.service.d/lab.conf").write_text(_FIRST_START_OF_SLURMD)
        _run("systemctl", "daemon-reload")


def stop(service: str) -> None:
    _run("systemctl", "stop", service)


def hang(tool: str) -> None:
    (answers.FOLDER / f"{tool}.hangs").touch()


def remove(tool: str) -> None:
    (_ON_PATH / tool).unlink(missing_ok=True)


def unmount_scratch() -> None:
    if _SCRATCH.is_mount():
        _run("umount", "--lazy", str(_SCRATCH))


def hang_scratch() -> None:
    _link("stat", _HARDWARE / "tools/hanging-stat")


def fill_scratch() -> None:
    if _SCRATCH.is_mount():
        with (_SCRATCH / "filler").open("ab") as filler:
            filler.write(bytes(shutil.disk_usage(_SCRATCH).free))


def fail_power_supply() -> None:
    _POWER_SUPPLY_FAILED.touch()


def count_up(file: Path, step: int, name: str = "") -> None:
    unit, script = f"{_COUNTING_UNIT}-{name or file.name}", _HARDWARE / "tools/count-up"
    _run("systemd-run", "--quiet", "--collect", f"--unit={unit}", str(script), str(file), str(step), *name.split())


def _link(name: str, target: Path) -> None:
    link = _ON_PATH / name
    if link.resolve() != target.resolve():
        link.unlink(missing_ok=True)
        link.symlink_to(target)


def _run(*argv: str) -> None:
    subprocess.run(argv, check=True)
