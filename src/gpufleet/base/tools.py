"""Run a system tool on the host, and turn its failure into a message."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from gpufleet import process
from gpufleet.errors import UserError

_LIMIT_S = 60


def attempt(argv: Sequence[str]) -> process.Output:
    """An SSH command's PATH may lack the sbin folders."""
    path = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"
    return process.run(argv, _LIMIT_S, env={**os.environ, "PATH": path})


def output_of(argv: Sequence[str]) -> str:
    try:
        done = attempt(argv)
    except process.ToolError as error:
        raise UserError(f"{error}. Repair that on the host and run again.") from error
    if done.exit_code:
        raise UserError(f"{shlex.join(argv)} failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout


def carry_out(commands: Sequence[Sequence[str]], request: Mapping[str, Any]) -> dict[str, Any]:
    """Run the commands, or under --check only list them."""
    if not request["check"]:
        for command in commands:
            output_of(command)
    return {"changes": [shlex.join(command) for command in commands]}
