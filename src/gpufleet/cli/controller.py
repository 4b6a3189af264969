"""Run the service that takes the agents' reports, and drains and resumes nodes.

systemd runs this as gpufleet-controller.service, which playbooks/health-service.yml installs.

examples:
  journalctl --unit gpufleet-controller --follow
  systemctl stop gpufleet-controller && gpufleet controller    run it in the foreground, as root
"""

from __future__ import annotations

import argparse
import gc
from dataclasses import replace
from functools import partial
from pathlib import Path

from gpufleet.bench.acceptance.isolation import keep_ending_dead_runs
from gpufleet.bench.campaign import store as campaigns
from gpufleet.common.service import log_to_journal, start_service_thread
from gpufleet.common.state_root import Folders
from gpufleet.controller.benchmark_sync import BenchmarkSync
from gpufleet.controller.job_mail import JobMail
from gpufleet.controller.job_metrics import JobMetrics
from gpufleet.controller.loop import Controller
from gpufleet.controller.power_steering import PowerSteering
from gpufleet.controller.progress_watch import ProgressWatch
from gpufleet.controller.repairer import Repairer
from gpufleet.controller.requests import answer
from gpufleet.controller.restarts.service import RestartService
from gpufleet.controller.server import Server
from gpufleet.controller.slurm_exporter import SlurmExporter
from gpufleet.controller.standby.seat import Seat, dismiss_standby
from gpufleet.controller.store import MEMORY_FOLDER, StateStore
from gpufleet.protocol.settings import SETTINGS_FILE, ServiceSettings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--settings", type=Path, default=SETTINGS_FILE, metavar="FILE", help="default: %(default)s")
    parser.add_argument("--validate", action="store_true", help="check the settings, and exit")


def run(arguments: argparse.Namespace) -> int:
    settings = ServiceSettings.load(arguments.settings)
    if not arguments.validate:
        _serve(settings)
    return 0


def _serve(settings: ServiceSettings) -> None:
    log_to_journal()
    gc.set_threshold(100_000)  # with the default, a large cluster's rounds spend most of their time looking for garbage
    folders = Folders.load(if_missing=Folders.of(service=settings.state_dir, metrics=settings.metrics_dir))
    folders.require_mounted()
    settings = replace(settings, state_dir=str(folders.service), metrics_dir=str(folders.metrics))
    seat = Seat(settings) if settings.standby else None
    if seat:
        seat.wait_until_active()
    else:
        dismiss_standby(settings)
    controller = Controller(settings, StateStore(folders.controller))
    if seat:
        controller.standby_warning = seat.warning
    exporter = SlurmExporter(Path(settings.metrics_dir))
    start_service_thread(Server(("", settings.port), partial(answer, controller)).serve_forever)
    start_service_thread(ProgressWatch(controller, folders.controller).run)
    start_service_thread(exporter.run)
    start_service_thread(JobMetrics(Path(settings.metrics_dir), controller.events_since).run)
    start_service_thread(JobMail(MEMORY_FOLDER / "outbox.json", controller.events_since, settings.restart_jobs).run)
    start_service_thread(BenchmarkSync(controller, campaigns.CampaignStore()).run)
    start_service_thread(RestartService(controller).run)
    start_service_thread(keep_ending_dead_runs)
    start_service_thread(controller.slurmdbd.run)
    start_service_thread(PowerSteering(controller.note_power_policy).run)
    start_service_thread(Repairer(controller).run)
    start_service_thread(controller.recorder.keep_recording_nodes)
    start_service_thread(controller.recorder.keep_recording_jobs)
    start_service_thread(controller.summaries.keep_exporting)
    controller.run(after_round=exporter.set_snapshot)
