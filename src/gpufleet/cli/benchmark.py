"""Run nccl-tests and fio as Slurm jobs, and name the bad nodes and links. Run it as root on the controller.

examples:
  gpufleet benchmark                       the site's suite, on the nodes that are idle
  gpufleet benchmark --suite full --partition gpu
  gpufleet benchmark --nodes a055          retest a node that gpufleet drained; it returns if it passes
  gpufleet benchmark --all-pairs           also find single links
  gpufleet benchmark --resume              continue after Ctrl-C, which cancels only the benchmark's jobs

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
from gpufleet.bench.campaign.settings import SETTINGS_FILE, BenchmarkSettings
from gpufleet.bench.campaign.store import CampaignPlan, CampaignStore
from gpufleet.bench.show.document import as_json
from gpufleet.bench.show.text import as_text
from gpufleet.errors import UserError
from gpufleet.findings import JSON_SCHEMA, Status


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--suite", default="", metavar="NAME", help="what to run (default: benchmark_suite)")
    add("--nodes", default="", metavar="LIST", help="test these nodes, like a[001-008]; waits for busy ones")
    add("--among", default="", metavar="LIST", help="test only the idle nodes in this list")
    add("--partition", default="", metavar="NAME", help="test the idle nodes of this partition")
    add("--reservation", default="", metavar="NAME", help="test the idle nodes of this reservation, inside it")
    add("--all-pairs", action="store_true", help="test every link, in about as many rounds as there are nodes")
    add("--fio-together", action="store_true", help="also run fio on all nodes at once; other users will notice")
    add("--save-baseline", action="store_true", help="save the typical figures, to compare later runs with")
    add("--new-baseline", action="store_true", help="save them even if they are lower, after a change of hardware")
    add("--resume", action="store_true", help="continue the last campaign, with its original options")
    add("--dry-run", action="store_true", help="only say which nodes would be tested")
    add("--settings", type=Path, default=SETTINGS_FILE, metavar="FILE", help="default: %(default)s")
    add("--json", action="store_true", help="print the verdict as JSON")


def run(arguments: argparse.Namespace) -> int:
    if os.geteuid() != 0:
        raise UserError("A benchmark takes whole nodes and may drain some. Run it as root, on the controller.")
    options = CampaignOptions(**{key.name: getattr(arguments, key.name) for key in fields(CampaignOptions)})
    store = CampaignStore()
    if arguments.resume and options != CampaignOptions(suite=""):
        raise UserError("--resume reuses the original options. Remove the other options, or start a new campaign.")
    try:
        if arguments.dry_run:
            return _dry_run(arguments, options, store)
        with store.locked():
            return _benchmark(arguments, options, store)
    except OSError as error:
        raise UserError(f"{error.filename or store.root}: {error.strerror}. Fix that, then use --resume.") from error


def _dry_run(arguments: argparse.Namespace, options: CampaignOptions, store: CampaignStore) -> int:
    plan = _print_plan(arguments, options, store)
    status = Status.OK if plan.selection.tested else Status.UNKNOWN
    if arguments.json:
        print(json.dumps({"schema": JSON_SCHEMA, "status": status.value, "would_test": plan.selection.hosts}))
    return status.exit_code


def _benchmark(arguments: argparse.Namespace, options: CampaignOptions, store: CampaignStore) -> int:
    campaign.end_crashed_retest(store)
    plan = _print_plan(arguments, options, store)
    if not plan.selection.tested:
        raise UserError("Every node was left out, so nothing was tested. Try later, or use --nodes to wait for them.")
    stop = _stop_on_signals()
    folder = campaign.interrupted(store) if arguments.resume else campaign.begin(plan, store)
    try:
        report = campaign.run(folder, plan, store, stop)
    except KeyboardInterrupt:
        progress.say("Interrupted. The benchmark's jobs are cancelled. To continue: gpufleet benchmark --resume")
        raise
    if arguments.json:
        print(json.dumps({**as_json(report), "results": str(folder)}))
    else:
        print(f"{as_text(report).rstrip()}\n\nResults: {folder}")
    return report.status.exit_code


def _print_plan(arguments: argparse.Namespace, options: CampaignOptions, store: CampaignStore) -> CampaignPlan:
    if arguments.resume:
        plan = CampaignPlan.load(campaign.interrupted(store))
    else:
        plan = campaign.prepare(options, BenchmarkSettings.load(arguments.settings), store)
    progress.say("\n".join(progress.opening(plan)))
    return plan


def _stop_on_signals() -> Event:
    """Set an event instead of raising an exception, so that a second Ctrl-C cannot interrupt the end of a retest."""
    stop = Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup sets SIGHUP to be ignored
            signal.signal(number, lambda *_: stop.set())
    return stop
