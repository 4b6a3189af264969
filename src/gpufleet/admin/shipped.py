"""Find and load the files that come with the collection, with the site's own changes merged in."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from gpufleet.admin import overrides
from gpufleet.admin.yaml_files import read_yaml
from gpufleet.errors import UserError


def root() -> Path:
    """Return the collection's folder: beside this package if a wheel was installed, otherwise the clone."""
    packages = Path(__file__).resolve().parents[2]
    installed = packages / "ansible_collections/gpufleet/cluster"
    return installed if installed.is_dir() else packages.parent


def layers(name: str) -> list[Path]:
    """Return the shipped file or folder, then the site's if it has one. `name` is like health-check/xid.yml."""
    own = overrides.find(name, root())
    return [root() / name, *([own] if own else [])]


def path_of(name: str) -> Path:
    """For a file that is not merged, return the site's if it has one. For a folder, always return the shipped one."""
    paths = layers(name)
    return paths[-1] if paths[-1].is_file() else paths[0]


def load(name: str) -> Any:
    """Return the merged content. It passes through JSON, so keys are strings here as they are on a host."""
    shipped, *own = layers(name)
    content = json.loads(as_json(shipped))
    return overrides.merged(content, json.loads(as_json(own[0])), own[0]) if own else content


def as_json(path: Path, kind_of_file: str = "") -> str:
    """The file's name decides how values without quotes are read. Give `kind_of_file` if the name is free."""
    try:
        return json.dumps(read_yaml(path, (kind_of_file or path.name,)), default=str)
    except TypeError as error:
        raise UserError(f"{path}: a key is neither text nor a number ({error}). Correct it.") from error
