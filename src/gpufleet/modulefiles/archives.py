"""Install a library's entries of modulefiles_install, then publish the library."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from gpufleet.errors import UserError
from gpufleet.modulefiles import versions
from gpufleet.modulefiles.model import ARCHIVE_RECORD, LIVE, Archive, Library, ModuleOutcome, Request, State
from gpufleet.modulefiles.publish import Publisher, attempt


def install_and_publish(
    library: Library, missing: Sequence[Archive], request: Request, publisher: Publisher
) -> list[ModuleOutcome]:
    archives = [archive for archive in request.archives if archive.library == library.name]
    outcomes, pending = [], []
    for archive in archives:
        if archive in missing:
            outcomes += attempt(library.name, archive.version, partial(_install, archive, library, request, publisher))
            if request.check_mode or outcomes[-1].state is State.FAILED:
                pending.append(archive.version)
    return outcomes + [_compared_with_archive(outcome, archives, request) for outcome in publisher.run(pending)]


def _install(archive: Archive, library: Library, request: Request, publisher: Publisher) -> list[ModuleOutcome]:
    from gpufleet.modulefiles.unpack import install  # slow to import, and most runs install nothing

    if archive.problem:
        raise UserError(archive.problem)
    if not request.check_mode:
        install(archive, library, request.root_of(archive), publisher.verify_unpacked)
    return [ModuleOutcome(library.name, archive.version, State.INSTALLED)]


def _compared_with_archive(outcome: ModuleOutcome, archives: Sequence[Archive], request: Request) -> ModuleOutcome:
    """Fail a version whose folder came from another archive. The folder is never replaced, as jobs may use it."""
    for archive in archives if outcome.state in LIVE else ():
        if outcome.version not in (archive.version, versions.of_folder(archive.version, archive.library)):
            continue
        root, named = request.root_of(archive), versions.cuda_in(archive.source.rpartition("/")[2])
        is_other = bool(outcome.cuda) and named not in (0, outcome.cuda)  # the only test if there is no record
        with suppress(FileNotFoundError, ValueError, KeyError):
            is_other = json.loads((root / ARCHIVE_RECORD).read_bytes())["sha256"] != archive.sha256
        if is_other:
            return outcome._replace(
                state=State.FAILED,
                detail=f"{root} is from another archive than {archive.source}. Give the new one a version of its own, "
                f"like {outcome.version}-2, or move the folder away while no job uses it.",
            )
    return outcome
