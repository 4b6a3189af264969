"""Reset all GPUs of this node, and put back what had to be stopped for that.

All are reset in one command, with Fabric Manager stopped. NVIDIA allows that on every kind of host, and only then
may Fabric Manager of a host with NVSwitches start a second time.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gpufleet.agent import gpu_users
from gpufleet.common.convert import from_json, to_json
from gpufleet.common.files import explained
from gpufleet.common.tools import output_of, run_tool
from gpufleet.common.words import counted
from gpufleet.errors import UserError
from gpufleet.findings import Action, Status
from gpufleet.health import boot_state
from gpufleet.health.collect import fabric_manager
from gpufleet.health.devices import Gpu, UnreadableError
from gpufleet.health.judge import nvswitch
from gpufleet.health.kernel.live import KernelLog
from gpufleet.health.parse import gpu_xml

_MONITORS = ("*dcgm*.service", "nvidia*exporter*.service", "nvsm*.service")
_DAEMONS = ("nvidia-persistenced.service", f"{nvswitch.SERVICE}.service")  # in the order in which they start
_IN_USE = "In use by another client"
_TRIES = 3
_PAUSE_S = 2.0

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _GpuSetting:
    """For `nvidia-smi -i INDEX OPTION VALUE`."""

    index: int
    option: str
    value: str


@dataclass(frozen=True)
class _Setup:
    """How the node was before the reset. It is on disk meanwhile, for an agent that is killed."""

    daemons: tuple[str, ...]
    monitors: tuple[str, ...]
    settings: tuple[_GpuSetting, ...]


class GpuReset:
    def __init__(self, state_dir: Path, log: KernelLog) -> None:
        self._state_dir, self._log = state_dir, log
        self._setup_file = state_dir / "gpu-reset.json"

    def run(self, deadline: float) -> str:
        """Says what was done, or raises UserError. No reset begins after the `deadline`, in time.monotonic()."""
        self.restore()
        gpu_users.require_no_job()
        gpus = _list_gpus()
        if with_mig := [gpu for gpu in gpus if gpu.uses_mig]:
            raise UserError(f"{with_mig[0]} uses MIG, and a reset would remove its instances")
        setup = _Setup(_active(_DAEMONS), _active(_MONITORS), tuple(_settings_of(gpus)))
        gpu_users.require_unused(gpus, (*setup.daemons, *setup.monitors))
        with explained(f"{self._setup_file}: cannot be written", "Check its disk."):
            boot_state.save(self._setup_file, self._log.boot_id, to_json(setup))
        try:
            _release_gpus(setup)
            _reset(deadline)
            self._forget_cured_faults()
        finally:
            self.restore()
        return f"reset {counted(len(gpus), 'GPU')}"

    def restore(self) -> None:
        """Each step is tried, even if one fails. A reboot does all of this itself, so an older file does not count."""
        setup = boot_state.load_cache(self._setup_file, self._log.boot_id, partial(from_json, _Setup))
        if not setup:
            return
        problems = []
        for argv in (
            *(("systemctl", "start", daemon) for daemon in setup.daemons),
            *(("nvidia-smi", "-i", str(each.index), each.option, each.value) for each in setup.settings),
            *(("systemctl", "start", monitor) for monitor in setup.monitors),
        ):
            try:
                output_of(*argv)
            except UserError as error:
                _log.error("after the GPU reset: %s", error)
                problems.append(error)
        if problems:
            raise UserError(f"not everything is restored: {problems[0]}")
        self._setup_file.unlink()

    def _forget_cured_faults(self) -> None:
        """The kernel log keeps a fault until a reboot. If it has one that no reset cures, all of them stay."""
        (self._state_dir / fabric_manager.FILE_NAME).unlink(missing_ok=True)  # its next start is a first one again
        self._log.findings()  # reads the lines that were logged before and during the reset
        position = self._log.position()  # before the next read, so that it covers no fault that was not looked at
        if all(found.action is Action.RESET_GPU for found in self._log.findings() if found.status is Status.FAIL):
            self._log.clear(position)


def _list_gpus() -> Sequence[Gpu]:
    """The exit code does not matter, because a GPU that needs a reset may spoil it."""
    output = run_tool("nvidia-smi", "-q", "-x")
    xml, rest = gpu_xml.split(output.stdout)
    try:
        gpus = gpu_xml.parse(xml).gpus if xml else ()
    except UnreadableError as error:
        raise UserError(f"nvidia-smi: {error}") from error
    if not gpus:
        raise UserError(f"nvidia-smi lists no GPU: {rest.strip() or output.stderr.strip()}")
    return gpus


def _active(patterns: Sequence[str]) -> tuple[str, ...]:
    """In the order of the patterns, if those are plain names."""
    listing = output_of(
        "systemctl", "list-units", "--state=active", "--full", "--plain", "--no-legend", "--", *patterns
    )
    units = [line.split()[0] for line in listing.splitlines() if line.strip()]
    return tuple(dict.fromkeys([*(name for name in patterns if name in units), *units]))


def _settings_of(gpus: Sequence[Gpu]) -> Iterator[_GpuSetting]:
    """What a reset puts back to its default. A site may need its power limit to protect its power supply."""
    for gpu in gpus:
        if gpu.persistence_mode == "Enabled":
            yield _GpuSetting(gpu.index, "-pm", "1")
        if gpu.power_limit_w and gpu.default_power_limit_w not in (None, gpu.power_limit_w):
            yield _GpuSetting(gpu.index, "-pl", f"{gpu.power_limit_w:g}")
        if gpu.compute_mode in ("Exclusive_Process", "Prohibited"):
            yield _GpuSetting(gpu.index, "-c", gpu.compute_mode.upper())


def _release_gpus(setup: _Setup) -> None:
    """nvidia-persistenced still runs when persistence mode is turned off, because nvidia-smi asks it to do that."""
    if setup.monitors:
        output_of("systemctl", "stop", *setup.monitors)
    run_tool("nvidia-smi", "-pm", "0")  # a broken GPU may refuse. The reset then says whether that matters
    if setup.daemons:
        output_of("systemctl", "stop", *setup.daemons)


def _reset(deadline: float) -> None:
    for _ in range(_TRIES):
        if time.monotonic() > deadline:
            raise UserError("the services took too long to stop")
        gpu_users.require_no_job()
        output = run_tool("nvidia-smi", "--gpu-reset")
        if not output.exit_code:
            return
        answer = " ".join(f"{output.stdout} {output.stderr}".split())
        if _IN_USE not in answer:
            break
        time.sleep(_PAUSE_S)
    raise UserError(f"nvidia-smi --gpu-reset failed: {answer}")
