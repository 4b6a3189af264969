"""Keep the hosts' reports for the summary. As registered results they would be printed with every failure."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from ansible import constants

from gpufleet.modulefiles.model import HostReport


def save(host: str, report: HostReport) -> None:
    _path(host).write_text(json.dumps(report))


def load(hosts: Iterable[str]) -> dict[str, HostReport]:
    no_report = HostReport(error="Ansible's own message is above.")
    return {
        host: HostReport.from_json(json.loads(_path(host).read_text())) if _path(host).exists() else no_report
        for host in hosts
    }


def _path(host: str) -> Path:
    """Ansible removes this folder when the run ends."""
    return Path(constants.DEFAULT_LOCAL_TMP, f"gpufleet-modulefiles-{quote(host, safe='')}.json")
