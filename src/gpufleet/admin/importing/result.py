"""Run one import, and check that the inventory means the same to Slurm. Start reading here."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gpufleet.admin.importing.convert import addresses
from gpufleet.admin.importing.convert.cluster import Conversion
from gpufleet.admin.importing.inventory import Inventory, without_comments
from gpufleet.admin.importing.messages import Message
from gpufleet.admin.importing.read import sources
from gpufleet.admin.importing.read.original import Original
from gpufleet.admin.importing.read.sources import SLURM
from gpufleet.admin.importing.review import safety, warnings
from gpufleet.admin.importing.write import files
from gpufleet.admin.slurm.cluster import describe
from gpufleet.admin.slurm.render import render
from gpufleet.common import data
from gpufleet.errors import UserError
from gpufleet.slurm.conf.differences import differences
from gpufleet.slurm.conf.model import FILE_NAMES
from gpufleet.slurm.setup.distributions import SYSTEMS


class ImportResult:
    """The files to write and the messages to show. Nothing is written yet."""

    def __init__(self, file_names: Sequence[str]) -> None:
        found, self.ignored_files = sources.read(file_names)
        self.original = original = Original(found)
        self.conversion = conversion = Conversion(original)
        self.files = files.of(conversion.inventory)
        self.changes = list(_changes(original, conversion)) if original.has(SLURM) else []
        self.warnings = list(warnings.about(original, conversion.devices))
        self.less_safe = list(safety.less_safe(original))
        self.reminders = list(addresses.unreachable(original, conversion.inventory)) if original.has(SLURM) else []


def _changes(original: Original, conversion: Conversion) -> Iterator[Message]:
    """Render the inventory, and compare the result with the original."""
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
