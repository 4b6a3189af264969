"""Render the inventory, and compare the result with the original."""

from __future__ import annotations

from collections.abc import Iterator

from gpufleet.admin.importing.carry.whole import Carried
from gpufleet.admin.importing.inventory import Inventory, without_comments
from gpufleet.admin.importing.read.original import Original
from gpufleet.admin.importing.read.recognition import SLURM
from gpufleet.admin.importing.remarks import Remark
from gpufleet.admin.slurm.cluster import describe
from gpufleet.admin.slurm.render import render
from gpufleet.common import data
from gpufleet.errors import UserError
from gpufleet.slurm.conf.differences import differences
from gpufleet.slurm.conf.model import FILE_NAMES
from gpufleet.slurm.setup.systems import SYSTEMS


def changes(original: Original, carried: Carried) -> Iterator[Remark]:
    try:
        new = _rendered(carried.inventory)
    except UserError as error:
        raise UserError(f"{original.sources[SLURM].name} does not fit an inventory. {error}") from error
    old = {kind: original.text(kind) for kind in FILE_NAMES if kind not in carried.kept}
    for difference in differences(old, new):
        subject = (difference.kind, difference.names[0]) if difference.kind else (difference.key, "")
        file = difference.file if original.has(difference.file) else SLURM
        yield Remark(original.place(*subject, kind=file), f"a takeover would change {difference}")


def _rendered(inventory: Inventory) -> dict[str, str]:
    defaults = data.load("roles/slurm/defaults/main.yml")
    variables = {**defaults, **without_comments(inventory.slurm), "gpufleet_profiles": inventory.profiles}
    groups = {name: inventory.members(name) for name in (*inventory.groups, *inventory.children)}
    return render(describe(variables, groups, inventory.variables_by_host()), SYSTEMS["Debian"])
