"""Find and load the files that come with the collection, with the site's own changes merged in."""

from __future__ import annotations

import json
import os
import re
import stat
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

from gpufleet.admin.yaml_files import read_yaml
from gpufleet.common.inputs import read_text
from gpufleet.errors import UserError

# A site keeps its changes in its own repository, under the same names.
_SITE_FOLDERS = ("health-check", "modulefiles", "benchmark")

# A site may already keep its own playbooks in folders with these names.
_PLAY = re.compile(r"^[- ] +(?:hosts|[\w.]*import_playbook):", re.MULTILINE)


def root() -> Path:
    """Return the collection's folder: beside this package if a wheel was installed, otherwise the clone."""
    packages = Path(__file__).resolve().parents[2]
    installed = packages / "ansible_collections/gpufleet/cluster"
    return installed if installed.is_dir() else packages.parent


def layers(name: str) -> list[Path]:
    """Return the shipped file or folder, then the site's if it has one. `name` is like health-check/xid.yml."""
    shipped, folder = root(), name.partition("/")[0]
    site = site_folder() if folder in _SITE_FOLDERS else None
    if site is None or site == shipped:  # a clone is its own site
        return [shipped / name]
    if folder != "modulefiles":  # there, any file name is the name of a library
        _refuse_unknown_files(site / folder, shipped / folder)
    return [shipped / name, site / name] if (site / name).exists() else [shipped / name]


def path_of(name: str) -> Path:
    """For a file that is not merged, return the site's if it has one. For a folder, always return the shipped one."""
    paths = layers(name)
    return paths[-1] if paths[-1].is_file() else paths[0]


def load(name: str) -> Any:
    """Return the merged content. It passes through JSON, so keys are strings here as they are on a host."""
    shipped, *own = layers(name)
    content = json.loads(_shipped_as_json(shipped, read_text(shipped)))
    return merged(content, json.loads(as_json(own[0])), own[0]) if own else content


@cache
def _shipped_as_json(path: Path, _text: str) -> str:
    """Parsing is slow, so a file is parsed again only when its text has changed."""
    return as_json(path)


def as_json(path: Path, kind_of_file: str = "") -> str:
    """The file's name decides how values without quotes are read. Give `kind_of_file` if the name is free."""
    try:
        return json.dumps(read_yaml(path, (kind_of_file or path.name,)), default=str)
    except TypeError as error:
        raise UserError(f"{path}: a key is neither text nor a number ({error}). Correct it.") from error


def site_folder() -> Path | None:
    """Return the folder of the ansible.cfg that Ansible would use, so that the command and the playbooks agree."""
    named = os.environ.get("ANSIBLE_CONFIG")
    if named and (config := Path(named).expanduser()).exists():
        return (config if config.is_dir() else config.parent).resolve()
    here = Path()
    if not os.access(here / "ansible.cfg", os.R_OK) or here.stat().st_mode & stat.S_IWOTH:
        return None
    return here.resolve()


def refuse_ignored_changes(playbook_folder: Path) -> None:
    """If a site's playbook ran from another folder, it would silently use the shipped rules, not the site's."""
    folder = playbook_folder.resolve()
    site = next((place for place in (folder, folder.parent) if (place / "ansible.cfg").exists()), None)
    if site and site not in (site_folder(), root()):
        for name in _SITE_FOLDERS:
            if any(path.name != "results" for path in (site / name).glob("[!.]*")):
                raise UserError(
                    f"{site / name} would be ignored, because Ansible is not using the ansible.cfg beside it. "
                    f"Run this in {site}, or set ANSIBLE_CONFIG={site}/ansible.cfg."
                )


def merged(shipped: Any, own: Any, path: Path) -> Any:
    """An entry's keys replace those of the entry with that name, and null removes it. A list's items go first."""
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
            raise UserError(
                f"{path}: {name} is empty, but gpufleet has no entry of that name. Fill it in or remove it."
            )
    return result


def _refuse_unknown_files(own: Path, shipped: Path) -> None:
    """Otherwise the rules in a misnamed file, such as xids.yml, would be silently ignored."""
    known = sorted(path.name for path in shipped.glob("*.yml"))
    for path in sorted(own.glob("[!.]*.y*ml")):
        if path.name not in known and not _PLAY.search(read_text(path)):
            names = get_close_matches(path.name, known, n=1, cutoff=0.8) or known
            raise UserError(f"{path}: gpufleet reads no such file. Rename it to {' or '.join(names)}, or move it away.")
