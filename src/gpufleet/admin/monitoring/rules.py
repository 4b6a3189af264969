"""Turn roles/prometheus/files/rules.yml into a Prometheus rule file: fill in its placeholders and runbook links."""

from __future__ import annotations

from typing import Any

import yaml

from gpufleet.admin import shipped
from gpufleet.admin.inventory.written import LOADER
from gpufleet.admin.monitoring.active_host import from_active_host

_MAINTENANCE_ALERT = "NodeInMaintenance"
_QUIET_NODES = "(node:gpufleet_excused or node:gpufleet_asleep)"
_SIZE_ALERT = "HistoryNearlyFull"
_SERVICE_HAS_RUN = "gpufleet_controller_timestamp_seconds or gpufleet_health_checked_timestamp_seconds"

_HOSTS = {
    "CONTROLLER_HOSTS": 'job="node",roles=~".*slurm_controller.*"',
    "FIRST_HOST": 'job="node",roles=~".*slurm_controller.*",roles!~".*standby.*"',
    "STANDBY_HOST": 'job="node",roles=~".*standby.*"',
}

# The values of an alert's `source`, each with the condition that is true while that source says nothing.
# A condition reads the same file as its alerts. A recorded series could be one scrape behind, and end an alert.
_WHILE_SILENT = {
    "node": 'and on (node) up{job="node"} == 0',
    "agent": "and on (node) up unless on (node) node:gpufleet_fresh",
    "backup": "and on (node) up unless on (node) gpufleet_backup_max_age_seconds",
    "benchmark": "unless on () gpufleet_benchmark_status",
    "controller": "unless on () gpufleet_controller_ok == 1",  # until it has read Slurm, it lists no node
    "job-events": "unless on () gpufleet_job_events_last_day",
    "slurm": "unless on () gpufleet_slurm_up == 1",
    "server": "and on (job) up == 0",
}

# The text is queried when the alert is sent. As a label, it would make a new alert whenever a number in it changed.
_FINDINGS = (
    "{{ range $i, $found := printf `node:gpufleet_finding{node=%%q,%s}` $labels.node | query | sortByLabel `summary` }}"
    "{{ if $i }}; {{ end }}{{ $found.Labels.summary }}"
    "{{ if ne $found.Labels.action `none` }} (next: {{ $found.Labels.action }}){{ end }}{{ end }}"
)
_JOBS_HIT = (
    "{{ range $i, $job := printf `gpufleet_job_hit_info{node=%q}` $labels.node | query | sortByLabel `job_id` }}"
    "{{ if lt $i 10 }}{{ if $i }},{{ else }}. It hit{{ end }}"
    " job {{ $job.Labels.job_id }} of {{ $job.Labels.user }} ({{ $job.Labels.outcome }})"
    "{{ else if eq $i 10 }}, and more{{ end }}{{ end }}"
)
_TROUBLE = (
    "{{ range $i, $found := printf `gpufleet_job_trouble_info{job_id=%%q,trouble=%%q}` $labels.job_id `%s` | query"
    " | sortByLabel `detail` }}{{ if lt $i 10 }}{{ if $i }};{{ else }}:{{ end }} {{ $found.Labels.detail }}{{ end }}"
    "{{ if eq $found.Labels.trouble `hang` }} ({{ $found.Labels.outcome }}){{ end }}{{ end }}"
)


def document(
    alert_after_s: int,
    idle_s: int,
    runbook_url: str,
    expects_service: bool = True,
    has_size_limit: bool = False,
    scrape_s: int = 15,
) -> dict[str, Any]:
    """One group, so that each rule sees what those before it have just recorded."""
    text = shipped.path_of("roles/prometheus/files/rules.yml").read_text(encoding="utf-8")
    text = text.replace("ALERT_AFTER", f"{alert_after_s}s").replace("IDLE_AFTER", f"{idle_s}s")
    text = text.replace("JOBS_WAIT", f"{2 * scrape_s + 10}s")
    text = text.replace(" IF_EXPECTED", "" if expects_service else f" and on () ({_SERVICE_HAS_RUN})")
    for placeholder, matchers in _HOSTS.items():
        text = text.replace(placeholder, matchers)
    entries = [entry for entry in yaml.load(text, LOADER) if not (has_size_limit and entry.get("alert") == _SIZE_ALERT)]
    rules = [_alert(entry, runbook_url) if "alert" in entry else _record(entry) for entry in entries]
    return {"groups": [{"name": "gpufleet", "rules": rules}]}


def _record(entry: dict[str, Any]) -> dict[str, Any]:
    return {**entry, "expr": from_active_host(entry["expr"])}


def _alert(entry: dict[str, Any], runbook_url: str) -> dict[str, Any]:
    name, findings = entry["alert"], entry.get("findings")
    expression = entry["expr"].replace("FINDINGS", f"node:gpufleet_finding{{{findings}}}")
    summary = entry["summary"].replace("FINDINGS", _FINDINGS % findings)
    summary = summary.replace("TROUBLE", _TROUBLE % entry.get("trouble"))
    if entry.get("names_jobs"):
        summary += _JOBS_HIT
        if "for" not in entry:
            expression = f"({expression}) unless on (node) (node:gpufleet_awaits_jobs unless on (node) FIRING)"
    if "source" in entry:
        expression = f"({expression}) or (FIRING {_WHILE_SILENT[entry['source']]})"
    firing = f'(-max without (alertname, alertstate, severity) (ALERTS{{alertname="{name}", alertstate="firing"}}))'
    expression = from_active_host(expression.replace("FIRING", firing))
    return {
        "alert": name,
        "expr": expression if name == _MAINTENANCE_ALERT else f"({expression}) unless on (node) {_QUIET_NODES}",
        "for": entry.get("for", "0s"),
        "labels": {"severity": entry["severity"]},
        "annotations": {
            "summary": from_active_host(summary),
            "runbook_url": f"{runbook_url}#{name.lower()}",
        },
    }
