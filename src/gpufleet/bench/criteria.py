"""Define what a figure is compared with, besides its peers: tolerance, floors, baseline and the links' rates."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from gpufleet.bench.runs import ToolRun
from gpufleet.bench.tuning import value_of
from gpufleet.common.words import counted
from gpufleet.errors import UserError
from gpufleet.hardware import Hardware

DEFAULT_TOLERANCE = 0.12
ANY_HARDWARE = ""

_NVLINK_BYTES_S = 25e9  # each way, from V100 to H200; later links are faster
# Healthy hardware reaches 70 to 95%. The limit for NVLink is lower, because a few GPUs do not fill it.
_LEAST_SHARE_OF_PORTS = 0.5
_LEAST_SHARE_OF_NVLINKS = 0.4
# Below these sizes, latency limits the result, not bandwidth.
_LEAST_BYTES = 128 * 2**20
_LEAST_BYTES_A_RANK = 16 * 2**20
_RING_COLLECTIVES = ("all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce")
_LIST_OF_NICS = re.compile(r"=?\w+_\d+(?::\d)?(?:,\w+_\d+(?::\d)?)*")


class Capacity(NamedTuple):
    """The bus bandwidth that the links of a hardware profile allow for a collective."""

    bytes_s: float
    least_bytes_s: float
    links: str  # like "8 ports of 400 Gb/s"


@dataclass(frozen=True)
class Wiring:
    """The part of a hardware profile that limits a collective."""

    gpus: int = 0
    nvlinks: int = 0
    nvswitch: bool = False
    ports: int = 0
    port_rate_gbps: int = 0

    @classmethod
    def of(cls, profile: Hardware) -> Wiring:
        return cls(profile.gpus, profile.nvlinks, profile.fabric_manager, profile.ports, profile.port_rate_gbps)

    def capacity(self, run: ToolRun) -> Capacity | None:
        """Return None if a healthy node may stay far below the links' rate, or if the profile has too little data."""
        if not run.hosts or run.is_split or run.size < max(_LEAST_BYTES, _LEAST_BYTES_A_RANK * run.ranks) * 0.99:
            return None  # some collectives round the size down
        gpus, uneven = divmod(run.ranks, len(run.hosts))
        if uneven or not 0 < gpus <= self.gpus:
            return None
        if gpus > 1 and not (self.nvlinks and (self.nvswitch or self.gpus == 2)):
            return None  # some of its GPUs may be joined by PCIe alone
        tests = [run.test] if run.test else run.could_be
        if len(run.hosts) == 1:
            return None if run.test == "hypercube" else self._inside()
        if tests and set(tests) <= {*_RING_COLLECTIVES, "alltoall"}:
            return self._between(run, gpus)
        return None

    def _inside(self) -> Capacity:
        bytes_s = self.nvlinks * _NVLINK_BYTES_S
        return Capacity(bytes_s, bytes_s * _LEAST_SHARE_OF_NVLINKS, counted(self.nvlinks, "NVLink"))

    def _between(self, run: ToolRun, gpus: int) -> Capacity | None:
        if not (self.ports and self.port_rate_gbps):
            return None
        ports = min(max(1, self.ports * gpus // self.gpus), gpus)  # a GPU uses the NIC beside it, and fills only one
        if run.rail:
            ports = 1
        elif _LIST_OF_NICS.fullmatch(chosen := value_of("NCCL_IB_HCA", run.settings)):
            ports = min(ports, len(chosen.split(",")))
        bytes_s = ports * self.port_rate_gbps * 1e9 / 8
        if run.test == "alltoall":  # each GPU sends by itself, and only what is for other nodes leaves the node
            bytes_s *= (run.ranks - 1) / (run.ranks - gpus) / gpus
        if gpus > 1 and self._inside().bytes_s < bytes_s:
            return self._inside()
        links = f"{counted(ports, 'port')} of {self.port_rate_gbps} Gb/s"
        return Capacity(bytes_s, bytes_s * _LEAST_SHARE_OF_PORTS, links)


@dataclass(frozen=True)
class Floor:
    """The least that a test must reach. A field that is left empty matches every run."""

    test: str
    bytes_s: float
    hardware: str = ""
    nodes: int = 0
    ranks: int = 0
    filesystem: str = ""

    def __post_init__(self) -> None:
        if not 0 < self.bytes_s < math.inf:
            raise UserError(f"The floor for {self.test} is {self.bytes_s!r}. Make it a number above 0.")


@dataclass(frozen=True)
class Criteria:
    tolerance: float = DEFAULT_TOLERANCE  # a figure is slow when it is more than this share below what is expected
    floors: tuple[Floor, ...] = ()
    baseline: Mapping[str, float] = field(default_factory=dict)  # bytes a second, by the name of the comparison
    wiring: Mapping[str, Wiring] = field(default_factory=dict)  # by the name of the profile, or for ANY_HARDWARE

    def __post_init__(self) -> None:
        for name, figure in self.baseline.items():
            if not 0 < figure < math.inf:
                raise ValueError(f"{name} is {figure}")
        if not 0 < self.tolerance < 1:
            raise UserError(f"The tolerance is {self.tolerance!r}. Make it a share between 0 and 1, like 0.12.")

    def wiring_of(self, hardware: str) -> Wiring | None:
        return self.wiring.get(ANY_HARDWARE) or self.wiring.get(hardware.partition("/")[0])
