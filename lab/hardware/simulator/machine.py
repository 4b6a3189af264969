"""What a simulated node consists of. The defaults are a healthy node of the lab-gpu profile."""

from __future__ import annotations

import json
import os
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path

ROOT = Path(os.environ.get("SIMULATED_ROOT", "/run/simulated"))

_STATE = ROOT / "machine.json"
_GPU_BUSES = ("19", "3b", "5d", "9b")


@dataclass
class Gpu:
    bus: str
    lost: bool = False
    utilization: int = 0
    temperature_c: int = 31
    pcie_width: int = 16
    active_nvlinks: int = 18
    volatile_uncorrectable: int = 0
    aggregate_uncorrectable: int = 0
    remap_pending: bool = False
    remap_failed: bool = False
    retirement_pending: bool = False
    slowdown: str = ""
    fabric_state: str = "Completed"
    fabric_health: str = "Healthy"
    persistence_mode: str = "Enabled"
    ecc_mode: str = "Enabled"
    recovery_action: str = "None"
    passes_diagnostic: bool = True
    miscalculates: bool = False  # only a load test can see it


@dataclass
class Port:
    state: str = "4: ACTIVE"
    rate_gbps: int = 400
    link_layer: str = "Ethernet"
    has_address: bool = True
    has_pfc: bool = True
    mtu: int = 9000
    integrity_errors: int = 0


@dataclass
class Machine:
    gpus: list[Gpu] = field(default_factory=lambda: [Gpu(bus) for bus in _GPU_BUSES])
    ports: list[Port] = field(default_factory=lambda: [Port(), Port()])
    driver_version: str = "570.133.20"
    library_matches_driver: bool = True
    has_open_driver: bool = True
    has_peermem: bool = True
    acs_control: int = 0
    iommu_domain: str = "identity"
    cpus: int = 16
    memory_mb: int = 4096
    clock_offset_s: float = 0.000012

    def save(self) -> None:
        write(_STATE, json.dumps(asdict(self)))

    @classmethod
    def load(cls) -> Machine:
        state = json.loads(_STATE.read_text())
        parts = {"gpus": [Gpu(**gpu) for gpu in state["gpus"]], "ports": [Port(**port) for port in state["ports"]]}
        return cls(**state | parts)


def write(path: Path, content: str | bytes) -> None:
    """In one step, because the health service may be reading."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=ROOT, delete=False) as file:
        file.write(content.encode() if isinstance(content, str) else content)
        os.fchmod(file.fileno(), 0o644)
    Path(file.name).replace(path)
