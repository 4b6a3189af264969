"""Find the module tool that a host's users have, wherever the site has put it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

from gpufleet.common.files import names_in
from gpufleet.common.light_typing import Any
from gpufleet.errors import UserError
from gpufleet.modulefiles.model import is_lmod

PACKAGED = ("/usr/share/lmod/lmod/libexec/lmod", "/usr/bin/modulecmd")
UNPACKAGED = (
    "/usr/local/lmod/lmod/libexec/lmod",
    "/opt/apps/lmod/lmod/libexec/lmod",
    "/opt/ohpc/admin/lmod/lmod/libexec/lmod",
    "/usr/local/bin/modulecmd",
    "/usr/local/Modules/bin/modulecmd",
)
ETC = Path("/etc")


def find() -> str:
    """Return the path of Lmod's `lmod` or of `modulecmd`, or "" if there is neither."""
    return _of_login_shells() or next((path for path in (*PACKAGED, *UNPACKAGED) if os.access(path, os.X_OK)), "")


def search_inputs() -> list[str | Path]:
    """The result of `find` can change only if one of these files changes."""
    scripts = [ETC / "profile.d" / name for name in names_in(ETC / "profile.d") if name.endswith(".sh")]
    return [*PACKAGED, *UNPACKAGED, ETC / "profile", *scripts]


def plan(request: Mapping[str, Any]) -> dict[str, Any]:
    """Plan the work of the role module_tool. It never replaces a tool, as `module` would fail in running jobs."""
    command, wanted = find(), request["name"]
    name = ("lmod" if is_lmod(command) else "environment-modules") if command else wanted or "environment-modules"
    if wanted not in ("", name):
        raise UserError(
            f"{request['host']} has {name}, but module_tool_name is {wanted}. "
            f"Remove that setting, or remove {name} while no job runs."
        )
    is_own = command not in ("", *PACKAGED)
    if is_own and not _of_login_shells():
        raise UserError(
            f"{request['host']} has {command}, but its login shells do not start it. "
            "Link that tool's init/profile (Lmod) or init/profile.sh into /etc/profile.d as z00_modules.sh."
        )
    return {
        "name": name,
        "is_installed": bool(command),
        "own_init": f"{Path(command).parents[1]}/init/bash" if is_own else "",
        "sets_bash_env": not (is_own or _site_sets_bash_env(request["bash_env"])),
        "adds_by_module_use": is_lmod(command) and _was_there_first(Path(request["profile"])),
    }


def _of_login_shells() -> str:
    """Each tool sets a variable to its program. If both are started, the later one has defined `module`."""
    from gpufleet.modulefiles import tool

    login = tool.login_environment()
    lmod, modules = login.get("LMOD_CMD", ""), login.get("MODULES_CMD", "")
    function = login.get("BASH_FUNC_module%%", "")
    command = modules if "_module_raw" in function or "modulecmd" in function else lmod or modules
    packaged = PACKAGED[0 if is_lmod(command) else 1]
    # A site's own tool may be in /usr/share too.
    if command.startswith(("/usr/share/", "/usr/lib")) and os.access(packaged, os.X_OK):
        return packaged
    return command if os.access(command, os.X_OK) else ""


def _was_there_first(our_profile: Path) -> bool:
    """Lmod refuses a user's saved collection after any change to its initial MODULEPATH."""
    return not our_profile.exists() or "module use" in our_profile.read_text(errors="replace")


def _site_sets_bash_env(ours: str) -> bool:
    file = ETC / "environment"
    text = file.read_text(errors="replace") if file.exists() else ""
    return any(value != ours for value in re.findall(r"^\s*(?:export\s+)?BASH_ENV=(.*)", text, re.MULTILINE))
