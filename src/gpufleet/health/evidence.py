"""Gather what a vendor asks for in a ticket. This puts no load on the hardware, and names no user or their work."""

from __future__ import annotations

import io
import json
import re
import tarfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

from gpufleet.common import process
from gpufleet.common.words import counted
from gpufleet.errors import UserError
from gpufleet.findings import Finding, Status
from gpufleet.health import serials, show
from gpufleet.health.checker import Checker, CheckResults
from gpufleet.health.kernel.log_reader import LogReader
from gpufleet.health.kernel.privacy import MASK, is_safe_to_share, masked
from gpufleet.health.serials import Board
from gpufleet.health.settings import HealthSettings

_COMMANDS = {
    "nvidia-smi.xml": "nvidia-smi -q -x",
    "nvidia-smi.txt": "nvidia-smi -q",
    "nvlink-status.txt": "nvidia-smi nvlink -s",
    "nvlink-errors.txt": "nvidia-smi nvlink -e",
    "topology.txt": "nvidia-smi topo -m",
    "ibstat.txt": "ibstat",
    "lspci.txt": "lspci -nnvv",
    "dmidecode.txt": "dmidecode -t bios -t system -t baseboard -t memory",
    "bmc-events.txt": "ipmitool sel elist",
    "kernel-previous-boot.log": "journalctl -k -b -1 -n 20000 -o short-iso --no-pager",
    "fabric-manager.log": "journalctl -u nvidia-fabricmanager -n 2000 -o short-iso --no-pager",
    "uname.txt": "uname -a",
}
_KERNEL_LOGS = ("kernel.log", "kernel-previous-boot.log")
_PROCESS_NAMES = {  # a name may span lines
    "nvidia-smi.xml": re.compile(r"(<process_name>).*?(?=</process_name>|\Z)", re.DOTALL),
    "nvidia-smi.txt": re.compile(r"^( +(?:Process )?Name +: ).*(?:\n(?! {4}|GPU |$).*)*", re.MULTILINE),
}

_BY_ADDRESS = re.compile(r"GPU (?:\d+ \()?[0-9a-f]{0,4}?([0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2})")
_BY_INDEX = re.compile(r"GPU (\d+)\b(?![\d:a-f]{3}| \()")

_Source = tuple[str, Mapping[str, Board]]


def gather(settings: HealthSettings, host: str) -> dict[str, str]:
    """The bundle's files by name. README.txt has the verdict, and says what could not be collected."""
    checker = Checker(replace(settings, dcgm_level=0))
    results = checker.run()
    results = results._replace(
        log_findings=tuple(replace(each, evidence=tuple(map(masked, each.evidence))) for each in results.log_findings),
        other_findings=tuple(map(_without_site_output, results.other_findings)),
    )
    files = {
        "findings.json": json.dumps(results.to_json(), indent=2),
        "ports.json": json.dumps([asdict(port) for port in results.ports], indent=2),
        "settings.json": json.dumps(settings.to_json(), indent=2),
    }
    notes = []
    for name, content, note in (_kernel_log(Path(settings.kernel_log)), *_outputs(results, settings.timeout_s)):
        text, remark = _without_names(name, content)
        notes.append(f"{name:26}{note}{remark}")
        if text.strip():
            files[name] = text
    title = f"{host}, {time.strftime('%Y-%m-%d %H:%M:%S UTC', time.gmtime())}"
    gpus = _describe_gpus(results, settings, checker.log.boot_id, *(files.get(log, "") for log in _KERNEL_LOGS))
    parts = [show.details(results.status, title, results.findings), "\n".join(gpus), "\n".join(notes)]
    return {"README.txt": "\n\n".join(filter(None, parts)) + "\n", **files}


def archive_name(host: str) -> str:
    return f"evidence-{host}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}"


def packed(files: Mapping[str, str], folder: str) -> bytes:
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w:gz") as archive:
        for name, text in files.items():
            content = text.encode()
            member = tarfile.TarInfo(f"{folder}/{name}")
            member.size, member.mtime = len(content), int(time.time())
            archive.addfile(member, io.BytesIO(content))
    return output.getvalue()


def _without_site_output(finding: Finding) -> Finding:
    """A site's own check may print the names of users."""
    if finding.check != "site":
        return finding
    return replace(finding, summary=finding.summary.partition(": ")[0], evidence=finding.evidence[-1:])


