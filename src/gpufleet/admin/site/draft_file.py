"""Save the draft of the hardware profiles, and say whether Ansible will read it there."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from gpufleet.admin.site import writing
from gpufleet.errors import UserError


def save(text: str, name: str, sources: Sequence[str], check: bool) -> str:
    """Return a message for the admin. `sources` are the run's inventories."""
    inventories = [Path(source).resolve() for source in sources if os.path.exists(source)]  # noqa: PTH110
    folder = next((Path(os.path.relpath(path)) for path in inventories if path.is_dir()), Path())
    option = f"-e draft_file={folder / 'profiles.yml'}"
    if not name:
        return f"To use the draft, run this again with {option}"
    path = Path(name).expanduser()
    if path.suffix not in (".yml", ".yaml"):
        raise UserError(f"{path}: Ansible would not read it as YAML. Give draft_file a name that ends in .yml.")
    if {"group_vars", "host_vars"} & set(path.parts):
        raise UserError(f"{path}: the draft is an inventory, so it has no effect in that folder. Use {option}")
    if path.exists() and not (path.is_file() and path.read_bytes() == text.encode()):
        raise UserError(f"{path}: exists and differs, so it was left as it is. Give draft_file another name.")
    if check:
        return f"Without --check, the draft goes into {path}."
    writing.add_missing(path.parent, {path.name: writing.File(text.encode())})
    saved = f"The draft is in {path}. Read it before you rely on it."
    if any(path.resolve().is_relative_to(inventory) for inventory in inventories):
        return saved
    return f"{saved}\nThat is outside your inventory. Give both with -i, or the draft has no effect."
