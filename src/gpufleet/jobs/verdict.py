"""Say from a job's findings whether the cause is the hardware, the cluster or the job."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum

from gpufleet.common.words import counted
from gpufleet.findings import Action, Finding, Status
from gpufleet.jobs.facts import JobFacts
from gpufleet.jobs.judge import recovery
from gpufleet.jobs.log_analysis.outcome import NETWORK
from gpufleet.jobs.missing_data import missing_health

RUNNING_OR_COMPLETED = ("COMPLETED", "RUNNING")
# None of these explains a failure.
ONLY_SLOW = ("cores", "memory", "environments", "idle-gpus", "unused-nodes", recovery.STRAGGLER)


class Cause(Enum):
    HARDWARE = "hardware"
    CLUSTER = "cluster"
    JOB = "job"
    UNKNOWN = "unknown"
    NONE = "none"


Verdict = tuple[Cause, str]


def verdict_on(facts: JobFacts, findings: Sequence[Finding], symptoms: set[str]) -> Verdict:
    mistakes = {finding.check for finding in findings if finding.action is Action.FIX_JOB}
    is_health_known = not facts.history_problem and not any(each.is_serious for each in missing_health(facts))
    health = "No fault was found on its nodes." if is_health_known else "The health of its nodes is not fully known."
    also = " The job also needs a change." if mistakes else ""
    if any(finding.status is Status.FAIL for finding in findings):
        if facts.run.state in RUNNING_OR_COMPLETED:
            return Cause.HARDWARE, f"The hardware had a fault while the job ran. The job may not be affected.{also}"
        return Cause.HARDWARE, f"The cause is the hardware.{also}"
    if any(finding.check == NETWORK for finding in findings):
        if facts.run.state in RUNNING_OR_COMPLETED:
            return Cause.CLUSTER, f"The network had a fault while the job ran. The job may not be affected.{also}"
        return Cause.CLUSTER, f"The cause is the cluster's network. Tell an admin.{also}"
    if any(finding.action is Action.FIX_CONFIG for finding in findings):
        return Cause.CLUSTER, f"The cause is the cluster's setup. Ask an admin to fix it.{also}"
    if any(finding.status is Status.UNKNOWN for finding in findings):
        return Cause.UNKNOWN, f"The cause is not known. {health}"
    if not findings:
        return Cause.NONE, _all_is_well(facts)
    return _of_warnings(findings, symptoms, is_health_known, health)


def _all_is_well(facts: JobFacts) -> str:
    *earlier, last = facts.stories
    if any(story.ended_by for story in earlier):
        return f"The job needed {counted(last.number - 1, 'restart')}. No problem was found in its last run."
    return "No problem was found in the hardware or the job."


def _of_warnings(findings: Sequence[Finding], symptoms: set[str], is_health_known: bool, health: str) -> Verdict:
    checks = {finding.check for finding in findings}
    mistakes = {finding.check for finding in findings if finding.action is Action.FIX_JOB}
    if recovery.HANG in checks and mistakes <= {*symptoms, *ONLY_SLOW}:
        return Cause.UNKNOWN, f"The cause of the hang may be the hardware or the job. {health}"
    if checks == {recovery.STRAGGLER}:
        return Cause.HARDWARE, "One slow GPU may slow down the whole job. Tell an admin."
    if mistakes - symptoms or (mistakes == {"time-limit"} and is_health_known):
        return Cause.JOB, f"The cause is the job{', not the hardware' if is_health_known else ''}. {health}"
    if is_health_known and mistakes:
        return Cause.JOB, f"The cause is probably the job. {health}"
    return Cause.UNKNOWN, f"The cause may be the hardware or the job. {health}"
