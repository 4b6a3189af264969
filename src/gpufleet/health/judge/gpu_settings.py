"""Warn of GPU settings that slow jobs or hide faults. They never fail, because a site may have chosen them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from gpufleet.findings import Action, Finding, warn
from gpufleet.hardware import Hardware
from gpufleet.health.devices import Gpu, typical

_ECC_IS_OPTIONAL = re.compile(r"GeForce|RTX|Quadro|TITAN")  # on these, ECC is off by default
_LOW_SHARE_OF_DEFAULT = 0.6  # sites that save energy stay above this


def modes(gpus: Sequence[Gpu]) -> Iterator[Finding]:
    """Without persistence mode the driver releases a GPU after each job, which resets its volatile ECC counts."""
    if found := [gpu for gpu in gpus if gpu.persistence_mode == "Disabled" and gpu.ecc_mode == "Enabled"]:
        summary = f"Persistence mode is off on {_named(found)}, so ECC errors are forgotten when a job ends"
        change = "change: nvidia-smi -pm 1. To keep it, enable nvidia-persistenced, without --no-persistence-mode"
        yield warn("persistence", summary, Action.FIX_CONFIG, change)
    if found := [gpu for gpu in gpus if gpu.ecc_mode == "Disabled" and not _ECC_IS_OPTIONAL.search(gpu.name)]:
        summary = f"ECC is off on {_named(found)}, so memory errors are not detected"
        yield warn("ecc-mode", summary, Action.FIX_CONFIG, "change: nvidia-smi -e 1, and then reboot")
    if found := [gpu for gpu in gpus if gpu.compute_mode == "Prohibited"]:
        summary = f"The compute mode is Prohibited on {_named(found)}, so no job can start there"
        yield warn("compute-mode", summary, Action.FIX_CONFIG, "change: nvidia-smi -c DEFAULT")


def power_limit(gpu: Gpu, peers: Sequence[Gpu], expected: Hardware) -> Iterator[Finding]:
    """A job runs at the speed of its slowest GPU."""
    if not gpu.power_limit_w:
        return
    usual_w = expected.gpu_power_limit_w or typical(peer.power_limit_w or 0 for peer in peers)
    default_w = 0 if expected.gpu_power_limit_w else gpu.default_power_limit_w or 0
    if gpu.power_limit_w < max(usual_w, default_w * _LOW_SHARE_OF_DEFAULT):
        wanted_w = usual_w if gpu.power_limit_w < usual_w else default_w
        summary = f"{gpu} has a power limit of {gpu.power_limit_w:g} W, expected {wanted_w:g} W"
        change = (
            f"change: nvidia-smi -i {gpu.index} -pl {wanted_w:g}, or put your limit in the profile's gpu_power_limit_w"
        )
        yield warn("power-limit", summary, Action.FIX_CONFIG, change)


def _named(gpus: Sequence[Gpu]) -> str:
    return f"GPU{'s' * (len(gpus) > 1)} {', '.join(str(gpu.index) for gpu in gpus)}"
