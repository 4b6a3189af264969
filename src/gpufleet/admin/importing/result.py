"""One import, from the names of the files to all that it has to write and to say."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from gpufleet.admin.importing.carry import addresses
from gpufleet.admin.importing.carry.whole import Carried, carry
from gpufleet.admin.importing.read import sources
from gpufleet.admin.importing.read.original import Original, understood
from gpufleet.admin.importing.read.recognition import SLURM
from gpufleet.admin.importing.remarks import Remark
from gpufleet.admin.importing.review import doubts, proof, safety
from gpufleet.admin.importing.write import files
from gpufleet.admin.site.writing import File


@dataclass(frozen=True)
class Result:
    original: Original
    carried: Carried
    files: dict[str, File]
    passed_over: list[Remark]
    changes: list[Remark]  # in what the files mean to Slurm
    doubts: list[Remark]
    less_safe: list[Remark]
    cautions: list[Remark]


def of(names: Sequence[str]) -> Result:
    found, passed_over = sources.read(names)
    original = understood(found)
    carried = carry(original)
    return Result(
        original=original,
        carried=carried,
        files=files.of(carried.inventory),
        passed_over=passed_over,
        changes=list(proof.changes(original, carried)) if original.has(SLURM) else [],
        doubts=list(doubts.doubts(original, carried.devices)),
        less_safe=list(safety.less_safe(original)),
        cautions=list(addresses.unreachable(original, carried.inventory)) if original.has(SLURM) else [],
    )
