"""The settings that the role health_service writes for gpufleet-agent, gpufleet-controller and their clients."""

from __future__ import annotations

import re
from dataclasses import dataclass, fields
from pathlib import Path

from gpufleet.common.structured import read_json
from gpufleet.errors import UserError

SETTINGS_FILE = Path("/etc/gpufleet/service.json")

_CHECKS_TAKE_S = 30


@dataclass(frozen=True)
class ServiceSettings:
    """The role's variable health_service_NAME sets NAME, and its argument_specs.yml describes each."""

    controller: str = "localhost"
    standby: str = ""
    is_standby: bool = False  # this host is
    port: int = 6750  # not one of Slurm's 6817-6820, nor in the ranges around them that sites give slurmctld
    node_name: str = ""
    interval_s: int = 60
    stale_after_s: int = 300
    drain: bool = False
    cap: str = "10%"
    soft_repeats: int = 3
    passes_to_resume: int = 3
    hold_after_drains: int = 3
    hold_window_days: int = 30
    restart_jobs: bool = False
    restarts_per_job: int = 5
    restarts_per_hour: int = 20
    restart_keep_nodes_s: int = 120
    restart_keep_place_s: int = 1800
    state_dir: str = "/var/lib/gpufleet/controller"
    metrics_dir: str = "/var/lib/gpufleet/metrics"
    repair: bool = False
    repair_attempts: int = 5
    repairs_at_once: int = 4
    repair_deadline_s: int = 1200
    accept_new_nodes: bool = False

    def __post_init__(self) -> None:
        for field in fields(self):
            value, kind = getattr(self, field.name), type(getattr(ServiceSettings, field.name))
            if type(value) is not kind or (kind is int and value < 1):
                wanted = {int: "a whole number, 1 or more", bool: "true or false", str: "text"}[kind]
                raise _bad_setting(field.name, value, wanted)
        if not re.fullmatch(r"(100|[1-9][0-9]?)%|[1-9][0-9]{0,5}", self.cap):
            raise _bad_setting("cap", self.cap, "a share of a partition, like 10%, or a number of nodes, like 4")
        if self.port > 65535:
            raise _bad_setting("port", self.port, "65535 or less")
        if self.standby == self.controller:
            raise _bad_setting("standby", self.standby, "the name or address of the second host of slurm_controller")
        if self.repair and not self.drain:
            raise UserError(
                "health_service_repair is true, but health_service_drain is not. gpufleet repairs only the nodes "
                "that it has drained. Set both, or neither."
            )
        if self.stale_after_s < 2 * self.interval_s:
            raise _bad_setting("stale_after_s", self.stale_after_s, f"at least two intervals ({2 * self.interval_s})")

    @property
    def longest_pause_s(self) -> float:
        """The longest normal time between two reports of a node."""
        return 1.5 * self.interval_s + _CHECKS_TAKE_S

    def cap_for(self, partition_size: int) -> int:
        if self.cap.endswith("%"):
            return max(1, partition_size * int(self.cap[:-1]) // 100)
        return int(self.cap)

    @classmethod
    def of_this_host(cls) -> ServiceSettings:
        return cls.load(SETTINGS_FILE) if SETTINGS_FILE.exists() else cls()

    @classmethod
    def load(cls, path: Path) -> ServiceSettings:
        try:
            return cls(**read_json(path))
        except (TypeError, ValueError) as error:
            raise UserError(f"{path}: damaged ({error}). Run playbooks/health-service.yml to rewrite it.") from error


def _bad_setting(name: str, value: object, wanted: str) -> UserError:
    return UserError(f"health_service_{name} is {value!r}. Make it {wanted}.")
