"""Run a system tool on the host. The three ways differ in what counts as an error."""

from __future__ import annotations

import os
import shlex
import shutil

from gpufleet.common import process
from gpufleet.errors import UserError

TIMEOUT_S = 120.0


def has_tool(name: str) -> bool:
    return bool(shutil.which(name, path=_environment()["PATH"]))


def attempt(*argv: str, timeout_s: float = TIMEOUT_S, **variables: str) -> process.Output:
    """Nothing is an error: a tool that is missing or hangs gives the exit code 1."""
    try:
        return run_tool(*argv, timeout_s=timeout_s, **variables)
    except UserError as error:
        return process.Output(1, "", str(error.__cause__))


def run_tool(*argv: str, timeout_s: float = TIMEOUT_S, **variables: str) -> process.Output:
    """A tool that is missing or hangs is an error. The caller reads the exit code."""
    try:
        return process.run(argv, timeout_s, env=_environment(**variables))
    except process.ToolError as error:
        raise UserError(f"{error}. Repair that on the host and run again.") from error


def output_of(*argv: str, timeout_s: float = TIMEOUT_S, **variables: str) -> str:
    """Any exit code other than 0 is an error too."""
    done = run_tool(*argv, timeout_s=timeout_s, **variables)
    if done.exit_code:
        raise UserError(f"{shlex.join(argv)} failed: {(done.stderr or done.stdout).strip()[-2000:]}")
    return done.stdout


def _environment(**variables: str) -> dict[str, str]:
    """Tools must answer in English, because we parse their output. An SSH command's PATH may lack the sbin folders."""
    environment = {**os.environ, **variables, "LC_ALL": "C", "LANGUAGE": "C"}
    return {**environment, "PATH": f"{environment.get('PATH', os.defpath)}:/usr/sbin:/sbin"}
