"""Prometheus's flags and files, from the role's variables and the inventory."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from gpufleet.admin.monitoring import rules, runbook
from gpufleet.admin.monitoring.documents import (
    as_yaml,
    checked_port,
    flags_file,
    loopback,
    seconds,
    secret_file,
    web_config,
)
from gpufleet.admin.monitoring.targets import HOST_LABELS, Groups, Target
from gpufleet.errors import UserError
from gpufleet.monitoring import passwords, storage
from gpufleet.monitoring.service import File

UNIT = "prometheus"
FOLDER = "/etc/prometheus"
_OUR_JOBS = ("node", "node-with-password", "prometheus", "alertmanager")
_LONGEST_INTERVAL_S = 120  # Prometheus forgets a series after five minutes without a sample

# The controller writes series about other nodes. They get that node's name, and lose the controller's labels.
_ABOUT_ANOTHER_NODE = {"source_labels": ["slurm_node"], "regex": "(.+)"}
_RELABELLING = [
    {**_ABOUT_ANOTHER_NODE, "target_label": "node"},
    *({**_ABOUT_ANOTHER_NODE, "target_label": label, "replacement": ""} for label in HOST_LABELS),
    {"action": "labeldrop", "regex": "slurm_node"},
]


def files_read_at_start(settings: Mapping[str, Any], password_hash: str) -> list[File]:
    """Neither the admin API nor the lifecycle API is turned on. The host adds the limits that are not stated."""
    size, time = settings["prometheus_retention_size"], settings["prometheus_retention_time"]
    if time:
        seconds(time, "prometheus_retention_time")
    if size and not re.fullmatch(r"[1-9][0-9]*[MGT]B", size):
        raise UserError(f"prometheus_retention_size is {size!r}. Give a size above 0, like 500MB or 20GB.")
    words = [
        f"--web.listen-address={loopback(settings, 'prometheus_port')}",
        f"--web.external-url=http://{loopback(settings, 'prometheus_port')}/",
        f"--web.user-assets={FOLDER}/pages",
        f"--web.config.file={passwords.web_config_of('prometheus')}",
        *(
            f"{flag}={limit}"
            for flag, limit in ((storage.RETENTION_TIME, time), (storage.RETENTION_SIZE, size))
            if limit
        ),
    ]
    return [web_config("prometheus", password_hash), flags_file(UNIT, words, keeps="prometheus")]


def password_files() -> list[File]:
    """Prometheus logs in to all three."""
    return [secret_file(passwords.path_of(service), "prometheus") for service in passwords.SERVICES]


def files(settings: Mapping[str, Any], groups: Groups, targets: Mapping[str, Target]) -> list[File]:
    alerts = rules.document(
        patience_s=seconds(settings["prometheus_alert_after"], "prometheus_alert_after"),
        idle_s=seconds(settings["prometheus_idle_gpus_after"], "prometheus_idle_gpus_after"),
        runbook_url=settings["prometheus_runbook_url"]
        or f"http://{loopback(settings, 'prometheus_port')}/user/runbook.html",
        expects_service=settings["prometheus_expect_health_service"],
        is_size_limit_stated=bool(settings["prometheus_retention_size"]),
    )
    return [
        File(f"{FOLDER}/pages/runbook.html", runbook.as_html(), mark=runbook.MARK),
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
    prometheus, alertmanager = (
        {**passwords.login_to(name), "static_configs": [{"targets": [loopback(settings, f"{name}_port")]}]}
        for name in ("prometheus", "alertmanager")
    )
    return {
        "global": {"scrape_interval": interval, "evaluation_interval": interval},
        "rule_files": [f"{FOLDER}/rules/*.yml"],
        "alerting": {"alertmanagers": [alertmanager]},
        "scrape_configs": [
            *_node_jobs(groups, targets),
            {"job_name": "prometheus", **prometheus},
            {"job_name": "alertmanager", **alertmanager},
            *(_exporter_job(exporter, groups, targets) for exporter in settings["prometheus_exporters"]),
        ],
    }


def _node_jobs(groups: Groups, targets: Mapping[str, Target]) -> list[dict[str, Any]]:
    """The password goes only to the hosts that ask for it: on any other, a user might get hold of the port."""
    controllers = groups.get("slurm_controller", ())
    others = [target for host, target in targets.items() if host not in controllers]
    return [
        {"job_name": "node", "metric_relabel_configs": _RELABELLING, "static_configs": _static(others)},
        {
            "job_name": "node-with-password",
            **passwords.login_to("node-exporter"),
            "relabel_configs": [{"target_label": "job", "replacement": "node"}],
            "metric_relabel_configs": _RELABELLING,
            "static_configs": _static(targets[host] for host in controllers),
        },
    ]


def _exporter_job(exporter: Mapping[str, Any], groups: Groups, targets: Mapping[str, Target]) -> dict[str, Any]:
    name, hosts = exporter["name"], exporter["hosts"]
    if hosts not in groups and hosts not in groups.get("all", ()):
        raise UserError(f"prometheus_exporters: {name} runs on {hosts!r}, which is no group or host of the inventory.")
    port = checked_port(exporter["port"], f"prometheus_exporters: the port of {name}")
    chosen = [
        replace(targets[host], port=port) if host in targets else Target(host, port, {"node": host})
        for host in groups.get(hosts, [hosts])
    ]
    return {"job_name": name, "static_configs": _static(chosen), **(exporter.get("settings") or {})}


def _static(targets: Iterable[Target]) -> list[dict[str, Any]]:
    return [{"targets": [f"{_bracketed(each.host)}:{each.port}"], "labels": dict(each.labels)} for each in targets]


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host
