"""A site's changes to the files that admins edit. They lie in its own repository, under the names that ours have."""

from __future__ import annotations

import os
import re
import stat
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from gpufleet.common.inputs import read_text
from gpufleet.errors import UserError

FOLDERS = ("health-check", "modulefiles", "benchmark")

# A repository that was there before gpufleet may keep its own playbooks in such folders.
_PLAY = re.compile(r"^[- ] +(?:hosts|[\w.]*import_playbook):", re.MULTILINE)


def site_folder() -> Path | None:
    """The folder of the ansible.cfg that Ansible would take, so that the command and the playbooks agree."""
    named = os.environ.get("ANSIBLE_CONFIG")
    if named and (config := Path(named).expanduser()).exists():
        return (config if config.is_dir() else config.parent).resolve()
    here = Path()
    if not os.access(here / "ansible.cfg", os.R_OK) or here.stat().st_mode & stat.S_IWOTH:
        return None
    return here.resolve()


def find(name: str, shipped_root: Path) -> Path | None:
    """The site's file or folder of that name. A clone is its own site, and overrides nothing."""
    folder = name.partition("/")[0]
    site = site_folder() if folder in FOLDERS else None
    if site is None or site == shipped_root:
        return None
    if folder != "modulefiles":  # where any name is a library's
        _refuse_strays(site / folder, shipped_root / folder)
    return site / name if (site / name).exists() else None


def refuse_to_miss(playbook_folder: Path, shipped_root: Path) -> None:
    """Run from another folder, a site's playbook would quietly put our rules in the place of the site's."""
    folder = playbook_folder.resolve()
    site = next((place for place in (folder, folder.parent) if (place / "ansible.cfg").exists()), None)
    if site and site not in (site_folder(), shipped_root):
        for name in FOLDERS:
            if any(path.name != "results" for path in (site / name).glob("[!.]*")):
                raise UserError(
                    f"{site / name} would be passed over, because Ansible has not taken the ansible.cfg beside it. "
                    f"Run this in {site}, or set ANSIBLE_CONFIG={site}/ansible.cfg."
                )


def merged(shipped: Any, own: Any, path: Path) -> Any:
    """In a mapping, an entry's keys replace those of its namesake, and null drops it. A list grows at its top."""
    if own is None:
        return shipped
    if type(own) is not type(shipped):
        shape = "a list" if isinstance(shipped, list) else "a mapping"
        raise UserError(f"{path}: must be {shape}, like the {path.name} that gpufleet ships. Correct it.")
    if isinstance(shipped, list):
        return [*own, *shipped]
    result = dict(shipped)
    for name, entry in own.items():
        if entry is not None:
            has_keys = isinstance(entry, dict) and isinstance(shipped.get(name), dict)
            result[name] = {**shipped[name], **entry} if has_keys else entry
        elif result.pop(name, None) is None:
            raise UserError(f"{path}: {name} is empty, but gpufleet has no such entry to drop. Fill it or remove it.")
    return result


def _refuse_strays(own: Path, shipped: Path) -> None:
    """The rules in xids.yml or my-rules.yml would never apply, and nothing would say so."""
    known = sorted(path.name for path in shipped.glob("*.yml"))
    for path in sorted(own.glob("[!.]*.y*ml")):
        if path.name not in known and not _PLAY.search(read_text(path)):
            names = get_close_matches(path.name, known, n=1, cutoff=0.8) or known
            raise UserError(f"{path}: gpufleet reads no such file. Rename it to {' or '.join(names)}, or move it away.")
