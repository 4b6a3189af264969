"""Parse nvidia-smi's other formats: the default table, `nvlink -s` and `-e`, `-L` and `topo -m`."""

from __future__ import annotations

import re

from gpufleet.common.patterns import on_first_use
from gpufleet.health.devices import Gpu, GpuListing, NvLinks, UnreadableError
from gpufleet.health.parse import fields

_TABLE_TITLE = on_first_use(r"^\| NVIDIA-SMI \d.*?(?:Driver|KMD) Version: (\S+)", re.M)
_TABLE_GPU = on_first_use(
    r"^\| +(?P<index>\d{1,4}) (?P<name>[^|\n]*)\| +(?P<bus>\w+:\w\w:\w\w\.\d) [^|\n]*\|(?P<ecc>[^|\n]*)\|\s*"
    r"\| *(?P<fan>\S+) +(?P<temperature>\S+) +(?P<state>\S+) +(?P<power>[^\s/]+|N/A) */(?P<cap>[^|\n]*)"
    r"\|(?P<memory>[^|\n]*)\| *(?P<utilization>\S+)",
    re.M,
)
_TABLE_ADDRESS = on_first_use(r"\| +\w+:\w\w:\w\w\.\d ")
_TABLE_END = on_first_use(r"\+-{20,}[-+]*\s*(?:\Z|\n(?!\s*\| +\d))")
_LINK_ERRORS = on_first_use(
    r"^Link \d+: (?:(?:Replay|Recovery|CRC|Symbol) Errors|Link recovery failed events): [1-9]\d*", re.M | re.I
)
_HEADING = on_first_use(r"^\s*GPU (\d{1,4}): (.*)\(UUID: .*$", re.M)
_LINK = on_first_use(r"^\s*Link \d+: (?:([\d.,]+ GB/s)|<?inactive)", re.M | re.I)
_TOPOLOGY_ROW = on_first_use(r"^\s*GPU(\d{1,4})((?:[ \t]+(?:X|NV\d{1,4}|SYS|NODE|PHB|PXB|PIX))+)", re.M)


def table(text: str) -> GpuListing | None:
    title, rows = _TABLE_TITLE.search(text), list(_TABLE_GPU.finditer(text))
    if not title and not rows:
        return None
    if not rows:
        raise UnreadableError("nvidia-smi's table is cut off")
    has_every_row = len(rows) == len(_TABLE_ADDRESS.findall(text)) and _TABLE_END.search(text, rows[-1].end())
    gpus = tuple(map(_table_gpu, rows))
    return GpuListing(gpus, len(gpus), title[1] if title else "", is_whole=bool(title and has_every_row))


def _table_gpu(row: re.Match[str]) -> Gpu:
    return Gpu(
        index=int(row["index"]),
        address=fields.address(row["bus"]),
        name=fields.word(row["name"].strip().rpartition(" ")[0]),
        utilization=fields.whole(row["utilization"]),
        memory_used_mib=fields.whole(row["memory"].partition("MiB")[0]),
        temperature_c=fields.whole(row["temperature"]),
        power_w=fields.number(row["power"]),
        ecc_mode="Disabled" if row["ecc"].strip() == "Off" else "",
        uncorrectable_errors=fields.whole(row["ecc"]),
        errors=fields.errors(row.groupdict().items()),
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


def nvlink_errors(text: str) -> dict[int, list[str]]:
    """Each GPU's lines in `nvlink -e` whose count is not 0."""
    _, *parts = _HEADING.split(text)
    return {int(index): _LINK_ERRORS.findall(block) for index, block in zip(parts[::3], parts[2::3])}


def topology(text: str) -> list[NvLinks]:
    """A GPU's links are those of its best connection, which behind an NVSwitch is all of them."""
    rows = [(int(index), cells.split()) for index, cells in _TOPOLOGY_ROW.findall(text)]
    if rows and len(set(re.findall(r"\bGPU\d+\b", text))) > len(rows):
        raise UnreadableError("the topology matrix is cut off")
    return [
        NvLinks(index, max((int(cell[2:]) for cell in cells if cell.startswith("NV")), default=0), inactive=0)
        for index, cells in rows
    ]
