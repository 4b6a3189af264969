"""Build the files that a new site starts with. They are derived from the collection's own files where possible."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from gpufleet.admin import shipped
from gpufleet.admin.site import pin, playbooks
from gpufleet.admin.site.existing import Inventory
from gpufleet.admin.writing import File
from gpufleet.common.inputs import read_text
from gpufleet.errors import UserError

_TEMPLATES = Path(__file__).with_name("templates")
_ALL = "inventory/group_vars/all"
_SETTING = re.compile(r"^(?!---$|#|$)", re.MULTILINE)
_COMMENTED_SETTING = re.compile(r"^# (?=[a-z]+_\w+: )", re.MULTILINE)


def files_for(folder: Path, existing: Inventory | None) -> dict[str, File]:
    texts = {
        ".gitignore": _template("gitignore"),
        "README.md": _template("README.md"),
        "ansible.cfg": _ansible_cfg(),
        "requirements.txt": pin.requirements(pin.installed_origin()),
        **playbooks.entries(),
    }
    inventory = dict(existing.files) if existing else {}
    is_new = not has_inventory(folder)  # an existing inventory keeps its layout
    if is_new:
        texts |= _sample_settings()
        if not existing:
            texts["inventory/hosts.ini"] = _template("hosts.ini")
    if is_new or (folder / _ALL).is_dir():
        inventory = _with_all_as_a_folder(inventory)
    _refuse_different_files(folder, inventory)
    return {name: File(text.encode()) for name, text in texts.items()} | inventory


def has_inventory(folder: Path) -> bool:
    return any((folder / "inventory").glob("*"))


def remarks(folder: Path, existing: Inventory | None) -> Iterator[str]:
    """Yield a note for each problem in the files that were there before."""
    if folder.stat().st_mode & 0o002:
        yield f"Anybody can write to {folder}, so Ansible will ignore its ansible.cfg. Run: chmod o-w {folder}"
    if not any("gpufleet" in line for line in _lines_of(folder / "ansible.cfg")):
        yield (
            "Your ansible.cfg was kept. Check that it names your inventory, and copy forks and pipelining from "
            f"{shipped.path_of('ansible.cfg')}."
        )
    ignored = _lines_of(folder / ".gitignore")
    if lacking := [line for line in _lines_of(_TEMPLATES / "gitignore") if line not in ignored]:
        yield f"Your .gitignore lacks these lines, which keep secrets and results out of Git: {' '.join(lacking)}"
    for name, variable in existing.plain_secrets() if existing else ():
        yield f"{name} holds {variable} in plain text. Encrypt it with ansible-vault before you commit."
    if existing and existing.missing_groups:
        yield (
            f"The inventory lacks the groups {', '.join(existing.missing_groups)}. Modulefiles and the health check "
            "need none; for the later steps, nest your groups under them."
        )


def _template(name: str) -> str:
    return (_TEMPLATES / name).read_text(encoding="utf-8")


def _lines_of(path: Path) -> list[str]:
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines() if path.is_file() else []
    return [line.strip() for line in lines if line.strip() and not line.startswith("#")]


def _ansible_cfg() -> str:
    """Return the clone's ansible.cfg, without the paths that exist only in a clone."""
    text = re.sub(r"(?m)^collections_path *=.*\n", "", shipped.path_of("ansible.cfg").read_text(encoding="utf-8"))
    return re.sub(r"(?m)^inventory *=.*", "inventory = inventory\n# vault_password_file = .vault-password", text)


def _sample_settings() -> dict[str, str]:
    """Return the example's settings, commented out, so that none takes effect on a real cluster by accident."""
    samples = sorted(shipped.path_of("inventory/example/group_vars/all").glob("*.yml"))
    return {f"{_ALL}/{path.name}": _as_examples(path.read_text(encoding="utf-8")) for path in samples}


def _as_examples(settings: str) -> str:
    """Removing the "#" from an example's lines must leave valid YAML, also if the example was a comment already."""
    return _SETTING.sub("#", _COMMENTED_SETTING.sub("", settings).replace(": []\n#  - ", ":\n#  - "))


def _with_all_as_a_folder(inventory: dict[str, File]) -> dict[str, File]:
    """Move group_vars/all.yml into group_vars/all/. Ansible would ignore the file beside that folder."""
    if not any(name.startswith(f"{_ALL}/") for name in inventory):
        for name in (_ALL, f"{_ALL}.yml", f"{_ALL}.yaml", f"{_ALL}.json"):
            if name in inventory:
                return {(f"{_ALL}/{Path(name).name}" if key == name else key): file for key, file in inventory.items()}
    return inventory


def _refuse_different_files(folder: Path, inventory: dict[str, File]) -> None:
    """If such a file were silently kept, the admin would believe that the inventory had been copied."""
    for name, file in inventory.items():
        path = folder / name
        if os.path.lexists(path) and not (path.is_file() and _has_content(path, file)):
            raise UserError(f"{path}: exists, and differs from the file to copy there. Move it away and run again.")


def _has_content(path: Path, file: File) -> bool:
    return path.read_bytes() == file.content or read_text(path).encode() == file.content
