"""Keep the settings of the old grafana.ini that Grafana needs to find and to decrypt its stored data."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from gpufleet.common.files import text_of

SECRET_KEY = "/etc/grafana/gpufleet-secret-key"

_KEPT = re.compile(r"security\.(secret_key|\w*encryption\w*)|database\.\w+|paths\.(data|plugins)")
_DATA = "/var/lib/grafana"
_ENVIRONMENT_FILES = ("/etc/default/grafana-server", "/etc/sysconfig/grafana-server")

Sections = dict[str, dict[str, str]]


def as_text(heading: str, sections: Mapping[str, Mapping[str, str]]) -> str:
    lines = [heading]
    for section, values in sections.items():
        lines += ["", f"[{section}]", *(f"{key} = {value}" for key, value in values.items())]
    return "\n".join(lines) + "\n"


def with_kept_settings(old_text: str, new_text: str) -> str:
    """The new settings win. A Grafana that has data but no secret_key must keep using its built-in key."""
    sections, old = _read(new_text), _read(old_text)
    for section, values in old.items():
        for key, value in values.items():
            if value and _KEPT.fullmatch(f"{section}.{key}"):
                sections.setdefault(section, {}).setdefault(key, value)
    if not _has_data(old):
        sections["security"].setdefault("secret_key", f"$__file{{{SECRET_KEY}}}")
    return as_text(new_text.partition("\n")[0], sections)


def _read(text: str) -> Sections:
    """Values stay as they are written, with their quotes and variables, which configparser would change."""
    sections: Sections = {}
    values: dict[str, str] = {}
    for line in map(str.strip, text.splitlines()):
        if heading := re.match(r"\[(.*?)\]", line):
            values = sections.setdefault(heading[1], {})
        elif setting := re.fullmatch(r"([^#;=:][^=:]*?)\s*[=:]\s*(.*)", line):
            values[setting[1]] = setting[2]
    return sections


def _has_data(old: Sections) -> bool:
    """A database in another place cannot be checked, so it is assumed to have data."""
    environment = "\n".join(text_of(Path(path)) for path in _ENVIRONMENT_FILES)
    folders = [_DATA, *re.findall(r"""^DATA_DIR=["']?([^"'\n]+)""", environment, re.MULTILINE)]
    is_elsewhere = (
        old.get("database") or "data" in old.get("paths", {}) or re.search(r"(?m)^GF_(DATABASE|PATHS)_", environment)
    )
    return bool(is_elsewhere) or any(Path(folder, "grafana.db").exists() for folder in folders)
