"""Parse the CSV of `nvidia-smi --query-gpu` and `--query-remapped-rows`."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Mapping

from gpufleet.health.devices import Gpu, GpuListing, UnreadableError
from gpufleet.health.parse import fields

HEALTH_FIELD = (
    r"(?:ecc\.errors|remapped[_ ]rows|clocks[_ ]\w+[_ ]reasons|pcie\.link|reset[_ ]status)\.[a-z]"
    r"|fabric\.(?:stat|health)|retired[_ ]pages\.[psd]|gpu[_ ]recovery[_ ]action"
)
HEADLESS_QUERY = re.compile(r"--query-[\w-]+[= ]['\"]?([\w.,]+).*noheader")

_FLAGS = {
    "remapped_rows.pending": "remapped_row_pending",
    "remapped_rows.failure": "remapped_row_failure",
    "retired_pages.pending": "pending_retirement",
    "ecc.errors.uncorrected.aggregate.sram.thresholdexceeded": "sram_threshold_exceeded",
    "reset_status.reset_required": "reset_required",
    "reset_status.drain_and_reset_recommended": "drain_and_reset_recommended",
    "channel_repair_pending": "channel_repair_pending",
    "tpc_repair_pending": "tpc_repair_pending",
    "unrepairable_memory": "unrepairable_memory",
}
_SLOWDOWN_BITS = {"hw_slowdown": 0x8, "sw_thermal_slowdown": 0x20, "hw_thermal_slowdown": 0x40}
_SLOWDOWN_BITS |= {"hw_power_brake_slowdown": 0x80}
_SYNONYMS = {
    "gpu_bus_id": "pci.bus_id",
    "gpu_name": "name",
    "gpu_serial": "serial",
    "gpu_uuid": "uuid",
    "pcie.link.gen.gpucurrent": "pcie.link.gen.current",
}
_POINTER = re.compile(r" <[-=].*")  # an arrow that a person has added to a row
_FABRIC_HEALTH = "fabric.health."


def parse(text: str) -> GpuListing | None:
    """The first line is the header, or a command with noheader. None if no field is about health."""
    header, *lines = text.splitlines()
    if command := HEADLESS_QUERY.search(header):
        header = command[1]
    lines = [_POINTER.sub("", line) for line in lines if re.search(r"\w", line)]
    delimiter = max(",;\t|", key=header.count)
    try:
        headings, *rows = csv.reader([header, *lines], delimiter=delimiter, skipinitialspace=True)
    except csv.Error as error:
        raise UnreadableError(f"the CSV is damaged ({error})") from error
    names = list(map(_field_name, headings))
    if not has_health_field(names) or (command and not rows):
        return None
    records = [dict(zip(names, map(str.strip, row))) for row in rows if len(row) == len(names)]
    if not records:
        raise UnreadableError(f"the CSV needs rows of {len(names)} fields under its header, and is cut off or damaged")
    if not has_health_field(name for record in records for name, value in record.items() if value):
        raise UnreadableError("the CSV's columns about health are empty")
    # With --loop a GPU has many rows, and the last one counts.
    latest = {_identity(record) or str(number): record for number, record in enumerate(records)}
    gpus = tuple(gpu(index, record) for index, record in enumerate(latest.values()))
    attached, version = fields.whole(records[0].get("count")), fields.word(records[0].get("driver_version"))
    return GpuListing(gpus, attached or len(gpus), version, is_whole=len(records) == len(rows))


def has_health_field(names: Iterable[str]) -> bool:
    return any(re.match(HEALTH_FIELD, name) for name in names)


def gpu(position: int, record: Mapping[str, str]) -> Gpu:
    """Build a GPU from fields that are named as in --query-gpu."""
    mask = record.get("clocks_event_reasons.active", "")
    bits = int(mask, 16) if re.fullmatch(r"0x[0-9a-fA-F]+", mask) else 0
    volatile = [fields.whole(text) for name, text in record.items() if ".uncorrected.volatile." in name]
    index = fields.whole(record.get("index"))
    return Gpu(
        index=position if index is None else index,
        address=fields.address(record.get("pci.bus_id", "")),
        name=fields.word(record.get("name")),
        serial=fields.word(record.get("serial")),
        utilization=fields.whole(record.get("utilization.gpu")),
        uses_mig=record.get("mig.mode.current") == "Enabled",
        temperature_c=fields.whole(record.get("temperature.gpu")),
        power_w=fields.number(record.get("power.draw")),
        power_limit_w=fields.number(record.get("enforced.power.limit") or record.get("power.limit")),
        default_power_limit_w=fields.number(record.get("power.default_limit")),
        performance_state=fields.performance_state(record.get("pstate")),
        persistence_mode=fields.word(record.get("persistence_mode")),
        ecc_mode=fields.word(record.get("ecc.mode.current")),
        compute_mode=fields.word(record.get("compute_mode")),
        pcie_width=fields.whole(record.get("pcie.link.width.current")),
        pcie_max_width=fields.whole(record.get("pcie.link.width.max")),
        pcie_generation=fields.whole(record.get("pcie.link.gen.current")),
        pcie_max_generation=fields.whole(record.get("pcie.link.gen.max")),
        pcie_replays=fields.whole(record.get("pcie.replays")),
        pcie_rollovers=fields.whole(record.get("pcie.rollovers")),
        uncorrectable_errors=max((count for count in volatile if count is not None), default=None),
        retired_pages=fields.total(text for name, text in record.items() if re.match(r"retired_pages.*count", name)),
        flags=frozenset(flag for name, flag in _FLAGS.items() if record.get(name, "").lower() in ("yes", "1", "true")),
        slowdowns=frozenset(
            name
            for name, bit in _SLOWDOWN_BITS.items()
            if bits & bit or record.get(f"clocks_event_reasons.{name}", "").lower() == "active"
        ),
        recovery_action=fields.word(record.get("gpu_recovery_action")),
        fabric_state=fields.word(record.get("fabric.state")),
        fabric_status=fields.word(record.get("fabric.status")),
        fabric_health={
            name.removeprefix(_FABRIC_HEALTH): fields.word(text)
            for name, text in record.items()
            if name.startswith(_FABRIC_HEALTH)
        },
        errors=fields.errors(record.items()),
    )


def _field_name(heading: str) -> str:
    """Without its unit, and in one spelling."""
    name = heading.partition("[")[0].strip(' "').lower().replace(" ", "_").replace("_throttle_", "_event_")
    return _SYNONYMS.get(name, name)


def _identity(record: Mapping[str, str]) -> str:
    return record.get("index") or record.get("pci.bus_id") or record.get("uuid", "")
