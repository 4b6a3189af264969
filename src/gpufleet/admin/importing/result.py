"""Run one import: take the names of the files, and return the files to write and the messages to show."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from gpufleet.admin.importing.convert import addresses
from gpufleet.admin.importing.convert.cluster import Conversion, convert
from gpufleet.admin.importing.messages import Message
from gpufleet.admin.importing.read import sources
from gpufleet.admin.importing.read.file_kinds import SLURM
from gpufleet.admin.importing.read.original import Original, parse_original
from gpufleet.admin.importing.review import cluster_warnings, comparison, safety
from gpufleet.admin.importing.write import files
from gpufleet.admin.site.writing import File


@dataclass(frozen=True)
class ImportResult:
    original: Original
    conversion: Conversion
    files: dict[str, File]
    ignored_files: list[Message]
    changes: list[Message]  # in what the files mean to Slurm
    warnings: list[Message]
    less_safe: list[Message]
    reminders: list[Message]


def of(names: Sequence[str]) -> ImportResult:
    found, ignored_files = sources.read(names)
    original = parse_original(found)
    conversion = convert(original)
    return ImportResult(
        original=original,
        conversion=conversion,
        files=files.of(conversion.inventory),
        ignored_files=ignored_files,
        changes=list(comparison.changes(original, conversion)) if original.has(SLURM) else [],
        warnings=list(cluster_warnings.warnings(original, conversion.devices)),
        less_safe=list(safety.less_safe(original)),
        reminders=list(addresses.unreachable(original, conversion.inventory)) if original.has(SLURM) else [],
    )
