"""Parse `nvidia-smi -q -x`, from driver 418 on."""

from __future__ import annotations

import re
from collections.abc import Callable
from xml.etree import ElementTree

from gpufleet.common.structured import check_depth
from gpufleet.health.devices import Gpu, GpuListing, UnreadableError
from gpufleet.health.parse import fields

_OPEN, _CLOSE = "<nvidia_smi_log>", "</nvidia_smi_log>"
_REASON = re.compile(r"clocks_(?:event|throttle)_reason_")
_PID = re.compile(r"<pid>([0-9]{1,10})</pid>")
_POWER_GROUPS = ("gpu_power_readings", "gpu_power_readings/*", "power_readings")  # driver 610 nests the limits
_FLAG_PATHS = (
    "remapped_rows/*",
    "retired_pages/*",
    "ecc_errors/*",
    "ecc_errors/aggregate/sram_threshold_exceeded",
    "gpu_reset_status/*",
)


def split(text: str) -> tuple[str, str]:
    """The XML, and the text around it. The prologue is left out of the XML, so that it can define no entity."""
    before, opened, rest = text.partition(_OPEN)
    inside, closed, after = rest.rpartition(_CLOSE)
    return (opened + inside + closed, before + after) if closed else (opened + rest, before)


def parse(xml: str) -> GpuListing:
    lists_of_processes = xml.count("<processes>")
    # The clock tables are most of the text. Processes' names are chosen by users, and need not be valid XML.
    xml = _reduce(_reduce(xml, "processes", _pids), "supported_clocks", lambda _: "")
    try:
        log = ElementTree.fromstring(xml)
        check_depth(log, lambda element: filter(len, element))
    except (ElementTree.ParseError, ValueError) as error:
        raise UnreadableError(f"the XML is cut off or damaged ({error})") from error
    gpus = tuple(_gpu(index, element) for index, element in enumerate(log.iterfind("gpu")))
    attached = fields.whole(log.findtext("attached_gpus"))
    if attached is None or attached < len(gpus):
        raise UnreadableError(f"the XML lists {len(gpus)} GPUs, but its count of them is {attached}")
    if lists_of_processes > attached:  # a process name can fake a GPU's field only by opening another list
        raise UnreadableError("the name of a process on a GPU imitates the XML around it")
    return GpuListing(gpus, attached, fields.word(log.findtext("kmd_version")) or _text(log, "driver_version"))


def _reduce(xml: str, tag: str, summary: Callable[[str], str]) -> str:
    """Replace what each such element holds by its summary."""
    first, *others = xml.split(f"<{tag}>")
    parts = (other.rpartition(f"</{tag}>") for other in others)
    return first + "".join(f"<{tag}>{summary(inside)}{close}{after}" for inside, close, after in parts)


def _pids(processes: str) -> str:
    """One word for each process."""
    pids = map(_PID.search, processes.split("<process_info>")[1:])
    return " ".join(pid[1] if pid else "0" for pid in pids)


def _gpu(index: int, gpu: ElementTree.Element) -> Gpu:
    if gpu.find("product_name") is None:
        raise UnreadableError(f"the XML says nothing about GPU {index}")
    reasons = _all(gpu, "clocks_event_reasons/*") + _all(gpu, "clocks_throttle_reasons/*")
    pids = gpu.findtext("processes", "").split()
    with_errors = gpu.iter() if fields.has_error(gpu.itertext()) else ()  # the test is much faster than the loop
    return Gpu(
        index=index,
        address=fields.address(gpu.get("id", "")),
        minor=_whole(gpu, "minor_number"),
        name=_text(gpu, "product_name"),
        uuid=_text(gpu, "uuid"),
        serial=_text(gpu, "serial"),
        utilization=_whole(gpu, "utilization/gpu_util"),
        memory_utilization=_whole(gpu, "utilization/memory_util"),
        sm_clock_mhz=_whole(gpu, "clocks/sm_clock"),
        processes=len(pids),
        pids=tuple(int(pid) for pid in pids if pid.isdecimal()),
        uses_mig=_text(gpu, "mig_mode/current_mig") == "Enabled",
        memory_used_mib=_whole(gpu, "fb_memory_usage/used"),
        memory_total_mib=_whole(gpu, "fb_memory_usage/total"),
        temperature_c=_whole(gpu, "temperature/gpu_temp"),
        power_w=_watts(gpu, "power_draw", "average_power_draw", "instant_power_draw"),
        power_limit_w=_watts(gpu, "current_power_limit", "enforced_power_limit"),
        default_power_limit_w=_watts(gpu, "default_power_limit"),
        performance_state=fields.performance_state(gpu.findtext("performance_state")),
        persistence_mode=_text(gpu, "persistence_mode"),
        ecc_mode=_text(gpu, "ecc_mode/current_ecc"),
        compute_mode=_text(gpu, "compute_mode"),
        pcie_generation=_whole(gpu, "pci/pci_gpu_link_info/pcie_gen/current_link_gen"),
        pcie_max_generation=_whole(gpu, "pci/pci_gpu_link_info/pcie_gen/max_link_gen"),
        pcie_replays=_whole(gpu, "pci/replay_counter"),
        pcie_rollovers=_whole(gpu, "pci/replay_rollover_counter"),
        pcie_width=_whole(gpu, "pci/pci_gpu_link_info/link_widths/current_link_width"),
        pcie_max_width=_whole(gpu, "pci/pci_gpu_link_info/link_widths/max_link_width"),
        uncorrectable_errors=_uncorrectable(gpu),
        retired_pages=fields.total(count.text for count in _all(gpu, "retired_pages/*/retired_count")),
        flags=frozenset(flag.tag for path in _FLAG_PATHS for flag in _all(gpu, path) if _says(flag, "Yes")),
        slowdowns=frozenset(_REASON.sub("", reason.tag) for reason in reasons if _says(reason, "Active")),
        recovery_action=_text(gpu, "gpu_recovery_action"),
        fabric_state=_text(gpu, "fabric/state"),
        fabric_status=_text(gpu, "fabric/status"),
        fabric_health={each.tag: fields.word(each.text) for each in _all(gpu, "fabric/health/*")},
        errors=fields.errors((element.tag, element.text) for element in with_errors),
    )


def _watts(gpu: ElementTree.Element, *names: str) -> float | None:
    figures = (fields.number(_first(gpu, f"{group}/{name}")) for group in _POWER_GROUPS for name in names)
    return next((watts for watts in figures if watts is not None), None)


def _uncorrectable(gpu: ElementTree.Element) -> int | None:
    """Older drivers count double-bit errors, newer ones those of SRAM and DRAM."""
    counts = [count for count in _all(gpu, "ecc_errors/volatile/*") if "uncorrectable" in count.tag]
    return fields.total(count.text for count in counts or _all(gpu, "ecc_errors/volatile/double_bit/total"))


def _all(element: ElementTree.Element, path: str) -> list[ElementTree.Element]:
    """Tag by tag, since ElementTree looks for a single tag in C, and for a path in Python."""
    found = [element]
    for tag in path.split("/"):
        parents, found = found, []
        for parent in parents:
            found += parent[:] if tag == "*" else parent.findall(tag)
    return found


def _first(element: ElementTree.Element, path: str) -> str | None:
    found = _all(element, path)
    return found[0].text if found else None


def _says(element: ElementTree.Element, word: str) -> bool:
    return (element.text or "").strip() == word


def _text(element: ElementTree.Element, path: str) -> str:
    return fields.word(_first(element, path))


def _whole(element: ElementTree.Element, path: str) -> int | None:
    return fields.whole(_first(element, path))
