"""Keep the hosts' reports for the summary. As registered results they would be printed with every failure."""

from __future__ import annotations

import json
from collections.abc import Iterable

from gpufleet.modulefiles.model import HostReport

from .run_cache import run_file


def save(host: str, report: HostReport) -> None:
    run_file(f"modulefiles-{host}.json").write_text(json.dumps(report))


def load(hosts: Iterable[str]) -> dict[str, HostReport]:
    no_report = HostReport(error="Ansible's own message is above.")
    files = {host: run_file(f"modulefiles-{host}.json") for host in hosts}
    return {
        host: HostReport.from_json(json.loads(file.read_text())) if file.exists() else no_report
        for host, file in files.items()
    }
