"""Remove modules and move defaults. These changes wait for all hosts' reports, so they take a second SSH command."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from gpufleet.common.files import explained
from gpufleet.errors import UserError
from gpufleet.modulefiles import default_file, pkgconfig, render
from gpufleet.modulefiles.discover import names_in
from gpufleet.modulefiles.folder import Folder
from gpufleet.modulefiles.host import refresh_lmod_cache
from gpufleet.modulefiles.model import DEFAULT, HostReport, ModuleOutcome
from gpufleet.modulefiles.verification_cache import VerificationCache


def apply(fields: Sequence[Any]) -> None:
    """Make the changes that admin/modulefiles/decisions.py has chosen for this host's folder."""
    host, report = fields[0], HostReport.from_json(fields[1])
    os.umask(0o022)
    folder = Folder(report.modulefiles_dir, host, check_mode=False)
    for outcome in report.outcomes:
        with explained(f"{folder.path / outcome.module} cannot be changed", "Check the mount."):
            if outcome.version == DEFAULT:
                default_file.write(folder, outcome.library, outcome.after)
            else:
                _remove(outcome, folder)
    cache = VerificationCache(folder, host)
    refresh_lmod_cache(report.tool, report.cache_command, folder, cache)
    cache.save()


def _remove(outcome: ModuleOutcome, folder: Folder) -> None:
    if folder.read(outcome.module) not in (outcome.before, ""):
        raise UserError(f"{folder.path / outcome.module} changed during the run, so it was kept. Run again.")
    folder.remove(outcome.module)
    for file in (folder.path / pkgconfig.folder_for(outcome.module)).glob("*.pc"):
        file.unlink()
    is_last = not set(names_in(folder.path / outcome.library)) - {default_file.NO_DEFAULT}
    if is_last and render.stamp_of(folder.read(default_file.name_of(outcome.library))):
        default_file.write(folder, outcome.library, "")
