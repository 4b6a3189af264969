"""Refuse to replace a monitoring file that gpufleet did not write, unless the admin asks for that."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gpufleet.common import systemd
from gpufleet.common.files import text_of
from gpufleet.common.tools import has_tool, run_tool
from gpufleet.errors import UserError

# Grafana's package copies its sample into place, so the package manager does not know the file.
_SAMPLES = {"grafana.ini": Path("/usr/share/grafana/conf/sample.ini")}


def refuse(request: Mapping[str, Any]) -> None:
    """`marks` gives, for each path, how the file begins if gpufleet wrote it."""
    if request["unit"]:
        _refuse_own_command_line(request["unit"])
    paths = [path for path, mark in request["marks"].items() if is_foreign(Path(path), mark)]
    if not request["replace"] and (edited := [path for path in paths if not _is_package_default(Path(path))]):
        raise UserError(
            f"gpufleet did not write {', '.join(edited)}. See what would change with "
            "-e monitoring_replace_foreign_config=true --check --diff, then run without --check. "
            "The stored data stays, and a backup of each file is kept."
        )


def is_foreign(path: Path, mark: str) -> bool:
    return path.is_file() and not path.read_bytes().startswith(mark.encode())


def _is_package_default(path: Path) -> bool:
    content = path.read_bytes()
    if (sample := _SAMPLES.get(path.name)) and sample.is_file() and sample.read_bytes() == content:
        return True
    if has_tool("dpkg-query"):
        digest = hashlib.md5(content, usedforsecurity=False).hexdigest()
        return f" {path} {digest}" in run_tool("dpkg-query", "--show", "--showformat=${Conffiles}\n").stdout
    return hashlib.sha256(content).hexdigest() in run_tool("rpm", "--query", "--dump", "--file", str(path)).stdout


def _refuse_own_command_line(unit: str) -> None:
    """With such a unit, gpufleet would miss the old flags, or the service would miss the new ones and its password."""
    own = re.compile(
        rf"^\s*(ExecStart=(?!\S+ \$ARGS\s*$)|EnvironmentFile=(?!-?/etc/default/{unit}\s*$))\S", re.MULTILINE
    )
    for path in (systemd.UNITS / f"{unit}.service", *sorted(systemd.UNITS.glob(f"{unit}.service.d/*.conf"))):
        if path.is_file() and own.search(text_of(path)):
            raise UserError(
                f"{path} gives {unit} flags that gpufleet can neither keep nor replace. Move them into ARGS in "
                f"/etc/default/{unit}, remove them from that file, run systemctl daemon-reload, and run again."
            )
