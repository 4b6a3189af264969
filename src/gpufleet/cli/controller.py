"""Run the one service that hears the nodes' reports, and drains and resumes nodes.

systemd runs this as gpufleet-controller.service, which playbooks/health-service.yml installs.

examples:
  journalctl --unit gpufleet-controller --follow
  systemctl stop gpufleet-controller && gpufleet controller    run it in the foreground, as root
"""

from __future__ import annotations

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

from gpufleet.bench.campaign import store as campaigns
from gpufleet.common.service import log_to_journal, start_vital_thread
from gpufleet.common.state_root import Folders
from gpufleet.controller.exporter import SlurmExporter
from gpufleet.controller.handover import Handover
from gpufleet.controller.loop import Controller
from gpufleet.controller.requests import answer
from gpufleet.controller.server import Server
from gpufleet.controller.store import Store
from gpufleet.protocol.settings import SETTINGS_FILE, Settings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--settings", type=Path, default=SETTINGS_FILE, metavar="FILE", help="default: %(default)s")
    parser.add_argument("--validate", action="store_true", help="check the settings, and exit")


def run(arguments: argparse.Namespace) -> int:
    settings = Settings.load(arguments.settings)
    if not arguments.validate:
        _serve(settings)
    return 0


def _serve(settings: Settings) -> None:
    log_to_journal()
    folders = Folders.load(if_missing=Folders.of(service=settings.state_dir, metrics=settings.metrics_dir))
    folders.require_mounted()
    settings = replace(settings, state_dir=str(folders.service), metrics_dir=str(folders.metrics))
    controller = Controller(settings, Store(folders.controller))
    start_vital_thread(Server(("", settings.port), partial(answer, controller)).serve_forever)
    start_vital_thread(SlurmExporter(Path(settings.metrics_dir)).run)
    start_vital_thread(Handover(controller, campaigns.Store()).run)
    controller.run()
