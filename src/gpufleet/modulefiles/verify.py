"""Verify a version: check its files, load its modulefile as a user does, and open its libraries that way."""

from __future__ import annotations

import ast
import os
import re
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from gpufleet.common.light_typing import Any
from gpufleet.common.process import Output
from gpufleet.errors import UserError
from gpufleet.modulefiles import check_files, permissions, render, tool, versions
from gpufleet.modulefiles.discover import Installation
from gpufleet.modulefiles.folder import Folder
from gpufleet.modulefiles.model import BrokenError, Library, LoadError, RejectedError, Request
from gpufleet.modulefiles.verification_cache import Verification, state_of

_DRIVER_LIBRARIES = ("libcuda.so", "libnvidia-")  # a login node does not have them

# This runs in a new process: the loader reads LD_LIBRARY_PATH only at the start, and a damaged library crashes.
# Importing json, os or ctypes would double its time, and so would the libraries' clean-up at its exit.
_PROBE = """
import _ctypes, posix
class Int(_ctypes._SimpleCData):
    _type_ = "i"
class Function(_ctypes.CFuncPtr):
    _flags_, _restype_ = _ctypes.FUNCFLAG_CDECL, Int
found = {"environment": {}, "errors": {}, "answers": {}}
for name, value in posix.environ.items():
    found["environment"][name.decode(errors="replace")] = value.decode(errors="surrogateescape")
opened = {}
for name in names:
    print("opening", name, flush=True)
    try:
        opened[name] = _ctypes.dlopen(name, posix.RTLD_NOW)
    except OSError as error:
        found["errors"][name] = str(error)
for name in functions if main in opened else ():
    print("opening", main, flush=True)
    try:
        code, function = Int(), Function(_ctypes.dlsym(opened[main], name))
    except OSError:
        continue
    if not found["errors"] or name == functions[0]:
        found["answers"][name] = (function(_ctypes.byref(code)) or code.value) if name == by_pointer else function()
with open("/proc/self/maps", errors="surrogateescape") as maps:
    found["files"] = list({line.split(None, 5)[-1].rstrip("\\n") for line in maps if ".so" in line})
print("\\n" + ascii(found), flush=True)
posix._exit(0)
"""


def verify(text: str, library: Library, installation: Installation, request: Request, folder: Folder) -> Verification:
    """If the request has no module tool, only the files are checked."""
    reader = permissions.Reader(request.readers_of(library.name, installation.name))
    check_files.refuse_other_libraries(installation, library)
    own = _own_paths(library, installation)
    statuses = permissions.statuses_along(own)
    modulefiles = permissions.statuses_along([folder.path / library.name / installation.name])
    # Record the state before the checks, because someone may still be copying the files.
    state = state_of({*own, *statuses, *filter(os.path.isdir, modulefiles)})
    objects = check_files.shared_objects(installation, library)
    # A toolkit has thousands of headers in subfolders. They are checked now, but are not a part of the state.
    if installation.include != installation.root and (deeper := list(installation.include.glob("*/**/*"))):
        statuses = permissions.statuses_along([*own, *deeper])
    permissions.refuse_unreadable_library(statuses, installation.root, reader)
    permissions.refuse_changeable(statuses, installation.root, request.maintainers)
    permissions.refuse_unreadable_modulefiles(modulefiles, folder.path)
    cuda = max((found.cuda for found in objects.values()), default=0)
    if request.tool:
        module = f"{library.name}/{installation.name}"
        output = tool.run_loaded(module, text, _probe(list(objects), library, installation), request, folder)
        found = _parse_probe(output, request.tool)
        _check_environment(found["environment"], library, installation)
        _check_libraries(found, objects, library, installation)
        cuda = found["answers"].get(library.cuda_function, 0) // 1000 or cuda
        required = [file for file in found["environment"].get("_LMFILES_", "").split(":")[:-1] if Path(file).exists()]
        state = {**state_of([*found["files"], *required]), **state}
    check_files.refuse_build_faults(installation, library)
    if cuda and (named := versions.cuda_in(installation.name)) not in (0, cuda):
        raise RejectedError(
            f"{installation.root} is built for CUDA {cuda}, not {named}.", "Rename the folder, or replace its files."
        )
    return Verification(cuda, state)


def fails_to_load(module: str, text: str, request: Request, folder: Folder) -> bool:
    def loads(text: str) -> bool:
        return tool.run_loaded(module, text, ["true"], request, folder).exit_code == 0

    try:
        return not loads(text) and loads("#%Module\n")  # otherwise the tool itself is broken
    except (UserError, OSError):  # these say nothing about the modulefile
        return False


