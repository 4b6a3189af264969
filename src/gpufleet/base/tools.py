"""Run a system tool on the host, and turn its failure into a message."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence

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
