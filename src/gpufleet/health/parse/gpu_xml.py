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
    start, close = text.find(_OPEN), text.rfind(_CLOSE)  # by position, since each copy of so much text costs CPU
    if start < 0:
        return "", text
    end = close + len(_CLOSE) if close > start else len(text)
    return text[start:end], text[:start] + text[end:]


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
    version = fields.word(log.findtext("kmd_version")) or fields.word(log.findtext("driver_version"))
    return GpuListing(gpus, attached, version)


def _reduce(xml: str, tag: str, summary: Callable[[str], str]) -> str:
    """Replace what each such element holds by its summary."""
    parts = xml.split(f"<{tag}>")
    for place in range(1, len(parts)):
        inside, close, after = parts[place].rpartition(f"</{tag}>")
        parts[place] = f"{summary(inside)}{close}{after}"
    return f"<{tag}>".join(parts)


def _pids(processes: str) -> str:
    """One word for each process."""
    pids = map(_PID.search, processes.split("<process_info>")[1:])
    return " ".join(pid[1] if pid else "0" for pid in pids)


class _Element:
    """Looks paths up among a GPU's hundreds of fields, in a fraction of the time that ElementTree's `find` takes."""

    def __init__(self, element: ElementTree.Element) -> None:
        self._sections = {child.tag: child for child in element[::-1]}  # the first of each name

    def all(self, path: str) -> list[ElementTree.Element]:
        name, *tags = path.split("/")
        found = [self._sections[name]] if name in self._sections else []
        for tag in tags:
            parents, found = found, []
            for parent in parents:
                found += parent[:] if tag == "*" else parent.findall(tag)
        return found

    def text(self, path: str) -> str:
        found = self.all(path)
        return (found[0].text or "") if found else ""

    def word(self, path: str) -> str:
        return fields.word(self.text(path))

    def whole(self, path: str) -> int | None:
        return fields.whole(self.text(path))


def _gpu(index: int, element: ElementTree.Element) -> Gpu:
    gpu = _Element(element)
    if not gpu.all("product_name"):
        raise UnreadableError(f"the XML says nothing about GPU {index}")
    reasons = gpu.all("clocks_event_reasons/*") + gpu.all("clocks_throttle_reasons/*")
    pids = gpu.text("processes").split()
    with_errors = element.iter() if fields.has_error(element.itertext()) else ()  # the test is faster than the loop
    return Gpu(
        index=index,
        address=fields.address(element.get("id", "")),
        minor=gpu.whole("minor_number"),
        name=gpu.word("product_name"),
        uuid=gpu.word("uuid"),
        serial=gpu.word("serial"),
        utilization=gpu.whole("utilization/gpu_util"),
        memory_utilization=gpu.whole("utilization/memory_util"),
        sm_clock_mhz=gpu.whole("clocks/sm_clock"),
        processes=len(pids),
        pids=tuple(int(pid) for pid in pids if pid.isdecimal()),
        uses_mig=gpu.word("mig_mode/current_mig") == "Enabled",
        memory_used_mib=gpu.whole("fb_memory_usage/used"),
        memory_total_mib=gpu.whole("fb_memory_usage/total"),
        temperature_c=gpu.whole("temperature/gpu_temp"),
        power_w=_watts(gpu, "power_draw", "average_power_draw", "instant_power_draw"),
        power_limit_w=_watts(gpu, "current_power_limit", "enforced_power_limit"),
        default_power_limit_w=_watts(gpu, "default_power_limit"),
        performance_state=fields.performance_state(gpu.text("performance_state")),
        persistence_mode=gpu.word("persistence_mode"),
        ecc_mode=gpu.word("ecc_mode/current_ecc"),
        compute_mode=gpu.word("compute_mode"),
        pcie_generation=gpu.whole("pci/pci_gpu_link_info/pcie_gen/current_link_gen"),
        pcie_max_generation=gpu.whole("pci/pci_gpu_link_info/pcie_gen/max_link_gen"),
        pcie_replays=gpu.whole("pci/replay_counter"),
        pcie_rollovers=gpu.whole("pci/replay_rollover_counter"),
        pcie_width=gpu.whole("pci/pci_gpu_link_info/link_widths/current_link_width"),
        pcie_max_width=gpu.whole("pci/pci_gpu_link_info/link_widths/max_link_width"),
        uncorrectable_errors=_uncorrectable(gpu),
        retired_pages=fields.total(count.text for count in gpu.all("retired_pages/*/retired_count")),
        flags=frozenset(flag.tag for path in _FLAG_PATHS for flag in gpu.all(path) if _says(flag, "Yes")),
        slowdowns=frozenset(_REASON.sub("", reason.tag) for reason in reasons if _says(reason, "Active")),
        recovery_action=gpu.word("gpu_recovery_action"),
        fabric_state=gpu.word("fabric/state"),
        fabric_status=gpu.word("fabric/status"),
        fabric_health={each.tag: fields.word(each.text) for each in gpu.all("fabric/health/*")},
        errors=fields.errors((each.tag, each.text) for each in with_errors),
    )


def _watts(gpu: _Element, *names: str) -> float | None:
    figures = (fields.number(gpu.text(f"{group}/{name}")) for group in _POWER_GROUPS for name in names)
    return next((watts for watts in figures if watts is not None), None)


def _uncorrectable(gpu: _Element) -> int | None:
    """Older drivers count double-bit errors, newer ones those of SRAM and DRAM."""
    counts = [count for count in gpu.all("ecc_errors/volatile/*") if "uncorrectable" in count.tag]
    return fields.total(count.text for count in counts or gpu.all("ecc_errors/volatile/double_bit/total"))


def _says(element: ElementTree.Element, word: str) -> bool:
    return (element.text or "").strip() == word
