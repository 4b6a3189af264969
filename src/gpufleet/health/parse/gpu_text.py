"""nvidia-smi's other formats: the default table, --query-gpu as CSV, `nvlink -s`, `-L` and `topo -m`."""

from __future__ import annotations

import csv
import re
from collections.abc import Mapping

from gpufleet.health.devices import Gpu, GpuListing, NvLinks, UnreadableError
from gpufleet.health.parse import fields
from gpufleet.inputs import is_prompt

_TABLE_TITLE = re.compile(r"^\s*\| NVIDIA-SMI \d.*?(?:Driver|KMD) Version: (\S+)", re.M)
_TABLE_GPU = re.compile(
    r"^\s*\| +(?P<index>\d{1,4}) [^|\n]*\| +(?P<bus>\w+:\w\w:\w\w\.\d) [^|\n]*\|(?P<ecc>[^|\n]*)\|\s*"
    r"\| *(?P<fan>\S+) +(?P<temperature>\S+) +\S+ +(?P<power>\S+) */[^|\n]*\|[^|\n]*\| *(?P<utilization>\S+)",
    re.M,
)
_TABLE_END = re.compile(r"\+-{20,}[-+]*\s*(?:\Z|\n(?!\s*\| +\d))")
_CSV_FIELD = re.compile(r"(?:ecc\.errors|remapped_rows|retired_pages|clocks_\w+_reasons|pcie\.link)\.")
_CSV_FLAGS = {
    "remapped_rows.pending": "remapped_row_pending",
    "remapped_rows.failure": "remapped_row_failure",
    "retired_pages.pending": "pending_retirement",
    "ecc.errors.uncorrected.aggregate.sram.thresholdexceeded": "sram_threshold_exceeded",
    "reset_status.reset_required": "reset_required",
}
_SLOWDOWN_BITS = {"hw_slowdown": 0x8, "sw_thermal_slowdown": 0x20, "hw_thermal_slowdown": 0x40}
_SLOWDOWN_BITS |= {"hw_power_brake_slowdown": 0x80}
_HEADING = re.compile(r"^\s*GPU (\d{1,4}): (.*)\(UUID: .*$", re.M)
_LINK = re.compile(r"^\s*Link \d+: (?:([\d.,]+ GB/s)|<?inactive)", re.M | re.I)
_TOPOLOGY_ROW = re.compile(r"^\s*GPU(\d{1,4})((?:[ \t]+(?:X|NV\d{1,4}|SYS|NODE|PHB|PXB|PIX))+)", re.M)


def table(text: str) -> GpuListing | None:
    title = _TABLE_TITLE.search(text)
    if not title:
        return None
    rows = list(_TABLE_GPU.finditer(text))
    if not rows or not _TABLE_END.search(text, rows[-1].end()):
        raise UnreadableError("nvidia-smi's table is cut off")
    gpus = tuple(
        Gpu(
            index=int(row["index"]),
            address=fields.address(row["bus"]),
            utilization=fields.whole(row["utilization"]),
            temperature_c=fields.whole(row["temperature"]),
            power_w=fields.number(row["power"]),
            uncorrectable_errors=fields.whole(row["ecc"]),
            errors=fields.errors(row.groupdict().items()),
        )
        for row in rows
    )
    return GpuListing(gpus, len(gpus), title[1])


def query(text: str) -> GpuListing | None:
    """Needs the header, and at least one field that bears on health."""
    lines = [line for line in text.splitlines() if re.search(r"\w", line) and not (line[0] == "#" or is_prompt(line))]
    start = next((number for number, line in enumerate(lines[:10]) if _is_header(line)), None)
    if start is None:
        return None
    delimiter = max(",;\t|", key=lines[start].count)
    try:
        header, *rows = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    except csv.Error as error:
        raise UnreadableError(f"the CSV is damaged ({error})") from error
    names = list(map(_field_name, header))
    if not rows or any(len(row) != len(names) for row in rows):
        raise UnreadableError(f"the CSV needs rows of {len(names)} fields under its header, and is cut off or damaged")
    records = [dict(zip(names, map(str.strip, row))) for row in rows if row != header]
    # With --loop a GPU has many rows, and the last one counts.
    latest = {_identity(record) or str(number): record for number, record in enumerate(records)}
    gpus = tuple(_queried_gpu(index, record) for index, record in enumerate(latest.values()))
    first = records[0] if records else {}
    return GpuListing(gpus, fields.whole(first.get("count")) or len(gpus), fields.word(first.get("driver_version")))


def _is_header(line: str) -> bool:
    return any(_CSV_FIELD.match(_field_name(name)) for name in re.split(r"[,;\t|]", line))


def _field_name(heading: str) -> str:
    """Without its unit, and in the newer driver's spelling."""
    return heading.partition("[")[0].strip(' "').lower().replace(" ", "_").replace("_throttle_", "_event_")


def _identity(record: Mapping[str, str]) -> str:
    return record.get("index") or record.get("pci.bus_id") or record.get("uuid", "")


def _queried_gpu(position: int, record: Mapping[str, str]) -> Gpu:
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
        temperature_c=fields.whole(record.get("temperature.gpu")),
        power_w=fields.number(record.get("power.draw")),
        pcie_width=fields.whole(record.get("pcie.link.width.current")),
        pcie_max_width=fields.whole(record.get("pcie.link.width.max")),
        uncorrectable_errors=max((count for count in volatile if count is not None), default=None),
        retired_pages=fields.total(text for name, text in record.items() if re.match(r"retired_pages.*count", name)),
        flags=frozenset(flag for name, flag in _CSV_FLAGS.items() if record.get(name, "").lower() in ("yes", "1")),
        slowdowns=frozenset(
            name
            for name, bit in _SLOWDOWN_BITS.items()
            if bits & bit or record.get(f"clocks_event_reasons.{name}", "").lower() == "active"
        ),
        recovery_action=fields.word(record.get("gpu_recovery_action")),
        fabric_state=fields.word(record.get("fabric.state")),
        fabric_status=fields.word(record.get("fabric.status")),
        errors=fields.errors(record.items()),
    )


def nvlinks(text: str) -> list[NvLinks]:
    """One entry for each GPU's heading, which is all that `nvidia-smi -L` prints."""
    _, *parts = _HEADING.split(text)
    found = {}
    for index, model, block in zip(map(int, parts[::3]), parts[1::3], parts[2::3]):
        speeds = _LINK.findall(block)
        inactive = speeds.count("")
        says_all_inactive = "all links are inactive" in block.lower()
        found[index] = NvLinks(index, len(speeds) - inactive, inactive, says_all_inactive, model.strip())
    return list(found.values())


def topology(text: str) -> list[NvLinks]:
    """A GPU's links are those of its best connection, which behind an NVSwitch is all of them."""
    rows = [(int(index), cells.split()) for index, cells in _TOPOLOGY_ROW.findall(text)]
    if rows and len(set(re.findall(r"\bGPU\d+\b", text))) > len(rows):
        raise UnreadableError("the topology matrix is cut off")
    return [
        NvLinks(index, max((int(cell[2:]) for cell in cells if cell.startswith("NV")), default=0), inactive=0)
        for index, cells in rows
    ]