def _without_names(name: str, content: str) -> tuple[str, str]:
    """The masked text, and a note for README.txt on the lines that were left out."""
    if name in _PROCESS_NAMES:
        return _PROCESS_NAMES[name].sub(rf"\1{MASK}", content), ""
    if name not in _KERNEL_LOGS:
        return content, ""
    lines = [line for line in content.split("\n") if line and not line.startswith(" ")]  # others continue a line
    kept = [f"{masked(line)}\n" for line in lines if is_safe_to_share(line)]
    left_out = len(lines) - len(kept)
    return "".join(kept), f"; {counted(left_out, 'line')} left out, which may name users' work" if left_out else ""


def _kernel_log(path: Path) -> tuple[str, str, str]:
    try:
        with closing(LogReader(path)) as source:
            return "kernel.log", "".join(f"{line}\n" for line in source.new_lines()), str(path)
    except OSError as error:
        return "kernel.log", "", f"left out: {path}: {error.strerror}"


def _outputs(results: CheckResults, timeout_s: float) -> Iterator[tuple[str, str, str]]:
    """A tool that has hung is not called again."""
    hung = {"nvidia-smi" for finding in results.findings if finding.check == "nvidia-smi" and finding.soft}
    for name, command in _COMMANDS.items():
        argv = command.split()
        if argv[0] in hung:
            yield name, "", f"left out: {argv[0]} hangs"
            continue
        try:
            output = process.run(argv, timeout_s)
            yield name, output.stdout + output.stderr, f"{command} (exit code {output.exit_code})"
        except process.ToolError as error:
            if isinstance(error, process.ToolHungError):
                hung.add(argv[0])
            yield name, "", f"left out: {error}"


def _describe_gpus(
    results: CheckResults, settings: HealthSettings, boot_id: str, log: str, previous_log: str
) -> Iterator[str]:
    """One line for each GPU, the failed ones first, with its serial number and where that comes from."""
    try:
        saved = serials.load(settings)
    except (OSError, UserError) as error:
        saved = {}
        yield str(error)
    listed = {gpu.address: Board(gpu.serial, gpu.uuid, gpu.name) for gpu in results.gpus}
    advice = "Check that the board has not been replaced since"
    sources: list[_Source] = [
        ("nvidia-smi", listed),
        ("the kernel log", serials.in_kernel_log(log.splitlines())),
        *(_record(address, board, boot_id, advice) for address, board in saved.items()),
        (f"the kernel log of the previous boot. {advice}", serials.in_kernel_log(previous_log.splitlines())),
    ]
    failed = _failed(results, [address for address in saved if address not in listed])
    names = {gpu.address: str(gpu) for gpu in results.gpus}
    for address in dict.fromkeys([*failed, *listed, *saved]):
        name = names.get(address, f"GPU {address}")
        yield f"{'FAILED: ' if address in failed else ''}{name}: {_identity(address, sources)}"


def _record(address: str, board: Board, boot_id: str, advice: str) -> _Source:
    when = "this boot" if board.boot_id == boot_id else f"an earlier boot ({board.seen_on}). {advice}"
    return f"gpufleet's record of {when}", {address: board}


def _failed(results: CheckResults, missing: Sequence[str]) -> list[str]:
    """The addresses of the GPUs that a failure names, and of those that make the count too low."""
    by_index = {str(gpu.index): gpu.address for gpu in results.gpus}
    addresses = []
    for finding in results.findings:
        if finding.status is Status.FAIL:
            addresses += _BY_ADDRESS.findall(finding.summary)
            addresses += [by_index[index] for index in _BY_INDEX.findall(finding.summary) if index in by_index]
            addresses += missing if finding.check == "gpu-count" else []
    return addresses


def _identity(address: str, sources: Sequence[_Source]) -> str:
    """The best source comes first. A source with another UUID describes a board that has been replaced."""
    known = [(source, boards[address]) for source, boards in sources if address in boards]
    uuid = next((board.uuid for _, board in known if board.uuid), "")
    known = [(source, board) for source, board in known if board.uuid in (uuid, "")]
    name = next((board.name for _, board in known if board.name), "")
    serial = next((f"{board.serial}, from {source}" for source, board in known if board.serial), "unknown")
    return ", ".join(filter(None, (name, uuid, f"serial number {serial}")))
