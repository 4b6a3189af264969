"""On the host: files that gpufleet did not write. They are replaced only on request, and never without a copy."""

from __future__ import annotations

import hashlib
import itertools
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gpufleet.common.files import write_atomically
from gpufleet.common.tools import attempt
from gpufleet.errors import UserError

_UNITS = Path("/etc/systemd/system")
# Grafana's package copies its sample into place, so the package manager does not know the file.
_SAMPLES = {"grafana.ini": Path("/usr/share/grafana/conf/sample.ini")}


def refuse(request: Mapping[str, Any]) -> None:
    """`marks` gives, for each path, how the file begins if it is ours."""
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


def back_up(path: Path) -> None:
    """An earlier backup is never replaced."""
    content = path.read_bytes()
    for number in itertools.count(1):
        copy = path.with_name(f"{path.name}.before-gpufleet{f'.{number}' if number > 1 else ''}")
        if not copy.exists():
            write_atomically(copy, content, 0o600)
        if copy.read_bytes() == content:
            return


def _is_package_default(path: Path) -> bool:
    content = path.read_bytes()
    if (sample := _SAMPLES.get(path.name)) and sample.is_file() and sample.read_bytes() == content:
        return True
    if shutil.which("dpkg-query"):
        digest = hashlib.md5(content, usedforsecurity=False).hexdigest()
        return f" {path} {digest}" in attempt(["dpkg-query", "--show", "--showformat=${Conffiles}\n"]).stdout
    return hashlib.sha256(content).hexdigest() in attempt(["rpm", "--query", "--dump", "--file", str(path)]).stdout


def _refuse_own_command_line(unit: str) -> None:
    """It would hide the old flags from us, or ours from the service: its password among them."""
    own = re.compile(
        rf"^\s*(ExecStart=(?!\S+ \$ARGS\s*$)|EnvironmentFile=(?!-?/etc/default/{unit}\s*$))\S", re.MULTILINE
    )
    for path in (_UNITS / f"{unit}.service", *sorted(_UNITS.glob(f"{unit}.service.d/*.conf"))):
        if path.is_file() and own.search(path.read_text(encoding="utf-8", errors="replace")):
            raise UserError(
                f"{path} gives {unit} flags that gpufleet can neither keep nor replace. Move them into ARGS in "
                f"/etc/default/{unit}, take them out of that file, run systemctl daemon-reload, and run again."
            )
