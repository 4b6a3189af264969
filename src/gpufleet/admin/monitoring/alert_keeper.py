"""Write the program and the unit of the service that keeps the alerts firing while Prometheus does not answer."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from gpufleet.admin import shipped
from gpufleet.admin.monitoring.documents import NOTICE, loopback, seconds
from gpufleet.admin.monitoring.prometheus import runbook_url
from gpufleet.common.systemd import command_line
from gpufleet.monitoring import alert_keeper, passwords
from gpufleet.monitoring.service import File

UNIT = "gpufleet-alert-keeper"

_PROGRAM = f"/usr/local/lib/{UNIT}.py"


def files(settings: Mapping[str, Any]) -> list[File]:
    words = [_PROGRAM, f"--alert-after={seconds(settings, 'prometheus_alert_after')}"]
    for server in ("prometheus", "alertmanager"):
        words += [f"--{server}", loopback(settings, f"{server}_port"), passwords.path_of(server)]
    words.append(f"--runbook-url={runbook_url(settings)}")
    unit = shipped.path_of(f"roles/prometheus/files/{UNIT}.service").read_text(encoding="utf-8")
    return [
        File(_PROGRAM, f"{NOTICE}\n{inspect.getsource(alert_keeper)}"),
        File(f"/etc/systemd/system/{UNIT}.service", f"{NOTICE}\n{unit.replace('ARGUMENTS', command_line(words))}"),
    ]
