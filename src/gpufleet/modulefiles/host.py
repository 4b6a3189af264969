"""Update one host's modulefiles. The playbook calls `update` in one SSH command."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from gpufleet.common.light_typing import Any
from gpufleet.errors import UserError
from gpufleet.modulefiles import find_tool, render
from gpufleet.modulefiles.discover import names_in
from gpufleet.modulefiles.folder import Folder
from gpufleet.modulefiles.model import LIVE, Archive, HostReport, Library, ModuleOutcome, Request, State, is_lmod
from gpufleet.modulefiles.publish import Publisher, attempt
from gpufleet.modulefiles.verification_cache import VerificationCache, state_of

_LMOD_CACHE = "Lmod's cache"  # its name in the summary


def update(fields: Sequence[Any]) -> HostReport:
    """Install, verify and publish all that a `Request` asks for. Nothing is removed before all hosts have reported."""
    request = Request.from_json(fields)
    os.umask(0o022)  # sudo's may be stricter, and every user must read what is written
    request = request._replace(archives=[archive for archive in request.archives if _is_wanted(archive, request)])
    try:
        missing = [archive for archive in request.archives if not names_in(request.root_of(archive))]
        absent = [archive.sha256 for archive in missing if not (archive.problem or Path(archive.path).is_file())]
        if absent and not request.check_mode:
            return HostReport(wanted_archives=absent)
        return _update(request, missing)
    except OSError as error:
        raise UserError(f"{error.filename} cannot be read: {error.strerror}. Check the path and its mount.") from error


def _update(request: Request, missing: Sequence[Archive]) -> HostReport:
    folder = Folder(request.modulefiles_dir, request.host, request.check_mode)
    cache = VerificationCache(folder, request.host)
    request = request._replace(tool=_module_tool(request, cache))
    folder.register_host()
    outcomes: list[ModuleOutcome] = []
    for library in _required_first(request):
        publisher = Publisher(library, request, folder, cache)
        if request.archives:
            from gpufleet.modulefiles.archives import install_and_publish

            outcomes += install_and_publish(library, missing, request, publisher)
        else:
            outcomes += publisher.run()
    if not request.check_mode:
        refresh = partial(refresh_lmod_cache, request.tool, request.cache_command, folder, cache)
        outcomes += attempt(_LMOD_CACHE, "", refresh)
    cache.save()
    names = [library.name for library in request.libraries]
    report = HostReport(names, outcomes, request.modulefiles_dir, folder.hosts(), request.tool, request.prune)
    retiring = [module for module, retirement in request.retirements.items() if retirement.state != "removed"]
    named = [key for key in (*request.additions, *request.readers, *retiring) if "/" in key]
    not_all_live = {outcome.library for outcome in outcomes if outcome.state not in LIVE}
    return report._replace(
        cache_command=request.cache_command,
        named=[module for module in named if module.partition("/")[0] in names],
        shared=[name for name in names if name in not_all_live and folder.is_shared(name)],
        unmounted=[name for name in names if _looks_unmounted(Path(request.library_dir, name), report)],
    )


def _required_first(request: Request) -> list[Library]:
    """Sort the libraries so that one run can publish a library and then another that requires it."""
    by_name = {library.name: library for library in request.libraries}
    ordered: dict[str, Library] = {}

    def add(name: str) -> None:
        if library := by_name.pop(name, None):
            added = (each for key, each in request.additions.items() if key.partition("/")[0] == name)
            for module in [*library.requires, *(module for each in added for module in each.get("requires", ()))]:
                add(module.partition("/")[0])
            ordered[name] = library

    for library in request.libraries:
        add(library.name)
    return list(ordered.values())


def _module_tool(request: Request, cache: VerificationCache) -> str:
    """Return "" if the host has none. A mistyped path is an error, or files would be published unverified."""
    if request.tool == "none":
        return ""
    if request.tool and not os.access(request.tool, os.X_OK):
        raise UserError(f"modulefiles_tool: {request.tool} is not a program. Correct it, or write none for no tool.")
    if request.tool:
        return request.tool
    # Starting a login shell is slow, so its answer is cached.
    checksum = render.checksum(repr(state_of(find_tool.search_inputs())))
    if request.reverify or checksum != cache.tool_checksum or not os.access(cache.tool, os.X_OK):
        cache.tool, cache.tool_checksum = find_tool.find(), checksum
    return cache.tool


def _is_wanted(archive: Archive, request: Request) -> bool:
    retirement = request.retirement_of(archive.library, archive.version)
    return archive.arch in ("", os.uname().machine) and retirement.state != "removed"


def _looks_unmounted(base: Path, report: HostReport) -> bool:
    """An admin may well delete the last version, but rarely deletes several and leaves none."""
    gone = [outcome for outcome in report.having(State.GONE) if outcome.library == base.name]
    return bool(gone) and (not base.is_dir() or (len(gone) > 1 and not names_in(base)))


def refresh_lmod_cache(tool: str, command: str, folder: Folder, cache: VerificationCache) -> list[ModuleOutcome]:
    """Refresh it if the folder has changed. Another host or an interrupted run may have made the change."""
    if not command and not is_lmod(tool):
        return []
    state = render.checksum(repr([(name, (folder.path / name).lstat().st_mtime_ns) for name in names_in(folder.path)]))
    if state != cache.lmod_state and folder.path.is_dir():
        from gpufleet.modulefiles import lmod_cache

        lmod_cache.refresh(tool, folder.path, command)
        cache.lmod_state = state
    return []
