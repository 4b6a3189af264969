"""Parse and judge each tool's output. A reader adds what it recognises to the explanation, and ignores other text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from gpufleet.common.words import counted
from gpufleet.explain.unread_lines import UnreadLines
from gpufleet.findings import Action, Finding, Status, unknown, warn, worst
from gpufleet.hardware import Hardware
from gpufleet.health.adapters import Port
from gpufleet.health.checks import judge_gpus
from gpufleet.health.devices import Gpu, GpuListing
from gpufleet.health.judge import diagnostic, gpu_burn, gpus, nvswitch, pcie, port_errors, ports, roce, tools
from gpufleet.health.judge.rails import Rails
from gpufleet.health.parse import dcgm, gpu_csv, gpu_query, gpu_text, gpu_xml, infiniband, lspci
from gpufleet.health.parse.roce import gid_table

PLAIN_LIST = "nvidia-smi -L"


@dataclass
class Explanation:
    """What was found in a file, or in one host's part of it."""

    contents: list[str] = field(default_factory=list)  # what was recognised, in words
    findings: list[Finding] = field(default_factory=list)
    unread: UnreadLines | None = None
    counts_gpus: bool = False
    counts_ports: bool = False
    # What one reader leaves for the next.
    gpus: tuple[Gpu, ...] = ()
    gpus_listed: int = 0
    is_from_a_job: bool = False

    @property
    def status(self) -> Status:
        return worst(finding.status for finding in self.findings)

    def add(self, content: str, findings: Iterable[Finding], counts_gpus: bool = False) -> None:
        self.contents.append(content)
        self.findings += findings
        self.counts_gpus |= counts_gpus


def smi_errors(text: str, _: Hardware, result: Explanation) -> None:
    if errors := tools.nvidia_smi_errors(text, result.is_from_a_job):
        result.add("an error of nvidia-smi", errors, counts_gpus=True)


def smi_xml(text: str, expected: Hardware, result: Explanation) -> None:
    _add_gpus("nvidia-smi -q -x", gpu_xml.parse(gpu_xml.split(text)[0]), expected, result)


def smi_query(text: str, expected: Hardware, result: Explanation) -> None:
    _add_gpus("nvidia-smi -q", gpu_query.parse(text), expected, result)


def smi_table(text: str, expected: Hardware, result: Explanation) -> None:
    listing = gpu_text.table(text)
    _add_gpus("nvidia-smi's table", listing, expected, result)
    if listing and "No running processes found" in text and not result.is_from_a_job:
        result.findings += gpus.memory_without_process(listing.gpus)


def smi_csv(text: str, expected: Hardware, result: Explanation) -> None:
    _add_gpus("nvidia-smi --query-gpu", gpu_csv.parse(text), expected, result)


def _add_gpus(source: str, listing: GpuListing | None, expected: Hardware, result: Explanation) -> None:
    if listing:
        driver = f", driver {listing.driver_version}" if listing.driver_version else ""
        content = f"{source}, {counted(len(listing.gpus), 'GPU')}{driver}"
        result.gpus = result.gpus or listing.gpus
        result.add(content, judge_gpus(listing, expected), counts_gpus=True)


def nvlinks(text: str, expected: Hardware, result: Explanation) -> None:
    links = gpu_text.nvlinks(text)
    if not links:
        return
    listed = [gpu.active + gpu.inactive for gpu in links]
    result.gpus_listed = len(links)
    findings = [*gpus.count(len(links), expected), *gpus.nvlink_errors(gpu_text.nvlink_errors(text))]
    if not any(listed) and not any(gpu.says_all_inactive for gpu in links):
        source = "nvidia-smi nvlink -e" if " Errors: " in text else PLAIN_LIST
        result.add(f"{source}, {counted(len(links), 'GPU')}", findings, counts_gpus=True)
        return
    if listed[-1] < min(listed[:-1], default=0) and not links[-1].says_all_inactive:
        findings.append(unknown("input", f"The links of GPU {links.pop().gpu} are cut off or missing"))
    content = f"nvidia-smi nvlink -s, {counted(len(listed), 'GPU')}, {sum(gpu.active for gpu in links)} active links"
    result.add(content, [*findings, *gpus.nvlinks(links, expected, result.gpus)], counts_gpus=True)


