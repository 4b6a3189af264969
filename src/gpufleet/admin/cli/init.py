"""Create your site's own repository: an ansible.cfg, a commented inventory, and playbooks that import gpufleet's.
Nothing is overwritten, so after an upgrade it adds only the playbooks that are new.

examples:
  gpufleet init our-cluster
  gpufleet init our-cluster --inventory /etc/ansible/hosts
"""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path

from gpufleet.admin import shipped, writing
from gpufleet.admin.site import existing, skeleton
from gpufleet.common.words import counted
from gpufleet.errors import UserError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the folder; it is created if it does not exist")
    parser.add_argument(
        "-i",
        "--inventory",
        metavar="FILE",
        help="start from this INI or YAML inventory, with the group_vars and host_vars beside it "
        "(default: DIR/hosts.ini, if there is one)",
    )


def run(arguments: argparse.Namespace) -> int:
    folder: Path = arguments.folder
    source: str | None = arguments.inventory
    if folder.is_file():
        raise UserError(f"{folder}: is a file. To start from it, run: gpufleet init DIR -i {shlex.quote(str(folder))}")
    if source is None and (folder / "hosts.ini").is_file() and not skeleton.has_inventory(folder):
        source = str(folder / "hosts.ini")
    inventory = None if source is None else existing.read(source)
    files = skeleton.files_for(folder, inventory)
    written = writing.add_missing(folder, files)
    print(f"Wrote {counted(len(written), 'file')} in {folder.resolve()}.")
    if len(written) < len(files):
        print(f"Kept {counted(len(files) - len(written), 'file')} that existed already.")
        print("".join(f"  new: {name}\n" for name in sorted(written)), end="")
    if inventory:
        hosts = f"{counted(inventory.hosts, 'host')} from {'standard input' if source == '-' else source}"
        if any(name.startswith("inventory/") for name in written):
            print(f"Copied {hosts} into {folder / 'inventory'}. Edit them there.")
        else:
            print(f"{folder / 'inventory'} has the {hosts} already.")
    for remark in skeleton.remarks(folder, inventory):
        print(f"Note: {remark}")
    if "ansible.cfg" in written:
        print("\nNext:")
        if not folder.samefile("."):
            print(f"  cd {shlex.quote(str(folder))}")
        if "inventory/hosts.ini" in written and not inventory:
            print("  $EDITOR inventory/hosts.ini")
        print("  ansible-playbook playbooks/health-check.yml   # changes nothing")
    print(f"\nThe next steps are in {shipped.path_of('docs/adopt.md')}")
    return 0
