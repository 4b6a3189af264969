"""Make the inventory's files, and add them to a folder without overwriting anything."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from gpufleet.admin.importing.inventory import Commented, Inventory, Variables
from gpufleet.admin.importing.write import hosts_file, variables_file
from gpufleet.admin.writing import File, add_missing
from gpufleet.errors import UserError
from gpufleet.slurm.conf import keys

VAULT = "group_vars/all/vault.yml"

_NOT_READ_BY_ANSIBLE = (".bak", ".cfg", ".md", ".orig", ".retry", ".rst", ".txt", "~")
_PROFILES = """\
What each kind of node has, as far as the imported files say. playbooks/draft-profiles.yml measures the rest.
A group's slurm_node_settings keep its line in slurm.conf as it was: null leaves out what the profile would add."""
_BASE_COMMENT = "These settings keep playbooks/site.yml from changing the hosts' names and /proc."
_BASE = {
    "base_set_host_names": Commented(False, "The hosts keep their names and their /etc/hosts."),
    "base_hide_processes": Commented(False, "With true, users see only their own processes."),
}


def of(inventory: Inventory) -> dict[str, File]:
    slurm, secrets = _without_secrets(inventory.slurm)
    by_name: dict[str, tuple[Variables, str]] = {
        "group_vars/all/base.yml": (_BASE, _BASE_COMMENT),
        "group_vars/all/profiles.yml": ({"gpufleet_profiles": inventory.profiles}, _PROFILES),
        "group_vars/all/slurm.yml": (slurm, "null removes a gpufleet default that the cluster did not have."),
        VAULT: (secrets, "Encrypt this file with ansible-vault before you commit it."),
        **{f"group_vars/{group}.yml": (own, "") for group, own in inventory.group_vars.items()},
        **{f"host_vars/{host}.yml": (own, "") for host, own in inventory.host_vars.items()},
    }
    texts = {"hosts.ini": hosts_file.text(inventory)}
    texts |= {name: variables_file.text(own, comment) for name, (own, comment) in by_name.items() if own}
    return {name: File(text.encode(), 0o600 if name == VAULT else 0o666) for name, text in texts.items()}


def _without_secrets(slurm: Variables) -> tuple[Variables, Variables]:
    settings, secrets = dict(slurm.get("slurm_settings", {})), {}
    for key, value in settings.items():
        if isinstance(value, (str, int)) and keys.is_secret(key, str(value)):
            name = f"vault_slurm_{key.lower()}"
            settings[key], secrets[name] = variables_file.Reference(name), str(value)
    return {**slurm, "slurm_settings": settings} if secrets else slurm, secrets


def write(folder: Path, files: Mapping[str, File]) -> list[str]:
    """Writes all files or none. Returns the names of the new ones."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise UserError(f"{folder}: is a file. Give --into a new folder.")
    if folder.parent.name == "inventory" and os.path.lexists(folder.parent / "hosts.ini"):
        raise UserError(
            f"{folder}: is inside an inventory, so Ansible would read its hosts without their variables. "
            f"Give --into {folder.parent}, or a folder outside it."
        )
    try:
        placed = {_free_name(folder, name): file for name, file in files.items()}
        conflicts = [path for path in _conflicts(folder, placed) if not _is_blank(path)]
    except OSError as error:
        raise UserError(f"{error.filename}: {error.strerror}. Give --into another folder.") from error
    if conflicts:
        raise UserError(
            f"{conflicts[0]}: already exists, and Ansible would mix it with the import. Nothing was written. "
            "Give --into a new folder."
        )
    return add_missing(folder, placed)


def _free_name(folder: Path, name: str) -> str:
    """A fresh clone and `gpufleet init` have files of these names, which hold only comments."""
    path = PurePosixPath(name)
    return str(path.with_stem(f"{path.stem}-imported")) if _is_blank(folder / name) else name


def _conflicts(folder: Path, files: Mapping[str, File]) -> Iterator[Path]:
    """Lists other hosts files, files with our names but other content, and files that our group_vars/all would hide."""
    for name, file in files.items():
        path = folder / name
        if os.path.lexists(path) and not (path.is_file() and path.read_bytes() == file.content):
            yield path
    for path in sorted(folder.glob("[!.]*")):
        if path.name not in (*files, "group_vars", "host_vars") and not path.name.endswith(_NOT_READ_BY_ANSIBLE):
            yield path
    yield from sorted(folder.glob("group_vars/all.*"))


def _is_blank(path: Path) -> bool:
    """A group's or a host's file never counts as blank, because ours cannot take another name."""
    if not path.is_file() or path.parent.name in ("group_vars", "host_vars"):
        return False
    lines = (line.strip() for line in path.read_bytes().splitlines())
    return all(line in (b"", b"---") or line.startswith(b"#") for line in lines)
