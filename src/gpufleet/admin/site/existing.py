"""Read the inventory that a site already has, to copy it. This contacts no host and does not change the original."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gpufleet.admin.writing import File
from gpufleet.common.files import explained
from gpufleet.common.inputs import read_text
from gpufleet.errors import UserError

GROUPS = ("slurm_controller", "compute", "login", "monitoring")

_YAML_SUFFIXES = (".yml", ".yaml", ".json")
# A value that starts with ! or {{ comes from a vault. Comments are searched too, because Git stores them.
_PLAIN_SECRET = re.compile(
    r"""\b(\w*(?:pass|password|token|secret)|munge_key)["']?[ \t]*[=:][ \t]*["']?(?!\{\{)[^\s!"']"""
)


@dataclass(frozen=True)
class Inventory:
    files: dict[str, File]  # by their paths in the site
    hosts: int
    missing_groups: list[str]

    def plain_secrets(self) -> Iterator[tuple[str, str]]:
        """Yield the file and the variable of each secret that is not encrypted."""
        for name, file in self.files.items():
            found = _PLAIN_SECRET.findall(file.content.decode(errors="replace"))
            yield from ((name, variable) for variable in dict.fromkeys(found))


def read(source: str) -> Inventory:
    """`source` is an INI or YAML file, or - for INI on standard input."""
    path = Path(source)
    if path.is_dir():
        raise UserError(f"{source}: is a folder. Name the file that lists the hosts, such as {path / 'hosts.ini'}.")
    text = read_text(source)
    if text.startswith(("#!", "$ANSIBLE_VAULT")):
        raise UserError(f"{source}: is a script or encrypted. Leave out --inventory, and copy it into inventory/.")
    is_yaml = path.suffix.lower() in _YAML_SUFFIXES or text.startswith("---")
    groups = _groups_in(text, "yaml" if is_yaml else "ini", source)
    if not groups["all"]:
        raise UserError(f"{source}: lists no host. Name another file, or leave out --inventory.")
    files = {f"inventory/hosts.{'yml' if is_yaml else 'ini'}": File(text.encode(), _mode_of(path))}
    if source != "-":
        files |= _variables_beside(path)
    return Inventory(files, groups["all"], [group for group in GROUPS if not groups.get(group)])


def _groups_in(text: str, kind: str, source: str) -> dict[str, int]:
    """Count the hosts in each group, with Ansible's own parser."""
    from ansible.errors import AnsibleError
    from ansible.inventory.data import InventoryData
    from ansible.parsing.dataloader import DataLoader
    from ansible.plugins.loader import inventory_loader

    inventory = InventoryData()
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, f"hosts.{kind}")
        copy.write_text(text, encoding="utf-8")
        try:
            inventory_loader.get(kind).parse(inventory, DataLoader(), str(copy))
            inventory.reconcile_inventory()
        except (AnsibleError, ValueError) as error:
            cause = str(error).replace(str(copy), source).strip().rstrip(".")
            raise UserError(f"{source}: Ansible cannot read it: {cause}. Correct it and run again.") from error
    return {name: len(group.get_hosts()) for name, group in inventory.groups.items()}


def _variables_beside(hosts: Path) -> dict[str, File]:
    """Read group_vars and host_vars as bytes, because some files are encrypted. They may say how Ansible logs in."""
    files = {}
    pending = [hosts.parent / folder for folder in ("group_vars", "host_vars") if (hosts.parent / folder).is_dir()]
    while pending:
        path = pending.pop()
        with explained(f"{path}: cannot be read", "Check its permissions."):
            if path.is_dir():
                pending += [child for child in path.iterdir() if not child.name.startswith(".")]
            else:
                files[f"inventory/{path.relative_to(hosts.parent)}"] = File(path.read_bytes(), _mode_of(path))
    return files


def _mode_of(path: Path) -> int:
    """A private file stays private. The copy is never executable, or Ansible would run it as a script."""
    return path.stat().st_mode & 0o666 | 0o600 if path.is_file() else 0o666
