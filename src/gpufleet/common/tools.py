"""Run a system tool on the host, and turn its failure into a message."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from typing import Any

from gpufleet.common import process
from gpufleet.errors import UserError

_LIMIT_S = 60


def has_tool(name: str) -> bool:
    return bool(shutil.which(name, path=_path()))


def attempt(argv: Sequence[str], limit_s: float = _LIMIT_S, **environment: str) -> process.Output:
    return process.run(argv, limit_s, env={**os.environ, "PATH": _path(), **environment})


def answer_of(argv: Sequence[str], limit_s: float = _LIMIT_S, **environment: str) -> process.Output:
    """In English, for a caller that reads it. It is an error only if the tool is missing or hangs."""
    try:
        return attempt(argv, limit_s, LC_ALL="C", LANGUAGE="C", **environment)
    except process.ToolError as error:
        raise UserError(f"{error}. Repair that on the host and run again.") from error


def output_of(argv: Sequence[str], limit_s: float = _LIMIT_S, **environment: str) -> str:
    done = answer_of(argv, limit_s, **environment)
    if done.exit_code:
        raise UserError(f"{shlex.join(argv)} failed: {(done.stderr or done.stdout).strip()[-2000:]}")
    return done.stdout


def carry_out(commands: Sequence[Sequence[str]], request: Mapping[str, Any]) -> dict[str, Any]:
    """Run the commands, or under --check only list them."""
    if not request["check"]:
        for command in commands:
            output_of(command)
    return {"changes": [shlex.join(command) for command in commands]}


def _path() -> str:
    """An SSH command's PATH may lack the sbin folders."""
    return f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"
