"""Run nccl-tests and fio as Slurm jobs, and name the bad nodes and links. Run it as root on Slurm's controller.

examples:
  gpufleet benchmark                       the site's suite, on the nodes that are idle
  gpufleet benchmark --suite full --partition gpu
  gpufleet benchmark --nodes a055          retest a node that gpufleet drained; it returns if it passes
  gpufleet benchmark --all-pairs           also find single links
  gpufleet benchmark --resume              go on after Ctrl-C, which cancels these jobs and no others

Progress goes to standard error, and the verdict to standard output.
"""

from __future__ import annotations

import argparse
import json
import os
import signal
from dataclasses import fields
from pathlib import Path
from threading import Event

from gpufleet.bench.campaign import campaign, progress
from gpufleet.bench.campaign.node_selection import CampaignOptions
from gpufleet.bench.campaign.settings import SETTINGS_FILE, Settings
from gpufleet.bench.campaign.store import CampaignPlan, Store
from gpufleet.bench.show.document import as_json
from gpufleet.bench.show.text import as_text
from gpufleet.errors import UserError
from gpufleet.findings import JSON_SCHEMA, Status


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--suite", default="", metavar="NAME", help="what to run (default: benchmark_suite)")
    add("--nodes", default="", metavar="LIST", help="test these, like a[001-008], and wait for those that are busy")
    add("--among", default="", metavar="LIST", help="test those of these that are idle")
    add("--partition", default="", metavar="NAME", help="test the idle nodes of this partition")
    add("--reservation", default="", metavar="NAME", help="test the idle nodes of this reservation, inside it")
    add("--all-pairs", action="store_true", help="test every link, in about as many rounds as there are nodes")
    add("--fio-together", action="store_true", help="also run fio on all nodes at once; other users will notice")
    add("--save-baseline", action="store_true", help="keep the typical figures, to hold later runs against")
    add("--new-baseline", action="store_true", help="the same, even if they are lower, after a change of hardware")
    add("--resume", action="store_true", help="go on with the last campaign, as it was ordered")
    add("--dry-run", action="store_true", help="only say which nodes would be tested")
    add("--settings", type=Path, default=SETTINGS_FILE, metavar="FILE", help="default: %(default)s")
    add("--json", action="store_true", help="print the verdict as JSON")


def run(arguments: argparse.Namespace) -> int:
    if os.geteuid() != 0:
        raise UserError("A benchmark takes whole nodes and may drain some. Run it as root, on Slurm's controller.")
    options, store = (
        CampaignOptions(**{key.name: getattr(arguments, key.name) for key in fields(CampaignOptions)}),
        Store(),
    )
    if arguments.resume and options != CampaignOptions(suite=""):
        raise UserError("A campaign is resumed as it was ordered. Leave out the other options, or start a new one.")
    try:
        if arguments.dry_run:
            return _dry_run(arguments, options, store)
        with store.locked():
            return _benchmark(arguments, options, store)
    except OSError as error:
        raise UserError(f"{error.filename or store.root}: {error.strerror}. Put that right, and resume.") from error


def _dry_run(arguments: argparse.Namespace, options: CampaignOptions, store: Store) -> int:
    plan = _print_plan(arguments, options, store)
    status = Status.OK if plan.selection.tested else Status.UNKNOWN
    if arguments.json:
        print(json.dumps({"schema": JSON_SCHEMA, "status": status.value, "would_test": plan.selection.hosts}))
    return status.exit_code


def _benchmark(arguments: argparse.Namespace, options: CampaignOptions, store: Store) -> int:
    campaign.end_crashed_retest(store)
    plan = _print_plan(arguments, options, store)
    if not plan.selection.tested:
        raise UserError("Every node was left out, so nothing was tested. Try later, or name the nodes to wait for.")
    stop = _stop_on_signals()
    folder = campaign.interrupted(store) if arguments.resume else campaign.begin(plan, store)
    try:
        report = campaign.run(folder, plan, store, stop)
    except KeyboardInterrupt:
        progress.say("Interrupted, and the benchmark's jobs are cancelled. To go on: gpufleet benchmark --resume")
        raise
    if arguments.json:
        print(json.dumps({**as_json(report), "results": str(folder)}))
    else:
        print(f"{as_text(report).rstrip()}\n\nResults: {folder}")
    return report.status.exit_code


def _print_plan(arguments: argparse.Namespace, options: CampaignOptions, store: Store) -> CampaignPlan:
    if arguments.resume:
        plan = CampaignPlan.load(campaign.interrupted(store))
    else:
        plan = campaign.prepare(options, Settings.load(arguments.settings), store)
    progress.say("\n".join(progress.opening(plan)))
    return plan


def _stop_on_signals() -> Event:
    """No exception, so that a second Ctrl-C cannot cut short the return of a borrowed node."""
    stop = Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda *_: stop.set())
    return stop
