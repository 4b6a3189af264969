"""Run an acceptance test: borrow the nodes, load them, test NCCL, and give gpufleet-controller the results."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from threading import Event

from gpufleet.bench.acceptance import load, network
from gpufleet.bench.acceptance.isolation import Isolation, reserved_nodes
from gpufleet.bench.acceptance.report import Report
from gpufleet.bench.acceptance.results import NO_PARTNER, PASSED, NodeResult, StepResult
from gpufleet.bench.acceptance.rig import Rig, public
from gpufleet.bench.acceptance.settings import AcceptanceSettings
from gpufleet.bench.campaign.dispatch import Dispatcher
from gpufleet.bench.campaign.node_selection import split_by_partition, why_unusable
from gpufleet.bench.campaign.progress import say
from gpufleet.bench.campaign.store import CampaignStore
from gpufleet.common.hostlist import fold
from gpufleet.errors import UserError
from gpufleet.findings import Status
from gpufleet.protocol.client import Client
from gpufleet.slurm.jobs import account_of
from gpufleet.slurm.nodes import Node, read_nodes

_START, _END = "start", "end"


@dataclass(frozen=True)
class Options:
    hosts: Sequence[str]
    load_s: int
    is_named: bool = True  # an admin has asked for it, and not gpufleet-controller
    keep_drained: bool = False


def accept(options: Options, settings: AcceptanceSettings, stop: Event) -> Report:
    """When `stop` is set, the nodes that have not failed yet are incomplete."""
    client, nodes = Client.of_this_cluster(), read_nodes()
    account_of(settings.benchmark.user)
    settings = _with_slurms_facts(settings, nodes)
    machines = settings.benchmark.machines
    if unknown := [host for host in options.hosts if host not in machines]:
        raise UserError(
            f"{fold(unknown)}: not a compute node of both Slurm and the inventory, so nothing was tested. "
            "Check the names. For a new node, run playbooks/site.yml first."
        )
    health = client.status()["nodes"]  # this also shows that the service answers, before anything is reserved
    unfit = [*options.hosts, *(host for host, node in health.items() if node["status"] == Status.FAIL.value)]
    results = {host: NodeResult(machines[host].hardware, machines[host].gpus) for host in options.hosts}
    report = Report(f"{_now('%Y%m%dT%H%M%SZ')}-{options.hosts[0]}", options.load_s, _now(), results)
    being_tested = reserved_nodes()
    for host, result in results.items():
        if why := _why_not_now(nodes[host], host in being_tested):
            result.steps.append(StepResult.incomplete(_START, why))
    if not (free := [host for host, result in results.items() if result.may_continue]):
        return report
    isolation = Isolation(client, report.run, options.is_named)
    with isolation.holding(free, settings.benchmark.user) as folder:
        rig = Rig(settings, Dispatcher(folder, settings.benchmark, stop, reservation=isolation.reservation))
        for host, why in isolation.refused.items():
            say(f"{host}: {why}")
            results[host].steps.append(
                StepResult.incomplete(_START, f"It {why}" if why.startswith("cannot be") else why)
            )
        lent = {host: results[host] for host in free if host not in isolation.refused}
        _test(rig, isolation, lent, options.load_s, unfit)
        report.ended, report.simulated = _now(), rig.is_simulated
        try:
            report.save(CampaignStore().root / "acceptance")
        except UserError as error:
            say(str(error))
        _send(client, report, list(lent) if options.is_named else free, options)
    with suppress(UserError):
        report.afterwards = {name: _state(node) for name, node in read_nodes(*free).items()}
    return report


def _test(rig: Rig, isolation: Isolation, results: Mapping[str, NodeResult], load_s: int, unfit: list[str]) -> None:
    try:
        load.survey(rig, results)
        load.run_load(rig, results, load_s)
        network.run_network(rig, isolation, results, unfit)
        # A fault that the health checks have found under the load has drained the node again.
        problems = {name: public(why_unusable(node)) for name, node in read_nodes().items() if name in results}
    except (KeyboardInterrupt, UserError) as error:
        problems = dict.fromkeys(results, str(error) or "it was interrupted")
    for host, why in problems.items():
        if why and results[host].status is not Status.FAIL:
            results[host].steps.append(StepResult.incomplete(_END, f"The test has not ended well: {why}"))


def _send(client: Client, report: Report, hosts: Sequence[str], options: Options) -> None:
    for host in hosts:
        result = report.nodes[host]
        lacks_partner = result.outcome == PASSED and NO_PARTNER in result.findings
        finding = NO_PARTNER if lacks_partner else next(iter(result.findings), None)
        rest = {"named": options.is_named, "keep_drained": options.keep_drained, "report": report.path}
        try:
            client.submit_test_result(host, report.run, result.outcome, finding, **rest)
        except UserError as error:
            result.steps.append(StepResult.incomplete(_END, f"gpufleet-controller has not got the result: {error}"))


def _with_slurms_facts(settings: AcceptanceSettings, nodes: Mapping[str, Node]) -> AcceptanceSettings:
    """For a node without a hardware profile, slurm.conf says how many GPUs it has."""
    machines = {
        host: machine if machine.hardware else replace(machine, gpus=nodes[host].gpus, hardware=_kind(nodes[host]))
        for host, machine in settings.benchmark.machines.items()
        if host in nodes
    }
    return replace(settings, benchmark=replace(settings.benchmark, machines=split_by_partition(machines, nodes)))


def _kind(node: Node) -> str:
    return node.gres.partition("(")[0] or "cpu"


def _why_not_now(node: Node, is_being_tested: bool) -> str:
    if is_being_tested:
        return "Another acceptance test has it. Wait for that to end"
    if node.state in ("ALLOCATED", "MIXED"):
        return "Jobs run on it. Drain it, and wait for them to end"
    return ""


def _state(node: Node) -> str:
    return f"drained: {node.reason}" if node.is_out_of_service else "in service"


def _now(pattern: str = "%Y-%m-%dT%H:%M:%SZ") -> str:
    return time.strftime(pattern, time.gmtime())