def topology(text: str, expected: Hardware, result: Explanation) -> None:
    if links := gpu_text.topology(text):
        findings = [*gpus.count(len(links), expected), *gpus.nvlinks(links, expected, result.gpus)]
        result.add(f"nvidia-smi topo -m, {counted(len(links), 'GPU')}", findings, counts_gpus=True)


def explain_ports(listed: Sequence[Port], expected: Hardware) -> Explanation:
    content = f"{counted(len(listed), 'port')}, {sum(port.is_up for port in listed)} up"
    findings = [*ports.states(listed, expected), *port_errors.full(listed), *roce.addresses(Rails.of(listed, expected))]
    return Explanation([content], findings, counts_ports=True)


def port_listing(text: str, expected: Hardware, result: Explanation) -> None:
    listed, problems = infiniband.listing(text)
    if listed or problems:
        # Ports that the tool never reached are not known to be missing.
        judged = explain_ports(listed, Hardware() if problems else expected)
        incomplete = [unknown("ports", "The list of ports is incomplete", *problems[:5])] if problems else []
        result.add(judged.contents[0], judged.findings + incomplete)
        result.counts_ports = True
    if addresses := gid_table(text):
        result.add(f"show_gids, {counted(len(addresses), 'RoCE port')}", roce.listed_addresses(addresses))


def dcgm_json(text: str, _: Hardware, result: Explanation) -> None:
    if dcgm.is_diagnostic(text):
        results = dcgm.parse_json(text)
        result.add(f"dcgmi, {counted(len(results), 'result')}", diagnostic.judge(results))


def dcgm_tables(text: str, _: Hardware, result: Explanation) -> None:
    results = dcgm.parse_table(text)
    result.add(f"dcgmi's table, {counted(len(results), 'result')}", diagnostic.judge(results))
    if not dcgm.is_whole_table(text):
        result.findings.append(unknown("input", "This is only a part of dcgmi's table. Give all of it"))


def pci_devices(text: str, expected: Hardware, result: Explanation) -> None:
    if devices := lspci.devices(text):
        found = [device.address for device in devices if pcie.is_gpu(device)]
        is_a_list = bool(found) and len(devices) > 1  # not a single device that somebody has selected
        findings = [*pcie.listed(devices, expected), *(gpus.count(len(found), expected, *found) if is_a_list else ())]
        result.add(f"lspci, {counted(len(devices), 'device')}", findings, counts_gpus=is_a_list)


def burn(text: str, expected: Hardware, result: Explanation) -> None:
    tested = gpu_burn.tested_gpus(text)
    result.add(f"gpu-burn, {counted(tested, 'GPU')}" if tested else "gpu-burn", gpu_burn.judge(text), counts_gpus=True)
    if tested is None:
        return
    if tested < result.gpus_listed:
        summary = f"gpu-burn tested {tested} of the {result.gpus_listed} GPUs that it lists"
        result.findings.append(warn("gpu-burn", summary, Action.NONE, "-i and CUDA_VISIBLE_DEVICES leave GPUs out"))
    result.findings += gpus.count(tested, expected, f"Tested {tested} GPUs")


def fabric_manager(text: str, _: Hardware, result: Explanation) -> None:
    if (findings := nvswitch.manager_log(text)) is not None:
        result.add("Fabric Manager's log", findings)


def bug_report(text: str, _: Hardware, result: Explanation) -> None:
    """Only its first and last line come here. Its sections go to their own readers."""
    is_whole = "Start of" in text and "End of" in text
    summary = "The bug report is cut off. If its script hung, run it again with --safe-mode"
    result.add("nvidia-bug-report.log", [] if is_whole else [unknown("input", summary)])
