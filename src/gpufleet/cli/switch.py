"""Ask nodes' BMCs whether they are on. Run it as root on the controller. Only Slurm calls the other verbs.
To switch a node by hand, use scontrol's State=POWER_DOWN or State=POWER_UP.

examples:
  gpufleet switch state
  gpufleet switch state 'a[001-004]'
"""

from __future__ import annotations

import argparse
from pathlib import Path

from gpufleet.common.hostlist import expand
from gpufleet.common.service import log_to_journal
from gpufleet.errors import UserError
from gpufleet.findings import Status
from gpufleet.power import programs
from gpufleet.power.settings import SETTINGS_FILE, PowerSettings
from gpufleet.slurm.setup.summary import folded

_PROGRAMS = {"suspend": programs.suspend, "resume": programs.resume, "resume-failed": programs.note_failure}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("verb", choices=["state", *_PROGRAMS], help="what to do")
    parser.add_argument("nodes", nargs="?", metavar="NODES", help="for state, the default is all that have a BMC")
    parser.add_argument("--settings", type=Path, default=SETTINGS_FILE, metavar="FILE", help="default: %(default)s")


def run(arguments: argparse.Namespace) -> int:
    settings = PowerSettings.load(arguments.settings)
    if arguments.verb == "state":
        return _show(programs.states(settings, expand(arguments.nodes) if arguments.nodes else list(settings.bmcs)))
    if not arguments.nodes:
        raise UserError(f"{arguments.verb} needs nodes. Name them, like a[001-004].")
    log_to_journal()
    problems = _PROGRAMS[arguments.verb](settings, expand(arguments.nodes))
    return (Status.FAIL if problems else Status.OK).exit_code


def _show(states: dict[str, bool | str]) -> int:
    words: dict[bool | str, str] = {True: "on", False: "off"}
    print("\n".join(folded((name, words.get(state, f"unknown: {state}")) for name, state in states.items())))
    return (Status.OK if all(state in words for state in states.values()) else Status.UNKNOWN).exit_code
