"""A campaign from end to end: choose the nodes, run, judge, and tell the metrics and the drain policy."""

from __future__ import annotations

import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from threading import Event

from gpufleet import __version__
from gpufleet.bench import baseline
from gpufleet.bench.campaign import progress, retest, standing
from gpufleet.bench.campaign.selection import Order, select, split_by_partition
from gpufleet.bench.campaign.session import Session
from gpufleet.bench.campaign.settings import Settings
from gpufleet.bench.campaign.store import Brief, Store
from gpufleet.bench.judge import judge_campaign
from gpufleet.bench.read import read_results
from gpufleet.bench.results import Manifest
from gpufleet.bench.verdicts import Report
from gpufleet.common.hostlist import expand, fold
from gpufleet.common.metrics import MetricsFile
from gpufleet.errors import UserError
from gpufleet.protocol.client import Client, UnavailableError
from gpufleet.slurm import reservations
from gpufleet.slurm.command import run_slurm
from gpufleet.slurm.jobs import account_of
from gpufleet.slurm.nodes import read_nodes


def prepare(order: Order, settings: Settings, store: Store) -> Brief:
    """It changes nothing. An order without a suite gets the default, or the one that its drained nodes failed."""
    account_of(settings.user)
    nodes = read_nodes()
    settings = replace(settings, machines=split_by_partition(settings.machines, nodes))
    reserved = reservations.nodes_of(order.reservation) if order.reservation else []
    is_retest = any(nodes[host].is_drained for host in expand(order.nodes) if host in nodes)
    selection = select(order, settings.machines, nodes, _drained_by_us() if is_retest else [], reserved)
    owed = standing.suites_owed(standing.load(store.standing), settings.suites)
    failed = {owed[host] for host in selection.retested if host in owed}
    suite = order.suite or min(failed, default=settings.default_suite)
    selection = selection.fit_for(settings.suite(suite), settings.machines)
    if others := [host for host in selection.retested if owed.get(host, suite) != suite]:
        raise UserError(f"{others[0]} failed the suite {owed[others[0]]}, not {suite}. Retest it with that one.")
    if settings.suite(suite).training:
        if selection.retested:
            raise UserError(
                f"The suite {suite} judges no node, so it cannot retest {fold(selection.retested)}. Name another."
            )
        selection = selection if order.nodes else selection.one_of_each_kind(settings.machines)
    return Brief(replace(order, suite=suite), selection, settings)


def tidy_up(store: Store) -> None:
    """A campaign that crashed may have left its retest behind."""
    folder = store.latest()
    if folder and reservations.exists(retest.reservation_of(folder.name)):
        retest.give_back(folder.name, Brief.load(folder).selection)


def begin(brief: Brief, store: Store) -> Path:
    figures = baseline.load(store.baseline) if store.baseline.exists() and not brief.order.new_baseline else {}
    manifest = Manifest(
        nodes={host: brief.settings.machines[host].hardware for host in brief.selection.hosts},
        left_out=brief.selection.left_out,
        criteria=replace(brief.settings.criteria, baseline=figures),
        started=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        versions={"gpufleet": __version__, "slurm": run_slurm("scontrol", "--version").split()[-1]},
        settings=progress.public_settings(brief),
    )
    folder = store.new_campaign(brief.settings.keep)
    brief.save(folder)
    manifest.save(folder)
    return folder


def interrupted(store: Store) -> Path:
    """Only the latest can go on, or its old figures might overrule a newer verdict."""
    folder = store.latest()
    if folder is None or Manifest.load(folder).finished:
        raise UserError("There is nothing to resume: the last campaign was not interrupted. Start a new one.")
    return folder


def conduct(folder: Path, brief: Brief, store: Store, stop: Event) -> Report:
    reservation = brief.order.reservation
    with ExitStack() as loans:
        if brief.selection.retested:
            loans.enter_context(retest.borrowed(folder.name, brief.selection, brief.settings.user))
            reservation = retest.reservation_of(folder.name)
        Session(folder, brief, reservation, stop).run()
        manifest = replace(Manifest.load(folder), finished=True)
        report = judge_campaign(read_results(folder, manifest), manifest.criteria, manifest)
        if not brief.settings.suite(brief.order.suite).training:  # it must not replace the nodes' verdicts
            with store.standing_locked():
                _publish(report, brief, store)
        manifest.save(folder)
    if brief.order.save_baseline or brief.order.new_baseline:
        try:
            (baseline.start_anew if brief.order.new_baseline else baseline.save)(store.baseline, report)
            progress.say(f"Saved the baseline in {store.baseline}")
        except UserError as error:
            progress.say(str(error))
    return report


def _publish(report: Report, brief: Brief, store: Store) -> None:
    now, suite, suites = time.time(), brief.order.suite, brief.settings.suites
    earlier = {host: each for host, each in standing.load(store.standing).items() if host in brief.settings.machines}
    standings = standing.updated(earlier, report, suite, brief.settings, now)
    for host, owed in standing.suites_owed(standings, suites).items():
        if host in report.passed:
            progress.say(f"{host} counts as bad until it passes all of the suite {owed}, beside two good nodes")
    standing.save(store.standing, standings)
    MetricsFile(store.metrics).write(standing.metrics(standings, report, now))
    try:
        standing.save(store.standing, standing.hand_over(standings, Client.of_this_cluster().submit_benchmark))
    except UserError as error:
        if unheard := [host for host, each in standings.items() if each.finding and not each.handed_over]:
            progress.say(f"The drain policy will hear of {fold(unheard)} when its service is back: {error}")


def _drained_by_us() -> list[str]:
    try:
        nodes = Client.of_this_cluster().status()["nodes"]
    except UnavailableError as error:
        raise UserError(f"A drained node is refused unless the service says that the drain is ours: {error}") from error
    return [host for host, node in nodes.items() if node["drain"] == "gpufleet"]