def _own_paths(library: Library, installation: Installation) -> list[str]:
    searched = ":".join(render.environment(library.prepend, installation).values()).split(":")
    folders = {installation.lib, installation.include, *map(Path, searched)} - {installation.root}
    inside = [folder for folder in folders if folder.is_relative_to(installation.root) and folder.is_dir()]
    files = [f"{folder}/{name}" for folder in inside for name in os.listdir(folder)]  # noqa: PTH208 (for speed)
    return [*map(str, [installation.root, *inside]), *files]


def _probe(names: list[str], library: Library, installation: Installation) -> list[str]:
    """Return the command that opens the libraries."""
    main = installation.shared_object
    functions = list(filter(None, [library.version_function, library.cuda_function, *library.self_tests]))
    by_pointer = library.version_function if library.version_by_pointer else ""
    parameters = main, list(filter(None, dict.fromkeys([main, *names]))), functions, by_pointer
    program = f"main, names, functions, by_pointer = {parameters!a}{_PROBE}"
    python = shutil.which("python3", path="/usr/bin") or sys.executable  # Ansible's Python may be closed to users
    return [python, "-I", "-S", "-c", program]


def _parse_probe(output: Output, tool_path: str) -> dict[str, Any]:
    cause = " ".join(output.stderr.split())[:300] or "no reason given"
    opened = re.findall(r"^opening (.*)", output.stdout, re.MULTILINE)
    last_line = output.stdout.rstrip().rpartition("\n")[2]
    has_failed = output.exit_code or not last_line.startswith("{'environment'")  # a library may call exit(0)
    if has_failed and opened:
        raise BrokenError(f"{opened[-1]} crashes when it is used ({cause}). Unpack or copy it again.")
    if has_failed:
        raise LoadError(
            f"{tool_path} cannot load it ({cause}). Check the modules that it requires, the template and the paths."
        )
    found: dict[str, Any] = ast.literal_eval(last_line)
    return found


def _check_environment(loaded: Mapping[str, str], library: Library, installation: Installation) -> None:
    for variable, value in render.environment(library.set, installation).items():
        if loaded.get(variable, "") != value:
            raise _wrong_value(variable, loaded.get(variable), value)
    for variable, value in render.environment(library.prepend, installation).items():
        if loaded.get(variable, "").split(":")[0] != value.split(":")[0]:
            raise _wrong_value(variable, loaded.get(variable), value)


def _check_libraries(
    found: Mapping[str, Any], objects: check_files.Objects, library: Library, installation: Installation
) -> None:
    for name in filter(None, dict.fromkeys([installation.shared_object, *objects])):
        file, error = installation.lib / name, found["errors"].get(name, "")
        if error:
            _refuse_open_error(file, error, is_main=name == installation.shared_object)
        elif os.path.realpath(file) not in found["files"]:
            raise UserError(f"with the module loaded, another {name} is opened instead of {file}. Check the catalogue.")
    _check_answers(found["answers"], library, installation)


def _refuse_open_error(file: Path, error: str, is_main: bool) -> None:
    lacking = re.match(r"(\S+): cannot open shared object file", error)
    if lacking and lacking[1].startswith(_DRIVER_LIBRARIES) and not is_main:
        return
    if lacking and lacking[1] != file.name:
        raise RejectedError(  # it still runs for users who load the other module themselves
            f"{file} cannot be opened: it needs {lacking[1]}, which a user's program does not find. "
            "Install that, or name the module that has it in modulefiles_requires."
        )
    if old := re.search(r"([^/]+): version `(\S+)' not found", error):
        raise RejectedError(
            f"{file} cannot be opened: it needs a newer {old[1]}, with {old[2]}. "
            "Use a build for this system, or name the module that has it in modulefiles_requires."
        )
    raise BrokenError(f"{file} cannot be opened: {error}. Unpack or copy it again, or install what it needs.")


def _check_answers(answers: Mapping[str, int], library: Library, installation: Installation) -> None:
    fix = "Unpack the archive again, into an empty folder."
    code = answers.get(library.version_function, "none")
    if library.version_function and code not in versions.codes(installation.numbers, library):
        raise BrokenError(
            f"{installation.main_file} reports version {code}, but its header says {installation.version}. {fix}"
        )
    for name in library.self_tests:
        if answers.get(name):
            raise BrokenError(f"{installation.lib} mixes releases: {name} gives the error {answers[name]}. {fix}")


def _wrong_value(variable: str, actual: str | None, expected: str) -> UserError:
    return UserError(f"loading it makes {variable} {actual!r}, not {expected!r}. Check the template and the path.")
