"""What a host is asked to do, each in one SSH command."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from gpufleet.errors import UserError
from gpufleet.modules.discover import names_in
from gpufleet.modules.folder import Folder
from gpufleet.modules.model import Archive, Library, Outcome, Report, Request, State
from gpufleet.modules.publish import Publisher, attempt

_TOOLS = (
    "/usr/share/lmod/lmod/libexec/lmod",
    "/usr/local/lmod/lmod/libexec/lmod",
    "/opt/apps/lmod/lmod/libexec/lmod",
    "/opt/ohpc/admin/lmod/lmod/libexec/lmod",
    "/usr/bin/modulecmd",
    "/usr/local/bin/modulecmd",
    "/usr/local/Modules/bin/modulecmd",
)


def update(fields: Sequence[Any]) -> Report:
    """Install, verify and publish all that a `Request` asks for."""
    request = Request.from_json(fields)
    os.umask(0o022)  # sudo's may be stricter, and every user must read what is written
    try:
        missing = [archive for archive in request.archives if not names_in(_root_of(archive, request))]
        absent = [archive.sha256 for archive in missing if not (archive.problem or Path(archive.path).is_file())]
        if absent and not request.check_mode:
            return Report(wanted_archives=absent)
        return _update(request, missing)
    except OSError as error:
        raise UserError(f"{error.filename} cannot be read: {error.strerror}. Check the path and its mount.") from error


def remove(fields: Sequence[str]) -> None:
    """Remove a module from a shared folder, if it still holds the text that every host has judged."""
    modulefiles_dir, module, text = fields
    folder = Folder(modulefiles_dir, host="", check_mode=False)
    try:
        if folder.read(module) not in (text, ""):
            raise UserError(f"{folder.path / module} changed during the run, so it was kept. Run again.")
        folder.remove(module)
    except OSError as error:
        raise UserError(f"{folder.path / module} cannot be removed: {error.strerror}. Check the mount.") from error


def _update(request: Request, missing: Sequence[Archive]) -> Report:
    tool = _module_tool(request.tool)
    folder = Folder(request.modulefiles_dir, request.host, request.check_mode)
    folder.sign_in()
    outcomes: list[Outcome] = []
    for library in request.libraries:
        pending = []
        for archive in missing:
            if archive.library == library.name:
                outcomes += attempt(library.name, archive.version, partial(_install, archive, library, request))
                if request.check_mode or outcomes[-1].state is State.FAILED:
                    pending.append(archive.version)
        outcomes += Publisher(library, request, folder, tool).run(pending)
    names = [library.name for library in request.libraries]
    return Report(names, outcomes, request.modulefiles_dir, folder.sharers(), bool(tool), request.prune)


def _module_tool(configured: str) -> str:
    """Empty where there is none. A mistyped path must not pass for that, or files would go live unproven."""
    if configured == "none":
        return ""
    if configured and not os.access(configured, os.X_OK):
        raise UserError(f"modulefiles_tool: {configured} is no program. Correct it, or write none if there is no tool.")
    return configured or next((path for path in _TOOLS if os.access(path, os.X_OK)), "")


def _install(archive: Archive, library: Library, request: Request, version: str) -> Outcome:
    from gpufleet.modules.install import install  # slow to import, and most runs install nothing

    if archive.problem:
        raise UserError(archive.problem)
    if not request.check_mode:
        install(archive, library, _root_of(archive, request))
    return Outcome(library.name, version, State.INSTALLED)


def _root_of(archive: Archive, request: Request) -> Path:
    return Path(request.library_dir, archive.library, archive.version)
