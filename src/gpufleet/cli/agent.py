"""Run a node's agent: follow the kernel log, check on a schedule, sample the jobs, and report.

systemd runs this as gpufleet-agent.service, which playbooks/health-service.yml installs.

examples:
  journalctl --unit gpufleet-agent --follow
  systemctl stop gpufleet-agent && gpufleet agent    run it in the foreground, as root
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import NoReturn

from gpufleet.agent.loop import Agent
from gpufleet.common.service import log_to_journal
from gpufleet.health import settings as health
from gpufleet.health.checker import Checker
from gpufleet.jobs.cgroups import CGROUPS
from gpufleet.protocol.client import Client
from gpufleet.protocol.settings import SETTINGS_FILE, ServiceSettings

_REPORT_TIMEOUT_S = 10  # a report that gets no answer delays the next one


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--settings", type=Path, default=SETTINGS_FILE, metavar="FILE", help="default: %(default)s")
    parser.add_argument(
        "--checks", type=Path, default=health.SETTINGS_FILE, metavar="FILE", help="default: %(default)s"
    )
    parser.add_argument(
        "--cgroups", type=Path, default=CGROUPS, metavar="FOLDER", help="where to find the jobs; default: %(default)s"
    )


def run(arguments: argparse.Namespace) -> NoReturn:
    settings = ServiceSettings.load(arguments.settings)
    log_to_journal()
    checker = Checker(health.HealthSettings.load(arguments.checks), service=True)
    Agent(settings, checker, Client.of(settings, _REPORT_TIMEOUT_S), arguments.cgroups).run()
