"""Run a campaign: choose the nodes, run and judge the tests, and send the verdicts to gpufleet-controller."""

from __future__ import annotations

import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from threading import Event

from gpufleet import __version__
from gpufleet.bench import baseline
from gpufleet.bench.campaign import progress, retest, saved_verdicts
from gpufleet.bench.campaign.dispatch import Dispatcher, NotRun
from gpufleet.bench.campaign.node_selection import CampaignOptions, select, split_by_partition
from gpufleet.bench.campaign.schedule import Batch, Schedule
from gpufleet.bench.campaign.settings import BenchmarkSettings
from gpufleet.bench.campaign.store import CampaignPlan, CampaignStore
from gpufleet.bench.judge import judge_campaign
from gpufleet.bench.read import read_job, read_results
from gpufleet.bench.results import Manifest
from gpufleet.bench.runs import CampaignJob
from gpufleet.bench.verdicts import BenchmarkReport
from gpufleet.common.hostlist import expand, fold
from gpufleet.common.metrics import MetricsFile
from gpufleet.errors import UserError
from gpufleet.protocol.client import Client, UnavailableError
from gpufleet.slurm import reservations
from gpufleet.slurm.command import run_slurm
from gpufleet.slurm.jobs import account_of
from gpufleet.slurm.nodes import read_nodes

_SAVE_EVERY_S = 1  # with --all-pairs, the manifest has thousands of jobs
_SIMULATED = b"# SIMULATED"


def prepare(options: CampaignOptions, settings: BenchmarkSettings, store: CampaignStore) -> CampaignPlan:
    """Choose the nodes and the suite, and change nothing.

    Without --suite, a retest runs the suite that its nodes failed, and any other campaign runs the default suite.
    """
    account_of(settings.user)
    nodes = read_nodes()
    settings = replace(settings, machines=split_by_partition(settings.machines, nodes))
    reserved = reservations.nodes_of(options.reservation) if options.reservation else []
    is_retest = any(nodes[host].is_drained for host in expand(options.nodes) if host in nodes)
    selection = select(options, settings.machines, nodes, _drained_by_us() if is_retest else [], reserved)
    to_pass = saved_verdicts.suites_to_pass(saved_verdicts.load(store.verdicts_file), settings.suites)
    failed = {to_pass[host] for host in selection.retested if host in to_pass}
    suite = options.suite or min(failed, default=settings.default_suite)
    selection = selection.for_suite(settings.suite(suite), settings.machines)
    if others := [host for host in selection.retested if to_pass.get(host, suite) != suite]:
        raise UserError(f"{others[0]} failed the suite {to_pass[others[0]]}, not {suite}. Retest it with that suite.")
    if settings.suite(suite).training:
        if selection.retested:
            raise UserError(
                f"The suite {suite} judges no node, so it cannot retest {fold(selection.retested)}. Use another suite."
            )
        selection = selection if options.nodes else selection.one_of_each_kind(settings.machines)
    return CampaignPlan(replace(options, suite=suite), selection, settings)


def end_crashed_retest(store: CampaignStore) -> None:
    """If the last campaign crashed during a retest, drain its nodes again and delete its reservation."""
    folder = store.latest()
    if folder and reservations.exists(retest.reservation_of(folder.name)):
        retest.end_retest(folder.name, CampaignPlan.load(folder).selection)


def begin(plan: CampaignPlan, store: CampaignStore) -> Path:
    figures = baseline.load(store.baseline) if store.baseline.exists() and not plan.options.new_baseline else {}
    manifest = Manifest(
        nodes={host: plan.settings.machines[host].hardware for host in plan.selection.hosts},
        left_out=plan.selection.left_out,
        criteria=replace(plan.settings.criteria, baseline=figures),
        started=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        versions={"gpufleet": __version__, "slurm": run_slurm("scontrol", "--version").split()[-1]},
        settings=progress.public_settings(plan),
    )
    folder = store.new_campaign(plan.settings.keep)
    plan.save(folder)
    manifest.save(folder)
    return folder


def interrupted(store: CampaignStore) -> Path:
    """Return the folder to resume. Only the latest can be resumed, so that old results replace no newer verdict."""
    folder = store.latest()
    if folder is None or Manifest.load(folder).finished:
        raise UserError("There is nothing to resume: the last campaign was not interrupted. Start a new one.")
    return folder


