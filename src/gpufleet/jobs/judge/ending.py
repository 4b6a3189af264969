"""Judge how the job ended, from Slurm's records and the nodes' health."""

from __future__ import annotations

from collections.abc import Iterator

from gpufleet.common.units import duration, local_time
from gpufleet.findings import Action, Finding, Status, fail, make_finding
from gpufleet.jobs.events import JobEvent
from gpufleet.jobs.facts import Fault, JobFacts
from gpufleet.jobs.judge.messages import mistake, size
from gpufleet.jobs.judge.setup import MEMORY_OPTIONS
from gpufleet.jobs.script import Script

_NOT_YOURS = "change: nothing in the job. Submit it again, with --exclude={} while the node is in service"
_REQUEUED = "change: nothing in the job. It has been requeued, and will run again"


def node_faults(facts: JobFacts, _: Script) -> Iterator[Finding]:
    faults = [(name, fault) for name, node in facts.nodes.items() for fault in node.faults if _counts(fault, facts)]
    for name, fault in faults:
        at = fault.finding.logged_at or fault.noticed_at
        when = f"{duration(at - facts.run.started_at)} into the job"
        when = "before the job began" if at < facts.run.started_at else when
        when = "just after the job had ended" if at > facts.end + 1 else when
        found = f"the health check found it at {local_time(at)}, {when}"
        yield fail("hardware", f"{name}: {fault.finding.summary}", fault.finding.action, found, _advice(facts, name))
    # The nodes' health is kept only for some weeks, and a node that is lost reports no fault.
    hit = facts.stories[-1].first(JobEvent.HIT)
    if hit and not faults and facts.run.state != "NODE_FAIL":
        found = f"gpufleet noticed it at {local_time(hit.at)}"
        yield fail("hardware", f"The job was hit by a {hit.text}", Action.REBOOT, found, _advice(facts, hit.node))


def node_failures(facts: JobFacts, _: Script) -> Iterator[Finding]:
    """Slurm requeues a batch job whose node fails, so earlier runs are checked too.

    Such a failure no longer counts once the job has completed, or if the story of that run tells it.
    """
    for run, story in zip((*facts.earlier_runs, facts.run), facts.stories):
        if run.state in ("NODE_FAIL", "BOOT_FAIL"):
            summary = "A node failed while the job ran" + ("" if run is facts.run else ". Slurm restarted the job")
            evidence = f"Slurm ended its run on {run.nodes} at {local_time(run.ended_at)}, as {run.state}"
            is_past = run is not facts.run and (facts.run.state == "COMPLETED" or story.first(JobEvent.HIT))
            status, action = (Status.OK, Action.NONE) if is_past else (Status.FAIL, Action.REBOOT)
            yield make_finding("node-failure", status, summary, action, evidence, "change: nothing in the job")


def host_memory(facts: JobFacts, script: Script) -> Iterator[Finding]:
    run = facts.run
    killed = [f"step {run.id}.{step.id}" for step in run.steps or () if step.state == "OUT_OF_MEMORY"]
    if killed or run.state == "OUT_OF_MEMORY":
        per_node_mb = run.memory_mb / len(run.hosts)
        yield mistake(
            "host-memory",
            f"The job ran out of host memory, not GPU memory: it had {size(run.memory_mb)}",
            f"Slurm marks {killed[0] if killed else 'the job'} as OUT_OF_MEMORY",
            *script.where_set(*MEMORY_OPTIONS),
            change=f"ask for more, for example #SBATCH --mem={size(2 * per_node_mb)}; or use fewer DataLoader workers, "
            "and load the data only when it is needed",
        )


def time_limit(facts: JobFacts, script: Script) -> Iterator[Finding]:
    if facts.run.state == "TIMEOUT":
        yield mistake(
            "time-limit",
            f"The job reached its time limit of {facts.run.time_limit}",
            f"Slurm ended it as TIMEOUT after {duration(facts.elapsed_s)}",
            *script.where_set("--time", "-t"),
            change="raise #SBATCH --time, or save checkpoints and continue from the last one in a new job",
        )


def _advice(facts: JobFacts, node: str) -> str:
    is_requeued = facts.waits_for_next_run or (
        facts.stories[-1].first(JobEvent.REQUEUED) and facts.run.state in ("RUNNING", "COMPLETING")
    )
    return _REQUEUED if is_requeued else _NOT_YOURS.format(node)


def _counts(fault: Fault, facts: JobFacts) -> bool:
    """Whether the fault may have affected the job. Only a fault from the kernel log has an exact time."""
    ended_badly = facts.run.state not in ("COMPLETED", "RUNNING")
    if fault.finding.action.weight < Action.RESET_GPU.weight and not ended_badly:
        return False  # a full disk or a stopped service that did not make the job fail
    if fault.finding.logged_at is not None:
        return fault.finding.logged_at <= facts.end + 1
    return fault.noticed_at <= facts.end or (ended_badly and facts.run.state != "CANCELLED")
