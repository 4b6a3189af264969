"""Run the host's Environment Modules or Lmod as an ordinary user."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from gpufleet.common import process
from gpufleet.errors import UserError
from gpufleet.modulefiles import render
from gpufleet.modulefiles.folder import Folder
from gpufleet.modulefiles.model import Request, is_lmod
from gpufleet.modulefiles.permissions import Reader

TIME_LIMIT_S = 120  # the libraries are hundreds of megabytes, and may come over a cold NFS mount
_BARE = {"PATH": "/usr/bin:/bin", "HOME": "/nonexistent", "LMOD_IGNORE_CACHE": "1", "LMOD_PAGER": "none"}
_LOAD_THEN_RUN = 'code=$("$1" sh load $2) && eval "$code" && shift 2 && exec "$@"'
# If bash read the profile itself, it would then read the BASH_ENV that is set there, which replaces `module`.
_SHOW_LOGIN = ". /etc/profile; export -f module; printf '\\0'; env -0"
_NEEDS_OTHERS = re.compile(r"^[^#\n]*\b(?:prereq|depends-on|always-load|module\s+(?:load|add))\b", re.MULTILINE)


def run_loaded(module: str, text: str, argv: Sequence[str], request: Request, folder: Folder) -> process.Output:
    """Load the module with this unpublished text, from a temporary folder, and run a program."""
    with tempfile.TemporaryDirectory(prefix="gpufleet-", dir="/tmp") as stage:  # users may not reach root's TMPDIR
        Path(stage).chmod(0o755)
        # Repeat the real folder's path, because the path alone may make a tool fail: Lmod 8.6 fails on a space.
        staged = Path(f"{stage}{folder.path}")
        for name, content in {**folder.planned, module: text}.items():
            (staged / name).parent.mkdir(parents=True, exist_ok=True)
            unlogged = content.replace(render.log_command(name), "")  # this load is not a user's
            (staged / name).write_bytes(unlogged.encode(errors="surrogateescape"))
        others = [str(folder.path), login_environment().get("MODULEPATH")] if _NEEDS_OTHERS.search(text) else []
        if others:  # of two files with one name, Lmod takes the one marked as default, and this mark is the strongest
            (staged / module).with_name("default").symlink_to(Path(module).name)
        modules = " ".join([*_prerequisites(text, request.tool), module])
        command = ["/bin/sh", "-c", _LOAD_THEN_RUN, "sh", request.tool, modules, *argv]
        reader = Reader(request.readers_of(*module.split("/")))
        output = _run(command, ":".join(filter(None, [str(staged), *others])), reader)
    # The temporary folder differs on each host, but the same fault must give the same message.
    return process.Output(output.exit_code, output.stdout, output.stderr.replace(stage, ""))


def show(tool: str, module: str, folder: Path) -> str:
    """Return the output of `module show`: the modulefile's path and its evaluated commands."""
    return _run([tool, "sh", "show", module], str(folder), Reader()).stderr


def default_of(tool: str, library: str, folder: Path) -> str:
    """Return the version that `module load NAME` loads, or "" if the tool names none."""
    found = re.search(rf"^\s*/.*/{library}/(\S+?)(?:\.lua)?:$", show(tool, library, folder), re.MULTILINE)
    name = found[1] if found else ""
    return (folder / library / name).resolve().name.removesuffix(".lua") if name == "default" else name


@cache
def login_environment() -> dict[str, str]:
    """Return the environment of a user's login shell, with MODULEPATH, Lmod's settings and the function `module`."""
    output = _run(["/bin/bash", "--login", "--noprofile", "-c", _SHOW_LOGIN], "", Reader())
    return {name: value for name, _, value in (entry.partition("=") for entry in output.stdout.split("\0")[1:]) if name}


def _prerequisites(text: str, tool: str) -> list[str]:
    """Return the modules that a user loads first. Lmod needs all on a `prereq` line, Environment Modules one."""
    lines = [re.findall(r"\w[\w./+-]*", line) for line in re.findall(r"^\s*prereq\s+(.*)", text, re.MULTILINE)]
    return [name for names in lines for name in (names if is_lmod(tool) else names[:1])]


def _run(argv: Sequence[str], modulepath: str, reader: Reader) -> process.Output:
    env = {**_BARE, "MODULEPATH": modulepath} if modulepath else {"PATH": _BARE["PATH"], "HOME": _BARE["HOME"]}
    try:
        return process.run(argv, TIME_LIMIT_S, env=env, **reader.process_options)
    except process.ToolError as error:
        raise UserError(
            f"the module tool did not finish: {error}. Check the disks of the library and the tool."
        ) from error