def run(folder: Path, plan: CampaignPlan, store: CampaignStore, stop: Event) -> BenchmarkReport:
    reservation = plan.options.reservation
    with ExitStack() as cleanup:
        if plan.selection.retested:
            cleanup.enter_context(retest.in_service_for_retest(folder.name, plan.selection, plan.settings.user))
            reservation = retest.reservation_of(folder.name)
        BatchRunner(folder, plan, reservation, stop).run()
        manifest = replace(Manifest.load(folder), finished=True)
        report = judge_campaign(read_results(folder, manifest), manifest.criteria, manifest)
        if not plan.suite.training:  # the training suite judges no node
            with store.verdicts_locked():
                _publish(report, plan, store)
        manifest.save(folder)
    if plan.options.save_baseline or plan.options.new_baseline:
        try:
            (baseline.replace_figures if plan.options.new_baseline else baseline.save)(store.baseline, report)
            progress.say(f"Saved the baseline in {store.baseline}")
        except UserError as error:
            progress.say(str(error))
    return report


def _publish(report: BenchmarkReport, plan: CampaignPlan, store: CampaignStore) -> None:
    now, path, settings = time.time(), store.verdicts_file, plan.settings
    earlier = {host: each for host, each in saved_verdicts.load(path).items() if host in settings.machines}
    verdicts = saved_verdicts.updated(earlier, report, plan.options.suite, settings, now)
    for host, to_pass in saved_verdicts.suites_to_pass(verdicts, settings.suites).items():
        if host in report.passed:
            progress.say(f"{host} counts as bad until it passes the whole suite {to_pass} with two good nodes")
    saved_verdicts.save(path, verdicts)
    MetricsFile(store.metrics).write(saved_verdicts.metrics(verdicts, report, now))
    try:
        saved_verdicts.save(path, saved_verdicts.submit_unsent(verdicts, Client.of_this_cluster().submit_benchmark))
    except UserError as error:
        if not_sent := [host for host, each in verdicts.items() if each.finding and not each.handed_over]:
            progress.say(f"gpufleet-controller will get the verdicts on {fold(not_sent)} when it runs again: {error}")


def _drained_by_us() -> list[str]:
    try:
        nodes = Client.of_this_cluster().status()["nodes"]
    except UnavailableError as error:
        raise UserError(f"Cannot retest a drained node without gpufleet-controller: {error}") from error
    return [host for host, node in nodes.items() if node["drain"] == "gpufleet"]


class BatchRunner:
    """Runs the batches, and saves the manifest often, so that the campaign can be resumed at any time."""

    def __init__(self, folder: Path, plan: CampaignPlan, reservation: str, stop: Event) -> None:
        self._folder, self._plan, self._stop = folder, plan, stop
        self._dispatcher = Dispatcher(folder, plan.settings, stop, plan.options.partition, reservation)
        self._manifest = Manifest.load(folder)
        self._manifest.not_run.clear()  # a resumed campaign tries these nodes again
        self._runs = read_results(folder, self._manifest)
        self._saved_at = 0.0

    def run(self) -> None:
        """When `stop` is set, this waits for the campaign's jobs to end, and raises KeyboardInterrupt."""
        schedule = Schedule(self._plan, self._manifest.criteria, lambda: self._runs, self._hosts)
        try:
            for batch in schedule.batches():
                self._run_batch(batch)
            self._manifest.not_run.update(dict.fromkeys(schedule.never_paired(), "no partner of the same hardware"))
        finally:
            self._manifest.save(self._folder)

    def _hosts(self) -> list[str]:
        return [host for host in self._manifest.nodes if host not in self._manifest.not_run]

    def _run_batch(self, batch: Batch) -> None:
        done, hosts = {job.file for job in self._manifest.jobs}, set(self._hosts())
        wanted = {task.job.file: task for task in batch.tasks if hosts.issuperset(task.job.hosts)}
        tasks = [task for file, task in wanted.items() if file not in done]
        if tasks and not self._stop.is_set():
            progress.say(batch.title)
            for count, event in enumerate(self._dispatcher.run(tasks), 1):
                progress.say(f"  {count:>{len(str(len(tasks)))}}/{len(tasks)}  {self._record(event)}")
            self._manifest.save(self._folder)
        if self._stop.is_set():
            raise KeyboardInterrupt

    def _record(self, event: CampaignJob | NotRun) -> str:
        if isinstance(event, NotRun):
            self._manifest.not_run.update(dict.fromkeys(event.hosts, event.cause))
            return f"{fold(event.hosts):<14} not run: {event.cause}"
        runs = read_job(self._folder, event, self._manifest.nodes)
        self._runs += runs
        self._manifest.jobs.append(event)
        self._manifest.versions.update({run.tool: run.version for run in runs if run.version})
        self._manifest.simulated |= _SIMULATED in (self._folder / event.file).read_bytes()
        if time.monotonic() > self._saved_at + _SAVE_EVERY_S:
            self._manifest.save(self._folder)
            self._saved_at = time.monotonic()
        return progress.outcome(event, runs)
