"""Parse the text of `nvidia-smi -q`: complete, with `-d`, or filtered by grep.

A paste often loses its indentation, so a field is known by its label and the last heading above it.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from gpufleet.health.devices import GpuListing
from gpufleet.health.parse import fields, gpu_csv

_GPU = re.compile(r"GPU (\w{4,8}:\w\w:\w\w\.\d)$")
_POWER = {
    "power draw": "power.draw",
    "average power draw": "power.draw",
    "current power limit": "enforced.power.limit",
    "enforced power limit": "enforced.power.limit",
    "default power limit": "power.default_limit",
}
_REASONS = ("HW Slowdown", "HW Thermal Slowdown", "HW Power Brake Slowdown", "SW Thermal Slowdown")
_SLOWDOWNS = {label.lower(): f"clocks_event_reasons.{label.lower().replace(' ', '_')}" for label in _REASONS}
# Labels, and the fields of --query-gpu that they stand for.
_ANYWHERE = {
    "product name": "name",
    "serial number": "serial",
    "persistence mode": "persistence_mode",
    "compute mode": "compute_mode",
    "performance state": "pstate",
    "gpu current temp": "temperature.gpu",
    "gpu recovery action": "gpu_recovery_action",
    "reset required": "reset_status.reset_required",
    "drain and reset recommended": "reset_status.drain_and_reset_recommended",
    "replays since reset": "pcie.replays",
    "replay number rollovers": "pcie.rollovers",
    "sram threshold exceeded": "ecc.errors.uncorrected.aggregate.sram.thresholdexceeded",
    "channel repair pending": "channel_repair_pending",
    "tpc repair pending": "tpc_repair_pending",
    "unrepairable memory": "unrepairable_memory",
    "pending page blacklist": "retired_pages.pending",
    "remapping failure occurred": "remapped_rows.failure",
    "route recovery in progress": "fabric.health.route_recovery_in_progress",
    "route unhealthy": "fabric.health.route_unhealthy",
    "access timeout recovery": "fabric.health.access_timeout_recovery",
    "incorrect configuration": "fabric.health.incorrect_configuration",
}
_UNDER_HEADING = {
    "mig mode": {"current": "mig.mode.current"},
    "ecc mode": {"current": "ecc.mode.current"},
    "pcie generation": {"current": "pcie.link.gen.current", "max": "pcie.link.gen.max"},
    "link width": {"current": "pcie.link.width.current", "max": "pcie.link.width.max"},
    "utilization": {"gpu": "utilization.gpu"},
    "clocks event reasons": _SLOWDOWNS,
    "clocks throttle reasons": _SLOWDOWNS,
    "volatile": {
        "sram uncorrectable": "ecc.errors.uncorrected.volatile.sram",
        "sram uncorrectable parity": "ecc.errors.uncorrected.volatile.sram.parity",
        "sram uncorrectable sec-ded": "ecc.errors.uncorrected.volatile.sram.secded",
        "dram uncorrectable": "ecc.errors.uncorrected.volatile.dram",
    },
    "volatile double bit": {"total": "ecc.errors.uncorrected.volatile.total"},
    "retired pages": {
        "single bit ecc": "retired_pages.sbe.count",
        "double bit ecc": "retired_pages.dbe.count",
        "pending": "retired_pages.pending",
    },
    "remapped rows": {"pending": "remapped_rows.pending"},
    "power readings": _POWER,
    "gpu power readings": _POWER,
    "gpu ceiling power limit": _POWER,
    "fabric": {"state": "fabric.state", "status": "fabric.status"},
    "health": {"summary": "fabric.health.summary", "bandwidth": "fabric.health.bandwidth"},
}
# What must follow, unless the output is cut off.
_MUST_FOLLOW = {"product name": "processes", "volatile": "aggregate", "remapped rows": "remapping failure occurred"}

LABELS = [*_ANYWHERE, *_UNDER_HEADING]


@dataclass
class _Block:
    """The lines about one GPU."""

    record: dict[str, str] = field(default_factory=dict)
    labels: set[str] = field(default_factory=set)
    expected_labels: set[str] = field(default_factory=set)


def parse(text: str) -> GpuListing | None:
    """None if no field is about health, as with `-d CLOCK` or `--unit`."""
    header: dict[str, str] = {}
    blocks = [_Block()]
    heading = ""
    for line in map(str.strip, text.splitlines()):
        words, colon, value = line.partition(":")
        label, value = " ".join(words.lower().split()), value.strip()
        if address := _GPU.match(line):
            blocks.append(_Block({"pci.bus_id": address[1]}))
            heading = ""
            continue
        if not colon:
            heading = _heading(label, heading)
        name = _ANYWHERE.get(label) or _UNDER_HEADING.get(heading, {}).get(label, "")
        if name in blocks[-1].record and "pci.bus_id" not in blocks[-1].record:
            blocks.append(_Block())  # grep has dropped the GPUs' headings
        _note(blocks[-1], label, name, value)
        header.setdefault(label, value)
    return _listing([block for block in blocks if block.record], header)


def _heading(label: str, last: str) -> str:
    """Older GPUs have the same two headings under Volatile and under Aggregate."""
    is_volatile = label in ("single bit", "double bit") and last.startswith("volatile")
    return f"volatile {label}" if is_volatile else label


def _note(block: _Block, label: str, name: str, value: str) -> None:
    block.labels.add(label)
    if label in _MUST_FOLLOW and (name or not value):
        block.expected_labels.add(_MUST_FOLLOW[label])
    if name and value:
        block.record[name] = value
    elif label != "name" and fields.errors([(label, value)]):  # a user chooses a process's name
        block.record[label] = value


def _listing(blocks: list[_Block], header: dict[str, str]) -> GpuListing | None:
    gpus = tuple(gpu_csv.gpu(index, block.record) for index, block in enumerate(blocks))
    if not any(gpu_csv.has_health_field(block.record) or gpu.errors for block, gpu in zip(blocks, gpus)):
        return None
    first, last = blocks[0], blocks[-1]
    ends_early = last.expected_labels - last.labels or (last.labels < first.labels and "processes" not in last.labels)
    attached = max(fields.whole(header.get("attached gpus")) or 0, len(gpus))
    version = header.get("kmd version") or header.get("driver version", "")
    return GpuListing(gpus, attached, version, is_whole=all(gpu.address for gpu in gpus) and not ends_early)
