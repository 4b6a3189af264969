"""The role slurm writes these settings for the suspend and resume programs. Only SlurmUser can read the passwords."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from gpufleet.common.grouping import grouped
from gpufleet.common.stored import Format
from gpufleet.errors import UserError
from gpufleet.power.bmc import Bmc
from gpufleet.slurm.setup.summary import folded

SETTINGS_FILE = Path("/etc/gpufleet/power.json")

_FORMAT = Format("gpufleet power settings", 2)  # 1 had no check_uuid, which is then true
_SHARED = "slurm_power_bmc is the same as another node's, so a busy node could be switched off. Give each its own."


@dataclass(frozen=True)
class PowerSettings:
    bmcs: Mapping[str, Bmc]  # by node
    suspend_seconds: float
    resume_seconds: float

    @classmethod
    def from_variables(
        cls,
        nodes: Mapping[str, Mapping[str, Any]],
        suspend_s: float,
        resume_s: float,
        always_on: Mapping[str, str] | None = None,
    ) -> PowerSettings:
        """`always_on` has the addresses of the nodes that are never switched, which no other node may use."""
        return cls(_checked_bmcs(nodes, always_on or {}), suspend_s, resume_s)

    def to_json(self) -> dict[str, Any]:
        return {"format": _FORMAT.name, "version": _FORMAT.version, **asdict(self)}

    @classmethod
    def load(cls, path: Path) -> PowerSettings:
        if not path.exists():
            raise UserError(f"{path} does not exist. Run this on the controller, with slurm_power_saving turned on.")
        return _FORMAT.load(path, cls.from_json)

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> PowerSettings:
        bmcs = {node: Bmc(**entry) for node, entry in document["bmcs"].items()}
        return cls(bmcs, float(document["suspend_seconds"]), float(document["resume_seconds"]))


def bmcs_for_repair(nodes: Mapping[str, Mapping[str, Any]]) -> dict[str, Bmc]:
    """From each node's slurm_power variables. Unlike power saving, a repair does without a node's BMC."""
    switched, always_on = {}, {}
    for name, variables in nodes.items():
        given = dict(variables)
        if given.pop("slurm_power_always_on", False):
            always_on[name] = str(given.get("slurm_power_bmc", ""))
        elif given.get("slurm_power_bmc") or given.get("slurm_power_method") == "command":
            switched[name] = given
    return _checked_bmcs(switched, always_on)


def _checked_bmcs(nodes: Mapping[str, Mapping[str, Any]], always_on: Mapping[str, str]) -> dict[str, Bmc]:
    bmcs, problems = {}, {}
    for name, variables in nodes.items():
        try:
            bmcs[name] = Bmc.from_variables(variables)
        except UserError as error:
            problems[name] = str(error)
    others = {}
    for name, address in always_on.items():
        with suppress(UserError):
            others[name] = Bmc("redfish", address, user="unused", password="unused")
    sharing = _sharing_a_bmc({**others, **bmcs})
    problems.update(dict.fromkeys(sharing if bmcs.keys() & sharing else (), _SHARED))
    if problems:
        raise UserError("\n".join(folded(problems.items())))
    return bmcs


def _sharing_a_bmc(bmcs: Mapping[str, Bmc]) -> list[str]:
    """A site's command gets the node's name, so its nodes may share an address, such as a PDU's."""
    nodes_by_bmc = grouped((bmc.endpoint, name) for name, bmc in bmcs.items() if bmc.method != "command")
    sharing = []
    for names in nodes_by_bmc.values():
        paths = [bmcs[name].address[2].lower().rstrip("/") for name in names]
        if len(names) > 1:  # an address without a path could mean any of the BMC's nodes
            sharing += [name for name, path in zip(names, paths) if "" in paths or paths.count(path) > 1]
    return sharing
