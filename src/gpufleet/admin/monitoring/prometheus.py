"""Write Prometheus's flags and files from roles/prometheus/files/ and the inventory."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import markdown

from gpufleet.admin import shipped
from gpufleet.admin.monitoring import flags, rules
from gpufleet.admin.monitoring.documents import as_yaml, checked_port, loopback, seconds, secret_file, web_config
from gpufleet.admin.monitoring.exporters import Targets
from gpufleet.admin.monitoring.merging import merged
from gpufleet.admin.monitoring.targets import Groups, Target
from gpufleet.errors import UserError
from gpufleet.monitoring import passwords, storage
from gpufleet.monitoring.service import File

UNIT = "prometheus"
FOLDER = "/etc/prometheus"
MAIN_FILE = f"{FOLDER}/prometheus.yml"

_LONGEST_INTERVAL_S = 120  # Prometheus forgets a series after five minutes without a sample
_INTERVAL_IF_REMOVED = "1m"  # Prometheus's own default
_SECTIONS_WITHOUT_SECRETS = {"global", "rule_files", "runtime", "scrape_config_files", "storage"}
_RUNBOOK_MARK = '<!DOCTYPE html>\n<html lang="en"><meta charset="utf-8"><title>gpufleet runbook</title>'
_RUNBOOK_STYLE = "body { font: 16px/1.5 sans-serif; max-width: 46em; margin: auto } :target { background: #fe9 }"


def files_read_at_start(settings: Mapping[str, Any], password_hash: str) -> list[File]:
    return [web_config("prometheus", password_hash), flags_file(settings)]


def flags_file(settings: Mapping[str, Any]) -> File:
    """The host adds the retention limits that the inventory does not set."""
    size, time = settings["prometheus_retention_size"], settings["prometheus_retention_time"]
    if time:
        seconds(settings, "prometheus_retention_time")
    if size and not re.fullmatch(r"[1-9][0-9]*[MGT]B", size):
        raise UserError(f"prometheus_retention_size is {size!r}. Give a size above 0, like 500MB or 20GB.")
    retention = {storage.RETENTION_TIME: time or None, storage.RETENTION_SIZE: size or None}
    return flags.file_for("prometheus", UNIT, settings, retention)


def password_files() -> list[File]:
    """Prometheus logs in to itself, to Alertmanager and to the controller's node_exporter."""
    return [secret_file(passwords.path_of(service), "prometheus") for service in passwords.SERVICES]


def files(
    settings: Mapping[str, Any], groups: Groups, targets: Mapping[str, Target], exporters: Targets | None = None
) -> list[File]:
    alerts = rules.document(
        alert_after_s=seconds(settings, "prometheus_alert_after"),
        idle_s=seconds(settings, "prometheus_idle_gpus_after"),
        scrape_s=seconds(settings, "prometheus_scrape_interval"),
        runbook_url=runbook_url(settings),
        expects_service=settings["prometheus_expect_health_service"],
        has_size_limit=bool(settings["prometheus_retention_size"])
        or storage.RETENTION_SIZE in flags.with_dashes(settings["prometheus_flags"]),
    )
    main = as_yaml(configuration(settings, groups, targets, exporters))
    check = ("promtool", "check", "config")
    return [
        File(f"{FOLDER}/pages/runbook.html", runbook_page(), mark=_RUNBOOK_MARK),
        File(f"{FOLDER}/rules/gpufleet.yml", as_yaml(alerts), check=("promtool", "check", "rules")),
        File(MAIN_FILE, main, check, group="prometheus", is_secret=_may_have_secrets(settings)),
    ]


def runbook_url(settings: Mapping[str, Any]) -> str:
    return settings["prometheus_runbook_url"] or f"http://{loopback(settings, 'prometheus_port')}/user/runbook.html"


def runbook_page() -> str:
    """Prometheus serves docs/runbook.md, so that the alerts' links work without internet."""
    text = shipped.path_of("docs/runbook.md").read_text(encoding="utf-8")
    body = markdown.markdown(text, extensions=["fenced_code", "tables", "toc"])  # toc gives each heading its id
    return f"{_RUNBOOK_MARK}\n<style>{_RUNBOOK_STYLE}</style>\n{body}\n</html>\n"


