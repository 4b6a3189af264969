"""Judge saved output with the same checks as a live node. A file is recognised by its content.

examples:
  dmesg | gpufleet explain -
  gpufleet explain kern.log.gz nvidia-smi.xml ibstat.txt --expect-gpus 8

It reads kernel logs (dmesg, journalctl -k, syslog, /dev/kmsg); nvidia-smi's -q, -q -x, nvlink -s, topo -m, table,
--query-gpu CSV and error messages; ibstat, ibstatus or a copy of /sys/class/infiniband; dcgmi diag and health; lspci;
gpu-burn; Fabric Manager's log; nvidia-bug-report.log; and a job's log. It says which lines it did not read.

Exit codes: 0 ok, 1 warn, 2 fail, 3 unknown.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from gpufleet.cli import health_options
from gpufleet.common.inputs import read_lines
from gpufleet.errors import UserError
from gpufleet.explain import explain
from gpufleet.explain.readers import Explanation, explain_ports
from gpufleet.findings import JSON_SCHEMA, unknown, worst, worst_first
from gpufleet.hardware import Hardware
from gpufleet.health import show
from gpufleet.health.collect.adapters import read_ports


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="- for standard input")
    health_options.add_expectations(parser)


def run(arguments: argparse.Namespace) -> int:
    expected = health_options.expected(arguments) or Hardware()
    results = {file: _read(file, expected) for file in dict.fromkeys(arguments.files)}
    if arguments.expect_gpus and not any(result.counts_gpus for result in results.values()):
        summary = "--expect-gpus needs the output of nvidia-smi, and no file holds a list of GPUs"
        results[arguments.files[-1]].findings.append(unknown("gpu-count", summary))
    if arguments.expect_ports and not any(result.counts_ports for result in results.values()):
        summary = "--expect-ports needs the output of ibstat, and no file holds a list of ports"
        results[arguments.files[-1]].findings.append(unknown("ports", summary))
    status = worst(result.status for result in results.values())
    if arguments.json:
        findings = [
            {**finding.to_json(), "file": file}
            for file, result in results.items()
            for finding in worst_first(result.findings)
        ]
        files = {file: _to_json(result) for file, result in results.items()}
        document = {"schema": JSON_SCHEMA, "status": status.value, "findings": findings, "files": files}
        print(json.dumps(document, indent=2))
    else:
        for file, result in results.items():
            title = f"{file}: {'; '.join(result.contents)}" if result.contents else file
            print(show.details(result.status, title, result.findings))
            if result.unread:
                print(show.entry("note", *result.unread.describe()))
    return status.exit_code


def _read(file: str, expected: Hardware) -> Explanation:
    """An unreadable file must not hide a fault in another."""
    try:
        if Path(file).is_dir() and (ports := read_ports(Path(file))):
            return explain_ports(ports, expected)
        return explain(read_lines(file), expected)
    except (UserError, OSError) as error:
        return Explanation(findings=[unknown("input", str(error))])


def _to_json(result: Explanation) -> dict[str, object]:
    unread = result.unread.to_json() if result.unread else None
    return {"status": result.status.value, "contents": result.contents, "unread": unread}
