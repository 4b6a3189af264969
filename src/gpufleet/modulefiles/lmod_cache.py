"""Refresh Lmod's system cache, which would otherwise still list the old modules."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any

from gpufleet.common import process
from gpufleet.errors import UserError
from gpufleet.modulefiles import tool

_TIME_LIMIT_S = 600  # it reads every modulefile of the site


def refresh(lmod: str, folder: Path, site_command: str) -> None:
    if site_command:
        _run(["/bin/bash", "--login", "-c", site_command], {"PATH": "/usr/bin:/bin"})
        return
    # Root may run these programs, so only Lmod's variables are taken from the login environment.
    login = tool.login_environment()
    env = {"PATH": "/usr/bin:/bin", **{name: value for name, value in login.items() if name.startswith("LMOD_")}}
    searched = ":".join(filter(None, dict.fromkeys([str(folder), *login.get("MODULEPATH", "").split(":")])))
    owner = _as_owner_of(Path(lmod))
    config = re.search(r"^\{.*", _run([lmod, "sh", "--config-json"], env, **owner).stderr, re.MULTILINE)
    for cache, timestamp in json.loads(config[0]).get("cache", []) if config else []:
        if any(Path(cache).glob("spiderT.lua*")):
            script = str(Path(lmod).resolve().with_name("update_lmod_system_cache_files"))
            _run([script, "-d", cache, "-t", timestamp or f"{cache}/timestamp", searched], env, **owner)


def _as_owner_of(lmod: Path) -> dict[str, Any]:
    """Spack's or EasyBuild's Lmod belongs to the user who builds the software. Root must not run a user's code."""
    found = lmod.stat()
    is_a_users = os.geteuid() == 0 and found.st_uid != 0
    return {"cwd": "/", "user": found.st_uid, "group": found.st_gid, "extra_groups": []} if is_a_users else {}


def _run(argv: list[str], env: dict[str, str], **options: Any) -> process.Output:
    try:
        output = process.run(argv, _TIME_LIMIT_S, env=env, **options)
    except process.ToolError as error:
        output = process.Output(1, "", str(error))
    if output.exit_code:
        cause = " ".join((output.stderr or output.stdout).split())[-300:] or "no reason given"
        raise UserError(f"users may not see the change ({cause}). Set or correct modulefiles_cache_command.")
    return output
