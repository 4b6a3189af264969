"""Alertmanager's flags and configuration: who hears of what, and how one cause makes one notification."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gpufleet.admin.monitoring.documents import as_yaml, flags_file, loopback, seconds, web_config
from gpufleet.admin.monitoring.rules import MAINTENANCE_ALERT
from gpufleet.errors import UserError
from gpufleet.monitoring import passwords
from gpufleet.monitoring.service import File

UNIT = "prometheus-alertmanager"

_AMTOOL_LOGIN = "/etc/prometheus/gpufleet-amtool-login.yml"
_NOBODY = "nobody"
_REQUIRED_KEYS = {"slack": ("url",), "webhook": ("url",), "email": ("to", "from", "smarthost")}
_OPTIONAL_KEYS = {"slack": ("channel",), "webhook": ("token",), "email": ("username", "password", "require_tls")}

# One fault of a node often raises several of these. Other alerts are grouped by name, as one cause hits many nodes.
_OF_ONE_NODE = 'alertname=~"HealthFailed|GpuMissing|GpuDoubleBitError"'
_EXPLAINS = {
    MAINTENANCE_ALERT: f'alertname!="{MAINTENANCE_ALERT}"',
    "NodeDown": f'alertname!~"NodeDown|{MAINTENANCE_ALERT}"',
    "HealthFailed": 'alertname=~"GpuMissing|HealthUnknown"',
    "LinkDown": 'alertname=~"LinkFlapping|RoceCongested"',
    "DiskFilling": 'alertname="DiskCheckFailed"',
}

_TITLE = "[{{ .Status }}] {{ or .GroupLabels.node .GroupLabels.alertname }}"
_SLACK_TEXT = (
    "{{ range .Alerts }}{{ if eq .Status `resolved` }}Resolved: {{ end }}"
    "{{ .Annotations.summary | reReplaceAll `&` `&amp;` | reReplaceAll `<` `&lt;` | reReplaceAll `>` `&gt;` }}"
    " <{{ .Annotations.runbook_url }}|runbook>\n{{ end }}"
)
_MAIL_TEXT = (
    "{{ range .Alerts }}[{{ .Status }}] {{ .Annotations.summary }}\n{{ .Annotations.runbook_url }}\n\n{{ end }}"
)


def files_read_at_start(settings: Mapping[str, Any], password_hash: str) -> list[File]:
    """An empty cluster address closes the gossip port, which is otherwise open to all."""
    address = loopback(settings, "alertmanager_port")
    words = [
        f"--web.listen-address={address}",
        f"--web.external-url=http://{address}/",
        f"--web.config.file={passwords.web_config_of('alertmanager')}",
        "--cluster.listen-address=",
    ]
    return [web_config("alertmanager", password_hash), flags_file(UNIT, words, keeps="alertmanager")]


def files(settings: Mapping[str, Any], family: str) -> list[File]:
    """amtool works for whoever may read the password."""
    amtool = {
        "alertmanager.url": f"http://{loopback(settings, 'alertmanager_port')}",
        "http.config.file": _AMTOOL_LOGIN,
    }
    text, check = as_yaml(configuration(settings)), ("amtool", "check-config")
    return [
        File("/etc/prometheus/alertmanager.yml", text, check, group="prometheus", is_secret=True),
        File(_AMTOOL_LOGIN, as_yaml(passwords.login_to("alertmanager"))),
        File("/etc/prometheus/amtool.yml" if family == "Debian" else "/etc/amtool/config.yml", as_yaml(amtool)),
    ]


def warnings(settings: Mapping[str, Any]) -> Iterator[str]:
    if not settings["alertmanager_receivers"]:
        yield "alertmanager_receivers is empty, so no alert reaches anybody. See docs/monitoring.md."


def configuration(settings: Mapping[str, Any]) -> dict[str, Any]:
    given = settings["alertmanager_receivers"]
    receivers = [_receiver(number, entry) for number, entry in enumerate(given, 1)]
    timing = {
        key: f"{seconds(settings[f'alertmanager_{key}'], f'alertmanager_{key}')}s"
        for key in ("group_wait", "group_interval", "repeat_interval")
    }
    routes = [_route(receiver["name"], entry.get("only_critical")) for receiver, entry in zip(receivers, given)]
    return {
        "route": {"receiver": _NOBODY, "group_by": ["alertname"], **timing, "routes": routes},
        "inhibit_rules": [
            {"source_matchers": [f'alertname="{cause}"', 'node!=""'], "target_matchers": [effects], "equal": ["node"]}
            for cause, effects in _EXPLAINS.items()
        ],
        "receivers": [{"name": _NOBODY}, *receivers],
    }


def _route(receiver: str, only_critical: bool | None) -> dict[str, Any]:
    return {
        "receiver": receiver,
        "matchers": ['severity="critical"' if only_critical else 'severity!="none"'],
        "continue": True,
        "routes": [{"matchers": [_OF_ONE_NODE], "group_by": ["node"]}],
    }


def _receiver(number: int, entry: Mapping[str, Any]) -> dict[str, Any]:
    kind = entry["type"]
    given = {key: value for key, value in entry.items() if value is not None and key not in ("type", "only_critical")}
    _check(f"alertmanager_receivers, entry {number} ({kind})", given, _REQUIRED_KEYS[kind], _OPTIONAL_KEYS[kind])
    if kind == "slack":
        config = {"api_url": given.pop("url"), **given, "title": _TITLE, "text": _SLACK_TEXT}
    elif kind == "email":
        login = {f"auth_{key}": given.pop(key) for key in ("username", "password") if key in given}
        config = {**given, **login, "headers": {"Subject": _TITLE}, "html": "", "text": _MAIL_TEXT}
    else:
        bearer = {"http_config": {"authorization": {"credentials": given["token"]}}} if "token" in given else {}
        config = {"url": given["url"], **bearer}
    return {"name": f"{kind}-{number}", f"{kind}_configs": [{**config, "send_resolved": True}]}


def _check(where: str, given: Mapping[str, Any], required: Sequence[str], optional: Sequence[str]) -> None:
    """No message quotes a value, since a URL is a secret too."""
    if missing := [key for key in required if not given.get(key)]:
        raise UserError(f"{where} lacks {', '.join(missing)}. Add it.")
    if foreign := [key for key in given if key not in (*required, *optional)]:
        raise UserError(f"{where} has no use for {', '.join(foreign)}. It takes {', '.join([*required, *optional])}.")
    if "url" in given and not re.fullmatch(r"https?://[^\s/]+\S*", given["url"]):
        raise UserError(f"{where}: url must begin with http:// or https://, and hold no space.")
    if "smarthost" in given and not re.fullmatch(r"\S+:[0-9]+", given["smarthost"]):
        raise UserError(f"{where}: smarthost must be HOST:PORT, like mail.example.org:587.")
