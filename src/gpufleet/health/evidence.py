"""Gather what a vendor asks for in a ticket. This puts no load on the hardware, and names no user or their work."""

from __future__ import annotations

import io
import json
import re
import tarfile
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

from gpufleet.common import process
from gpufleet.common.words import counted
from gpufleet.findings import Finding
from gpufleet.health import failed_gpus, show
from gpufleet.health.checker import Checker, CheckResults
from gpufleet.health.kernel.log_reader import LogReader
from gpufleet.health.kernel.privacy import MASK, is_safe_to_share, masked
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


def gather(settings: HealthSettings, host: str) -> dict[str, str]:
    """The bundle's files by name. README.txt has the verdict, and says what could not be collected."""
    checker = Checker(replace(settings, dcgm_level=0))
    checkup = checker.run()
    checkup = replace(
        checkup,
        log_findings=tuple(replace(each, evidence=tuple(map(masked, each.evidence))) for each in checkup.log_findings),
        other_findings=tuple(map(_without_site_output, checkup.other_findings)),
    )
    files = {
        "findings.json": json.dumps(checkup.to_json(), indent=2),
        "ports.json": json.dumps([asdict(port) for port in checkup.ports], indent=2),
        "settings.json": json.dumps(settings.to_json(), indent=2),
    }
    notes = []
    for name, content, note in (_kernel_log(Path(settings.kernel_log)), *_outputs(checkup, settings.timeout_s)):
        text, remark = _without_names(name, content)
        notes.append(f"{name:26}{note}{remark}")
        if text.strip():
            files[name] = text
    title = f"{host}, {time.strftime('%Y-%m-%d %H:%M:%S UTC', time.gmtime())}"
    serials = failed_gpus.describe(
        checkup, settings, checker.log.boot_id, *(files.get(log, "") for log in _KERNEL_LOGS)
    )
    parts = [show.details(checkup.status, title, checkup.findings), "\n".join(serials), "\n".join(notes)]
    return {"README.txt": "\n\n".join(filter(None, parts)) + "\n", **files}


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


def _outputs(checkup: CheckResults, timeout_s: float) -> Iterator[tuple[str, str, str]]:
    """A tool that has hung is not called again."""
    hung = {"nvidia-smi" for finding in checkup.findings if finding.check == "nvidia-smi" and finding.soft}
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
