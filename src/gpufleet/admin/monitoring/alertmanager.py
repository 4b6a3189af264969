"""Write Alertmanager's flags and files from roles/alertmanager/files/ and the inventory."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gpufleet.admin import shipped
from gpufleet.admin.monitoring import flags
from gpufleet.admin.monitoring.documents import as_yaml, loopback, seconds, web_config
from gpufleet.admin.monitoring.merging import merged
from gpufleet.admin.monitoring.targets import Groups
from gpufleet.errors import UserError
from gpufleet.monitoring import passwords
from gpufleet.monitoring.service import File

UNIT = "prometheus-alertmanager"

_AMTOOL_LOGIN = "/etc/prometheus/gpufleet-amtool-login.yml"
_KEYS_OF_EVERY_TYPE = ("type", "only_critical", "settings")
_REQUIRED_KEYS = {"slack": ("url",), "webhook": ("url",), "email": ("to", "from", "smarthost")}
_OPTIONAL_KEYS = {"slack": ("channel",), "webhook": ("token",), "email": ("username", "password", "require_tls")}


def files_read_at_start(settings: Mapping[str, Any], password_hash: str) -> list[File]:
    return [web_config("alertmanager", password_hash), flags.file_for("alertmanager", UNIT, settings, {})]


def files(settings: Mapping[str, Any], family: str) -> list[File]:
    """amtool works for every user who can read the password file."""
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


def warnings(settings: Mapping[str, Any], groups: Groups) -> Iterator[str]:
    controllers = groups.get("slurm_controller", ())
    if len(controllers) > 1 and controllers[0] in groups.get("monitoring", ()):
        yield (
            f"The monitoring runs on {controllers[0]}, so no alert is sent when the standby takes over from it. "
            "Put another host into the group monitoring."
        )
    if not (settings["alertmanager_receivers"] or settings["alertmanager_settings"].get("receivers")):
        yield "alertmanager_receivers is empty, so nobody is notified of alerts. See docs/monitoring.md."


def configuration(settings: Mapping[str, Any]) -> dict[str, Any]:
    ours = shipped.load("roles/alertmanager/files/alertmanager.yml")
    defaults = shipped.load("roles/alertmanager/files/receivers.yml")
    for key in ("group_wait", "group_interval", "repeat_interval"):
        ours["route"][key] = f"{seconds(settings, f'alertmanager_{key}')}s"
    routes = ours["route"].setdefault("routes", [])
    for number, entry in enumerate(settings["alertmanager_receivers"], 1):
        kind, name = entry["type"], f"{entry['type']}-{number}"
        where = f"alertmanager_receivers, entry {number} ({kind})"
        config = {**_destination(entry, where), **defaults[kind]}
        config = merged(config, entry.get("settings") or {}, f"{where}: settings")
        ours["receivers"].append({"name": name, f"{kind}_configs": [config]})
        matchers = {"matchers": ['severity="critical"']} if entry.get("only_critical") else {}
        routes.append({"receiver": name, **defaults["route"], **matchers})
    return dict(merged(ours, settings["alertmanager_settings"], "alertmanager_settings"))


def _destination(entry: Mapping[str, Any], where: str) -> dict[str, Any]:
    """The entry's address and login, under Alertmanager's names for them."""
    kind = entry["type"]
    given = {key: value for key, value in entry.items() if value is not None and key not in _KEYS_OF_EVERY_TYPE}
    _check(where, given, _REQUIRED_KEYS[kind], _OPTIONAL_KEYS[kind])
    if kind == "slack":
        return {"api_url": given.pop("url"), **given}
    if kind == "email":
        login = {f"auth_{key}": given.pop(key) for key in ("username", "password") if key in given}
        return {**given, **login}
    bearer = {"http_config": {"authorization": {"credentials": given["token"]}}} if "token" in given else {}
    return {"url": given["url"], **bearer}


def _check(where: str, given: Mapping[str, Any], required: Sequence[str], optional: Sequence[str]) -> None:
    """No message shows a value, because a URL is a secret too."""
    if missing := [key for key in required if not given.get(key)]:
        raise UserError(f"{where} lacks {', '.join(missing)}. Add it.")
    if unknown := [key for key in given if key not in (*required, *optional)]:
        raise UserError(f"{where} has unknown keys: {', '.join(unknown)}. Use {', '.join([*required, *optional])}.")
    if "url" in given and not re.fullmatch(r"https?://[^\s/]+\S*", given["url"]):
        raise UserError(f"{where}: url must begin with http:// or https://, and contain no space.")
    if "smarthost" in given and not re.fullmatch(r"\S+:[0-9]+", given["smarthost"]):
        raise UserError(f"{where}: smarthost must be HOST:PORT, like mail.example.org:587.")
