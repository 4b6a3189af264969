"""Render the inventory, and compare the result with the original."""

from __future__ import annotations

from collections.abc import Iterator

from gpufleet.admin.importing.convert.cluster import Conversion
from gpufleet.admin.importing.inventory import Inventory, without_comments
from gpufleet.admin.importing.messages import Message
from gpufleet.admin.importing.read.file_kinds import SLURM
from gpufleet.admin.importing.read.original import Original
from gpufleet.admin.slurm.cluster import describe
from gpufleet.admin.slurm.render import render
from gpufleet.common import data
from gpufleet.errors import UserError
from gpufleet.slurm.conf.differences import differences
from gpufleet.slurm.conf.model import FILE_NAMES
from gpufleet.slurm.setup.distributions import SYSTEMS


def changes(original: Original, conversion: Conversion) -> Iterator[Message]:
    try:
        new = _rendered(conversion.inventory)
    except UserError as error:
        raise UserError(f"{original.sources[SLURM].name} cannot be converted to an inventory. {error}") from error
    old = {kind: original.text(kind) for kind in FILE_NAMES if kind not in conversion.kept}
    for difference in differences(old, new):
        subject = (difference.kind, difference.names[0]) if difference.kind else (difference.key, "")
        file = difference.file if original.has(difference.file) else SLURM
        yield Message(original.place(*subject, kind=file), f"a takeover would change {difference}")


def _rendered(inventory: Inventory) -> dict[str, str]:
    defaults = data.load("roles/slurm/defaults/main.yml")
    variables = {**defaults, **without_comments(inventory.slurm), "gpufleet_profiles": inventory.profiles}
    groups = {name: inventory.members(name) for name in (*inventory.groups, *inventory.children)}
    return render(describe(variables, groups, inventory.variables_by_host()), SYSTEMS["Debian"])
