"""Prove a modulefile: load it as a user's shell does, then open the library through that environment."""

from __future__ import annotations

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from gpufleet import process
from gpufleet.errors import UserError
from gpufleet.modules import render, versions
from gpufleet.modules.discover import Installation
from gpufleet.modules.model import Library

_TIME_LIMIT_S = 120  # the libraries are hundreds of megabytes, and may come over a cold NFS mount

_LOAD_THEN_RUN = 'code=$("$1" sh load "$2") && eval "$code" && shift 2 && exec "$@"'

# A process of its own, because the loader reads LD_LIBRARY_PATH only at the start, and a damaged library crashes.
_PROBE = """
import ctypes, json, os, sys
name, function, by_pointer = sys.argv[1:]
found = {"environment": dict(os.environ)}
try:
    library = name and ctypes.CDLL(name)
    if function:
        code = ctypes.c_int()
        found["code"] = (library[function](ctypes.byref(code)) or code.value) if by_pointer else library[function]()
except (OSError, AttributeError) as error:
    found["error"] = str(error)
with open("/proc/self/maps", errors="surrogateescape") as maps:
    found["files"] = list({line.split(None, 5)[-1].rstrip("\\n") for line in maps})
print("\\n" + json.dumps(found))
"""


def verify(text: str, library: Library, installation: Installation, tool: str, folder: Path) -> None:
    found = _load_and_probe(text, library, installation, tool, folder)
    loaded = found["environment"]
    for variable, value in render.environment(library.set, installation).items():
        if loaded.get(variable) != value:
            raise _wrong_value(variable, loaded.get(variable), value)
    for variable, value in render.environment(library.prepend, installation).items():
        if not f"{loaded.get(variable)}:".startswith(f"{value}:"):
            raise _wrong_value(variable, loaded.get(variable), value)

    file = installation.lib / installation.shared_object
    if "error" in found:
        raise UserError(f"{file} cannot be opened: {found['error']}. Copy it again, or install what it needs.")
    if installation.shared_object and str(file.resolve()) not in found["files"]:
        raise UserError(f"with the module loaded, another {file.name} is opened instead of {file}. Check the file.")
    if library.version_function and found["code"] not in versions.codes(installation.numbers, library):
        raise UserError(
            f"{file} reports version {found['code']}, but its header says {installation.version}. Copy it again."
        )


def _load_and_probe(text: str, library: Library, installation: Installation, tool: str, folder: Path) -> dict[str, Any]:
    module = f"{library.name}/{installation.root.name}"
    probe = [installation.shared_object, library.version_function, "yes" if library.version_by_pointer else ""]
    argv = ["/bin/sh", "-c", _LOAD_THEN_RUN, "sh", tool, module, sys.executable, "-I", "-S", "-c", _PROBE, *probe]
    with tempfile.TemporaryDirectory(prefix="gpufleet-") as stage:
        # The stage repeats the real folder's path, since a tool may fail on that alone: Lmod 8.6 does on a space.
        staged = Path(f"{stage}{folder}")
        (staged / library.name).mkdir(parents=True)
        (staged / module).write_bytes(text.encode(errors="surrogateescape"))
        env = {"PATH": "/usr/bin:/bin", "HOME": stage, "MODULEPATH": str(staged), "LMOD_IGNORE_CACHE": "1"}
        try:
            output = process.run(argv, _TIME_LIMIT_S, env=env)
        except process.ToolError as error:
            raise UserError(f"loading it did not finish: {error}. Check {installation.root}'s disk.") from error
    # Every host has its own stage, and the same fault should read the same on all.
    complaint = " ".join(output.stderr.replace(stage, "").split())[:300] or "no reason given"
    if output.exit_code < 0:
        raise UserError(f"{installation.shared_object} crashes when it is used ({complaint}). Copy it again.")
    if output.exit_code or not output.stdout:
        raise UserError(f"{tool} cannot load it ({complaint}). Check the template, or use plainer paths.")
    found: dict[str, Any] = json.loads(output.stdout.splitlines()[-1])
    return found


def _wrong_value(variable: str, actual: str | None, expected: str) -> UserError:
    return UserError(f"loading it makes {variable} {actual!r}, not {expected!r}. Check the template and the path.")
