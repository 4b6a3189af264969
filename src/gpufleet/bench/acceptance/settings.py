"""Define the acceptance test's settings, and write them on the controller."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpufleet.bench.campaign.settings import BenchmarkSettings
from gpufleet.common import convert
from gpufleet.common.changes import Changes
from gpufleet.common.stored import Format
from gpufleet.errors import UserError

SETTINGS_FILE = Path("/etc/gpufleet/benchmark/acceptance.json")
SUITE = "accept"  # of benchmark/suites.yml

PYTORCH, GPU_BURN, DCGM = "pytorch", "gpu-burn", "dcgm"
PYTHON = "python"  # the test for CPUs, which needs only the node's own Python
NCCL_TESTS = "nccl-tests"

_FORMAT = Format("gpufleet-acceptance-settings", 1)


@dataclass(frozen=True)
class LoadTools:
    names: tuple[str, ...] = (PYTORCH, GPU_BURN, DCGM)  # each runs if the node has it
    python: str = "python3"
    modules: tuple[str, ...] = ()


@dataclass(frozen=True)
class AcceptanceSettings:
    benchmark: BenchmarkSettings
    tools: dict[str, LoadTools] = field(default_factory=dict)  # by node
    load_s: int = 300
    burn_in_s: int = 3600
    require_partner: bool = False

    def __post_init__(self) -> None:
        for name in ("load_s", "burn_in_s"):
            if getattr(self, name) < 1:
                raise UserError(f"benchmark_accept_{name} is {getattr(self, name)}. Make it 1 or more.")

    @classmethod
    def load(cls) -> AcceptanceSettings:
        if not SETTINGS_FILE.exists():
            raise UserError(f"{SETTINGS_FILE} is missing. Run this on the controller, after health-service.yml.")
        return _FORMAT.load(SETTINGS_FILE, lambda document: convert.from_json(cls, document))


def install(request: Mapping[str, Any]) -> dict[str, Any]:
    changes = Changes(request)
    changes.missing_folder(SETTINGS_FILE.parent, 0o700)  # benchmark_env may hold a secret
    changes.write(SETTINGS_FILE, _FORMAT.as_text(request["settings"]), secret=True)
    return changes.result()
