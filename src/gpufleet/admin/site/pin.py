"""Write and check the line in a site's requirements.txt that installs exactly this gpufleet."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from gpufleet import __version__
from gpufleet.errors import UserError

_HEADER = """\
# The gpufleet that this site runs. To upgrade, change the line and create .venv again, as README.md shows.
"""


def installed_origin() -> dict[str, Any]:
    """Return the source that pip installed from (PEP 610). It has no password, and is empty for a package index."""
    with suppress(metadata.PackageNotFoundError):
        return dict(json.loads(metadata.distribution("gpufleet").read_text("direct_url.json") or "{}"))
    return {}


def requirements(origin: Mapping[str, Any]) -> str:
    if commit := origin.get("vcs_info", {}).get("commit_id"):
        return f"{_HEADER}git+{origin['url']}@{commit}\n"  # after a name, Debian 12's pip refuses git+file:///
    if "archive_info" in origin:
        sha256 = origin["archive_info"].get("hashes", {}).get("sha256")
        return f"{_HEADER}gpufleet @ {origin['url']}{f'#sha256={sha256}' if sha256 else ''}\n"
    if origin:
        advice = "# A folder pins no version. Name a commit instead: git+URL@COMMIT\n"
        return f"{_HEADER}{advice}gpufleet @ {origin['url']}\n"
    advice = "# Install it with --no-index --find-links FOLDER: a gpufleet in a public index is somebody else's.\n"
    return f"{_HEADER}{advice}gpufleet=={__version__}\n"


def refuse_another_commit(site: Path, origin: Mapping[str, Any]) -> None:
    """Pip may keep the old code when two commits have one version number, and a colleague's .venv may be older."""
    file, installed = site / "requirements.txt", origin.get("vcs_info", {}).get("commit_id")
    if installed and file.is_file():
        line = rf"^[^#\n]*git\+{re.escape(origin['url'])}@([0-9a-f]{{40}})\b"
        pinned = re.search(line, file.read_text(encoding="utf-8-sig", errors="replace"), re.MULTILINE)
        if pinned and pinned[1] != installed:
            raise UserError(
                f"{file} pins gpufleet at {pinned[1][:12]}, but {installed[:12]} is installed. Correct the pin, "
                "or run: python3 -m venv --clear .venv && . .venv/bin/activate && pip install -r requirements.txt"
            )
