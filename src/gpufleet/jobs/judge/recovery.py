"""Judge what gpufleet-controller has seen of the last run, and whether the job's request for restarts can work."""

from __future__ import annotations

from collections.abc import Iterator

from gpufleet.common.units import local_time
from gpufleet.findings import Action, Finding, warn
from gpufleet.jobs.comment import JobRequest, parse_comment
from gpufleet.jobs.events import JobEvent
from gpufleet.jobs.facts import JobFacts
from gpufleet.jobs.judge.messages import mistake
from gpufleet.jobs.script import Script
from gpufleet.jobs.story import HOW_TO_ASK

HANG, STRAGGLER, REQUEST = "hang", "straggler", "restart-request"


def hangs(facts: JobFacts, _: Script) -> Iterator[Finding]:
    for hang in facts.stories[-1].hangs if facts.run.state != "COMPLETED" else ():
        yield warn(
            HANG,
            f"The job {'hung' if facts.run.ended_at else 'hangs'}: {hang.detail}",
            Action.NONE,
            f"gpufleet noticed it at {local_time(hang.at)}",
            "change: see in the log what each rank did last. If the job is silent on purpose, let it print more often",
        )


def stragglers(facts: JobFacts, _: Script) -> Iterator[Finding]:
    for straggler in facts.stories[-1].stragglers:
        yield warn(
            STRAGGLER,
            f"A GPU on {straggler.node} {'was' if facts.run.ended_at else 'is'} slower than the job's other GPUs",
            Action.NONE,
            straggler.detail,
            "change: if all ranks have the same work, nothing in the job. Tell an admin",
        )


def request_of(facts: JobFacts, script: Script) -> JobRequest:
    """Slurm's accounting may not keep comments, so the script is read too."""
    return parse_comment(facts.run.comment or script.option("--comment") or "")


def request_mistakes(facts: JobFacts, script: Script) -> Iterator[Finding]:
    run, request = facts.run, request_of(facts, script)
    if request.problem:
        word, _, _ = request.problem.partition(". Write ")
        change = f"write {HOW_TO_ASK}, or {HOW_TO_ASK},hang=10m"
        yield mistake(REQUEST, word, *script.where_set("--comment"), change=change)
    if not request.restart:
        return
    forbids = script.where_set("--no-requeue")
    if _is_interactive(facts):
        summary = "The job asks for restarts, but Slurm cannot requeue a job that srun or salloc started"
        yield mistake(REQUEST, summary, change="put the command into a script, and submit that with sbatch")
    elif run.may_requeue is False or (run.may_requeue is None and forbids):
        change = "remove --no-requeue" if forbids else "add #SBATCH --requeue"
        yield mistake(REQUEST, "The job asks for restarts, but may not be requeued", *forbids, change=change)


def notes(facts: JobFacts, script: Script) -> Iterator[str]:
    """What the owner should know about restarts. None of it is a mistake."""
    asks = request_of(facts, script).restart
    was_hurt = any(story.first(JobEvent.HIT) or story.hangs for story in facts.stories)
    if was_hurt and not asks:
        where = "submit the job with sbatch, and add" if _is_interactive(facts) else "add this line to the script"
        yield f"To be restarted on good nodes after a fault or a hang, {where}: {HOW_TO_ASK}"
    if (asks or was_hurt) and not facts.restarts_are_on:
        yield "Restarts are off on this cluster. An admin turns them on with health_service_restart_jobs."
    if facts.waits_for_next_run:
        yield f"The job waits for its next run. See why with: squeue --jobs={facts.run.id}"


def _is_interactive(facts: JobFacts) -> bool:
    """A launch that failed leaves no record of the script, and a heterogeneous job has it only in its first part."""
    run = facts.run
    has_script = run.is_batch or run.command.partition(" ")[0].endswith("sbatch")
    return bool(run.started_at) and not has_script and run.id.partition("+")[2] in ("", "0")
