"""Judge a saved file, which is recognised by its content. It may hold several outputs, as a pasted ticket does."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from gpufleet.findings import Finding
from gpufleet.hardware import Hardware
from gpufleet.health.adapters import Port
from gpufleet.health.devices import Gpu, GpuListing, UnreadableError
from gpufleet.health.judge import gpus, port_errors, ports, roce, tools
from gpufleet.health.judge.rails import Rails
from gpufleet.health.kernel.saved import SavedLog
from gpufleet.health.parse import dcgm, gpu_text, gpu_xml, infiniband
from gpufleet.health.parse.roce import gid_table
from gpufleet.health.verdicts import unknown
from gpufleet.jobs.log import JobLog
from gpufleet.words import counted

_MAX_TOOL_CHARACTERS = 4 * 2**20  # 16 GPUs make 0.3 MB of XML
_FORMATS = "a kernel log, a job's log, or the output of nvidia-smi -q -x, nvidia-smi nvlink -s, ibstat or dcgmi diag -j"


@dataclass
class Reading:
    contents: list[str] = field(default_factory=list)  # what was recognised, in words
    findings: list[Finding] = field(default_factory=list)
    gpus: tuple[Gpu, ...] = ()
    counts_gpus: bool = False
    counts_ports: bool = False

    def add(self, content: str, findings: Iterable[Finding], counts_gpus: bool = False) -> None:
        self.contents.append(content)
        self.findings += findings
        self.counts_gpus |= counts_gpus


def explain(lines: Iterable[str], expected: Hardware) -> Reading:
    """The kernel's lines are judged as they pass. Only the others are kept, and only up to a limit."""
    log, job_log, others, reading = SavedLog(), JobLog(), io.StringIO(), Reading()
    for line in lines:
        line = line.replace("\xa0", " ").lstrip()  # as pasted from a mail or a web page
        if line and not log.take(line):
            job_log.take(line)
            if others.tell() <= _MAX_TOOL_CHARACTERS:
                others.write(line[:_MAX_TOOL_CHARACTERS] + "\n")
    text = others.getvalue()
    _read_tools(text, expected, reading)
    has_tools = bool(reading.contents)
    if log.lines:
        reading.add(f"kernel log, {counted(log.lines, 'line')}", log.findings())
    if not _read_job_log(job_log, reading) and has_tools and len(text) > _MAX_TOOL_CHARACTERS:
        reading.findings.append(unknown("input", "Too long for a tool's output, so only its start was judged"))
    if not reading.contents and not reading.findings:
        first_line = text.strip().partition("\n")[0]
        reading.findings.append(
            unknown("input", f"{'Not recognised' if first_line else 'Empty'}. Give {_FORMATS}", first_line)
        )
    return reading


def explain_ports(listed: Sequence[Port], expected: Hardware) -> Reading:
    content = f"{counted(len(listed), 'port')}, {sum(port.is_up for port in listed)} up"
    findings = [*ports.states(listed, expected), *port_errors.full(listed), *roce.addresses(Rails.of(listed, expected))]
    return Reading([content], findings, counts_ports=True)


def _read_job_log(log: JobLog, reading: Reading) -> bool:
    findings = log.findings(is_alone=not reading.contents)
    if findings is not None:
        reading.add(f"job log, {counted(log.lines, 'line')}", findings)
    return findings is not None


def _read_tools(text: str, expected: Hardware, reading: Reading) -> None:
    xml, rest = gpu_xml.split(text)
    if errors := tools.nvidia_smi_errors(rest):
        reading.add("an error of nvidia-smi", errors, counts_gpus=True)
    readers: list[tuple[Callable[[str, Hardware, Reading], None], str]] = [
        (_gpu_xml, xml),
        *((reader, rest) for reader in (_gpu_text, _nvlinks, _topology, _ports, _diagnostic)),
    ]
    for reader, part in readers:
        try:
            reader(part, expected, reading)
        except UnreadableError as error:
            reading.findings.append(unknown("input", f"Cannot be judged: {error}. Save it again"))


def _gpu_xml(xml: str, expected: Hardware, reading: Reading) -> None:
    if xml:
        _add_gpus("nvidia-smi -q -x", gpu_xml.parse(xml), expected, reading)


def _gpu_text(text: str, expected: Hardware, reading: Reading) -> None:
    if listing := gpu_text.table(text):
        _add_gpus("nvidia-smi's table", listing, expected, reading)
    elif listing := gpu_text.query(text):
        _add_gpus("nvidia-smi --query-gpu", listing, expected, reading)


def _add_gpus(source: str, listing: GpuListing, expected: Hardware, reading: Reading) -> None:
    driver = f", driver {listing.driver_version}" if listing.driver_version else ""
    content = f"{source}, {counted(len(listing.gpus), 'GPU')}{driver}"
    reading.gpus = reading.gpus or listing.gpus
    reading.add(content, gpus.judge(listing, expected), counts_gpus=True)


def _nvlinks(text: str, expected: Hardware, reading: Reading) -> None:
    links = gpu_text.nvlinks(text)
    if not links:
        return
    listed = [gpu.active + gpu.inactive for gpu in links]
    if not any(listed) and not any(gpu.says_all_inactive for gpu in links):
        reading.add(f"nvidia-smi -L, {counted(len(links), 'GPU')}", gpus.count(len(links), expected), counts_gpus=True)
        if not expected.gpus:
            reading.findings.append(unknown("input", "A bare list of GPUs says nothing without --expect-gpus"))
        return
    if listed[-1] < min(listed[:-1], default=0) and not links[-1].says_all_inactive:
        reading.findings.append(unknown("input", f"The links of GPU {links.pop().gpu} are cut off or missing"))
    content = f"nvidia-smi nvlink -s, {counted(len(listed), 'GPU')}, {sum(gpu.active for gpu in links)} active links"
    findings = [*gpus.count(len(listed), expected), *gpus.nvlinks(links, expected, reading.gpus)]
    reading.add(content, findings, counts_gpus=True)


def _topology(text: str, expected: Hardware, reading: Reading) -> None:
    if links := gpu_text.topology(text):
        findings = [*gpus.count(len(links), expected), *gpus.nvlinks(links, expected, reading.gpus)]
        reading.add(f"nvidia-smi topo -m, {counted(len(links), 'GPU')}", findings, counts_gpus=True)


def _ports(text: str, expected: Hardware, reading: Reading) -> None:
    listed, problems = infiniband.listing(text)
    if listed or problems:
        # Ports that the tool never reached are not known to be missing.
        judged = explain_ports(listed, Hardware() if problems else expected)
        incomplete = [unknown("ports", "The list of ports is incomplete", *problems[:5])] if problems else []
        reading.add(judged.contents[0], judged.findings + incomplete)
        reading.counts_ports = True
    if addresses := gid_table(text):
        reading.add(f"show_gids, {counted(len(addresses), 'RoCE port')}", roce.listed_addresses(addresses))


def _diagnostic(text: str, _: Hardware, reading: Reading) -> None:
    if dcgm.is_diagnostic(text):
        results = dcgm.parse(text)
        reading.add(f"dcgmi diag, {counted(len(results), 'result')}", tools.diagnostic(results))
