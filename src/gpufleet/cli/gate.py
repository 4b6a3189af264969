"""Wait until a waking node passes its health check. systemd runs this before slurmd.

examples:
  gpufleet gate a001
"""

from __future__ import annotations

import argparse
from dataclasses import replace
from functools import cache

from gpufleet.cli import health_options
from gpufleet.common.service import log_to_journal
from gpufleet.health.checker import Checker
from gpufleet.power.gate import wait_until_healthy


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("node", metavar="NODE", help="this node's name in Slurm")
    health_options.add_settings(parser)


def run(arguments: argparse.Namespace) -> int:
    @cache
    def checker() -> Checker:
        """Built only when needed, so that damaged settings do not block a normal start of slurmd."""
        settings = health_options.settings(arguments)
        quick = replace(settings, dcgm_level=min(settings.dcgm_level, 1))  # a job is waiting
        return Checker(quick, before_slurmd=True)

    log_to_journal()
    wait_until_healthy(arguments.node, lambda: checker().run())
    return 0
