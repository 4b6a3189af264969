"""Prometheus's flags and files, from the role's variables and the inventory."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from gpufleet.errors import UserError
from gpufleet.monitoring import rules, runbook
from gpufleet.monitoring.documents import as_yaml, checked_port, flags_file, loopback, seconds
from gpufleet.monitoring.service import File
from gpufleet.monitoring.targets import HOST_LABELS, Groups, Target

FOLDER = "/etc/prometheus"
_OUR_JOBS = ("node", "prometheus", "alertmanager")
_LONGEST_INTERVAL_S = 120  # Prometheus forgets a series after five minutes without a sample

# The controller writes series about other nodes. They get that node's name, and lose the controller's labels.
_ABOUT_ANOTHER_NODE = {"source_labels": ["slurm_node"], "regex": "(.+)"}
_RELABELLING = [
    {**_ABOUT_ANOTHER_NODE, "target_label": "node"},
    *({**_ABOUT_ANOTHER_NODE, "target_label": label, "replacement": ""} for label in HOST_LABELS),
    {"action": "labeldrop", "regex": "slurm_node"},
]


def flags(settings: Mapping[str, Any]) -> File:
    """Neither the admin API nor the lifecycle API is turned on."""
    size, time = settings["prometheus_retention_size"], settings["prometheus_retention_time"]
    seconds(time, "prometheus_retention_time")
    if not re.fullmatch(r"[1-9][0-9]*[MGT]B", size):
        raise UserError(f"prometheus_retention_size is {size!r}. Give a size above 0, like 500MB or 20GB.")
    words = [
        f"--web.listen-address={loopback(settings, 'prometheus_port')}",
        f"--web.external-url=http://{loopback(settings, 'prometheus_port')}/",
        f"--web.user-assets={FOLDER}/pages",
        f"--storage.tsdb.retention.time={time}",
        f"--storage.tsdb.retention.size={size}",
    ]
    return flags_file("prometheus", words)


def files(settings: Mapping[str, Any], groups: Groups, targets: Mapping[str, Target]) -> list[File]:
    alerts = rules.document(
        patience_s=seconds(settings["prometheus_alert_after"], "prometheus_alert_after"),
        idle_s=seconds(settings["prometheus_idle_gpus_after"], "prometheus_idle_gpus_after"),
        runbook_url=settings["prometheus_runbook_url"]
        or f"http://{loopback(settings, 'prometheus_port')}/user/runbook.html",
        expects_service=settings["prometheus_expect_health_service"],
    )
    return [
        File(f"{FOLDER}/pages/runbook.html", runbook.as_html()),
        File(f"{FOLDER}/rules/gpufleet.yml", as_yaml(alerts), check=("promtool", "check", "rules")),
        File(
            f"{FOLDER}/prometheus.yml",
            as_yaml(configuration(settings, groups, targets)),
            check=("promtool", "check", "config"),
            group="prometheus",
            is_secret=any(exporter.get("settings") for exporter in settings["prometheus_exporters"]),
        ),
    ]


def configuration(settings: Mapping[str, Any], groups: Groups, targets: Mapping[str, Target]) -> dict[str, Any]:
    interval = settings["prometheus_scrape_interval"]
    if seconds(interval, "prometheus_scrape_interval") > _LONGEST_INTERVAL_S:
        raise UserError(f"prometheus_scrape_interval is {interval}, which leaves gaps. Give 2m at most.")
    names = [*_OUR_JOBS, *(exporter["name"] for exporter in settings["prometheus_exporters"])]
    if taken := sorted({name for name in names if names.count(name) > 1}):
        raise UserError(f"prometheus_exporters: the name {taken[0]} is taken. Choose another.")
    prometheus, alertmanager = ([{"targets": [loopback(settings, f"{name}_port")]}] for name in _OUR_JOBS[1:])
    return {
        "global": {"scrape_interval": interval, "evaluation_interval": interval},
        "rule_files": [f"{FOLDER}/rules/*.yml"],
        "alerting": {"alertmanagers": [{"static_configs": alertmanager}]},
        "scrape_configs": [
            {"job_name": "node", "metric_relabel_configs": _RELABELLING, "static_configs": _static(targets.values())},
            {"job_name": "prometheus", "static_configs": prometheus},
            {"job_name": "alertmanager", "static_configs": alertmanager},
            *(_exporter_job(exporter, groups, targets) for exporter in settings["prometheus_exporters"]),
        ],
    }


def _exporter_job(exporter: Mapping[str, Any], groups: Groups, targets: Mapping[str, Target]) -> dict[str, Any]:
    name, hosts = exporter["name"], exporter["hosts"]
    if hosts not in groups and hosts not in groups.get("all", ()):
        raise UserError(f"prometheus_exporters: {name} runs on {hosts!r}, which is no group or host of the inventory.")
    port = checked_port(exporter["port"], f"prometheus_exporters: the port of {name}")
    chosen = [
        Target(host, port, targets[host].labels if host in targets else {"node": host})
        for host in groups.get(hosts, [hosts])
    ]
    return {"job_name": name, "static_configs": _static(chosen), **(exporter.get("settings") or {})}


def _static(targets: Iterable[Target]) -> list[dict[str, Any]]:
    return [{"targets": [f"{_bracketed(each.host)}:{each.port}"], "labels": dict(each.labels)} for each in targets]


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host
