"""Put power saving's files on a host, or take them away."""

from __future__ import annotations

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gpufleet.power.identity import UUIDS_FILE
from gpufleet.power.settings import SETTINGS_FILE
from gpufleet.slurm.setup.conf_files import slurm_user
from gpufleet.slurm.setup.host import Changes, is_foreign
from gpufleet.slurm.sleep import notes_folder


def install(request: Mapping[str, Any]) -> dict[str, Any]:
    """`files` maps paths to their content, or to None. Only the controller gets `settings`."""
    changes = Changes(request)
    for name, content in request["files"].items():
        path, existed = Path(name), Path(name).exists()
        if is_foreign(path):  # the site saves power in its own way
            continue
        if content is None:
            changes.remove(path)
        else:
            changes.missing_folder(path.parent)
        mode = 0o755 if content and content.startswith("#!") else 0o644
        has_changed = existed if content is None else changes.write(path, content, mode)
        if has_changed and path.is_relative_to("/etc/systemd"):
            changes.run("systemctl", "daemon-reload")
    if request["settings"]:
        user = slurm_user()
        changes.folder(notes_folder(), owner=user)
        changes.folder(SETTINGS_FILE.parent)
        changes.write(SETTINGS_FILE, json.dumps(request["settings"], indent=1, sort_keys=True).encode(), 0o400, user)
    else:
        # Not changes.remove, whose diff would show the passwords.
        if SETTINGS_FILE.exists() and changes.record(f"remove {SETTINGS_FILE}"):
            SETTINGS_FILE.unlink()
        changes.remove(UUIDS_FILE)
        if notes_folder().exists() and changes.record(f"remove {notes_folder()}"):
            shutil.rmtree(notes_folder())
    return changes.result()