def _may_have_secrets(settings: Mapping[str, Any]) -> bool:
    """A password can be under any key, such as in a URL or a header, so the names of keys cannot decide."""
    has_exporter_settings = any(exporter.get("settings") for exporter in settings["prometheus_exporters"])
    return has_exporter_settings or not _SECTIONS_WITHOUT_SECRETS.issuperset(settings["prometheus_settings"])


def scrape_interval_s(settings: Mapping[str, Any]) -> int:
    """The interval in effect, which Grafana needs too. prometheus_settings wins over prometheus_scrape_interval."""
    name, own = "prometheus_scrape_interval", settings["prometheus_settings"].get("global", {})
    if own is None or (isinstance(own, dict) and "scrape_interval" in own):
        name = "prometheus_settings.global.scrape_interval"
        settings = {name: (own or {}).get("scrape_interval") or _INTERVAL_IF_REMOVED}
    if (interval_s := seconds(settings, name)) > _LONGEST_INTERVAL_S:
        raise UserError(f"{name} is {settings[name]}, which leaves gaps in the data. Give 2m at most.")
    return interval_s


def configuration(
    settings: Mapping[str, Any], groups: Groups, targets: Mapping[str, Target], exporters: Targets | None = None
) -> dict[str, Any]:
    scrape_interval_s(settings)  # refuses a wrong one
    if settings["prometheus_settings"].get("rule_files", []) is None:  # as in the prometheus.yml of every package
        raise UserError(
            "prometheus_settings.rule_files is empty, which would turn off all of gpufleet's alerts. "
            "Remove that key, or write `rule_files: [null]` if you want no alerts."
        )
    ours = _ours(settings, groups, targets, exporters or {})
    result = dict(merged(ours, settings["prometheus_settings"], "prometheus_settings"))
    for entry in result.get("alerting", {}).get("alertmanagers", ()):
        if isinstance(entry, dict):
            entry.pop("name", None)  # it is only for the merge, and Prometheus would refuse it
    return result


def _ours(
    settings: Mapping[str, Any], groups: Groups, targets: Mapping[str, Target], exporters: Targets
) -> dict[str, Any]:
    interval = settings["prometheus_scrape_interval"]
    controllers = groups.get("slurm_controller", ())
    static_configs = {
        "node": _static(target for host, target in targets.items() if host not in controllers),
        "node-with-password": _static(targets[host] for host in controllers),
        "prometheus": [{"targets": [loopback(settings, "prometheus_port")]}],
        "alertmanager": [{"targets": [loopback(settings, "alertmanager_port")]}],
    }
    ours: dict[str, Any] = shipped.load("roles/prometheus/files/prometheus.yml")
    ours["global"] = {"scrape_interval": interval, "evaluation_interval": interval, **ours["global"]}
    ours["alerting"]["alertmanagers"][0]["static_configs"] = static_configs["alertmanager"]
    jobs = ours["scrape_configs"]
    for job in jobs:
        job.setdefault("static_configs", static_configs.get(job["job_name"], []))
    for name, hosts in exporters.items():
        scrape = shipped.load(f"roles/{name}/files/scrape.yml")
        jobs.append({"job_name": name, **scrape, "static_configs": _static(hosts.values())})
    for exporter in settings["prometheus_exporters"]:
        if any(job["job_name"] == exporter["name"] for job in jobs):
            raise UserError(f"prometheus_exporters: the name {exporter['name']} is already in use. Choose another.")
        jobs.append(_exporter_job(exporter, groups, targets))
    return ours


def _exporter_job(exporter: Mapping[str, Any], groups: Groups, targets: Mapping[str, Target]) -> dict[str, Any]:
    name, hosts = exporter["name"], exporter["hosts"]
    if hosts not in groups and hosts not in groups.get("all", ()):
        raise UserError(f"prometheus_exporters: {name} runs on {hosts!r}, but the inventory has no such group or host.")
    port = checked_port(exporter["port"], f"prometheus_exporters: the port of {name}")
    chosen = [
        replace(targets[host], port=port) if host in targets else Target(host, port, {"node": host})
        for host in groups.get(hosts, [hosts])
    ]
    return {"job_name": name, "static_configs": _static(chosen), **(exporter.get("settings") or {})}


def _static(targets: Iterable[Target]) -> list[dict[str, Any]]:
    return [{"targets": [target.address], "labels": dict(target.labels)} for target in targets]
