"""Combine the findings about a job from Slurm's records, its nodes' health and its log."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from gpufleet.common.convert import to_json
from gpufleet.common.hostlist import fold
from gpufleet.common.words import counted
from gpufleet.findings import JSON_SCHEMA, Action, Finding, Status, unknown, worst, worst_first
from gpufleet.jobs.facts import JobFacts
from gpufleet.jobs.judge import ending, placement, recovery, setup
from gpufleet.jobs.log_analysis.outcome import RuleHit, without_blame_for_symptoms, without_overruled
from gpufleet.jobs.log_files import Logs
from gpufleet.jobs.log_rules import Kind
from gpufleet.jobs.missing_data import MissingData, missing_data
from gpufleet.jobs.script import Script
from gpufleet.jobs.verdict import ONLY_SLOW, RUNNING_OR_COMPLETED, Cause, verdict_on

_JUDGES = (
    ending.node_faults,
    ending.node_failures,
    ending.host_memory,
    ending.time_limit,
    recovery.hangs,
    recovery.stragglers,
    placement.unused_gpus,
    placement.no_gpu_used,
    placement.gpu_index,
    placement.unused_nodes,
    setup.cores,
    setup.memory,
    setup.environments,
)
_NORMAL_STATES = ("COMPLETED", "COMPLETING", "RUNNING", "SUSPENDED", "CANCELLED", "PREEMPTED", "REQUEUED")
_SHOWN_BY_THE_STATE = "stopped"  # cancelled, preempted or requeued
_RULES_OF_HELD_GPUS = ("gpu-shared", "gpu-held", "gpu-busy")


@dataclass(frozen=True)
class Diagnosis:
    facts: JobFacts
    cause: Cause
    verdict: str
    findings: Sequence[Finding]
    missing: Sequence[MissingData] = ()
    logs: Sequence[str] = ()
    notes: Sequence[str] = ()

    @property
    def status(self) -> Status:
        return worst(finding.status for finding in self.findings)

    def to_json(self) -> dict[str, Any]:
        keys = ("id", "name", "state", "exit_code", "started_at", "ended_at", "nodes", "gpus", "cpus", "memory_mb")
        return {
            "schema": JSON_SCHEMA,
            "status": self.status.value,
            "cause": self.cause.value,
            "verdict": self.verdict,
            "findings": to_json(self.findings),
            "missing": [each.text for each in self.missing],
            "job": {key: getattr(self.facts.run, key) for key in keys},
            "runs": [story.to_json() for story in self.facts.stories],
            "notes": list(self.notes),
            "logs": list(self.logs),
            "usage": {name: to_json(node.usage) for name, node in self.facts.nodes.items()},
        }


def diagnose(facts: JobFacts, logs: Logs) -> Diagnosis:
    """A request for restarts that cannot work is never why a job has failed, so it is judged apart."""
    script = Script(facts.script, facts.run.command)
    diagnosis = replace(_of_last_run(facts, logs, script), notes=list(recovery.notes(facts, script)))
    if mistakes := list(recovery.request_mistakes(facts, script)):
        diagnosis = replace(diagnosis, findings=worst_first([*diagnosis.findings, *mistakes]))
    if mistakes and diagnosis.cause is Cause.NONE:
        return replace(diagnosis, cause=Cause.JOB, verdict="Only the job's request for restarts needs a change.")
    return diagnosis


def _of_last_run(facts: JobFacts, logs: Logs, script: Script) -> Diagnosis:
    run = facts.run
    if not run.started_at:
        hint = f"squeue --jobs={run.id} shows why it is waiting" if run.state == "PENDING" else ""
        waiting = unknown("state", f"The job is {run.state}", hint)
        return Diagnosis(facts, Cause.UNKNOWN, "The job has not started, so there is nothing to check yet.", [waiting])
    missing = list(missing_data(facts, logs))
    hits = without_overruled(hit for hit in logs.hits if _applies(hit, facts, logs))
    judged = [finding for judge in _JUDGES for finding in judge(facts, script)]
    recorded = [finding for finding in judged if finding.status is not Status.OK]
    logged = [replace(hit, finding=_with_script(_with_strays(hit, facts), facts, script)) for hit in hits]
    symptoms = {hit.rule.check for hit in hits if hit.rule.symptom} | {"time-limit"}
    findings = without_blame_for_symptoms(_joined(recorded, logged), symptoms)
    is_explained = any(hit.kind is not Kind.WARNING for hit in hits)
    findings += _unexplained(facts, logs, is_explained or any(each.check not in ONLY_SLOW for each in recorded))
    if not findings and any(each.is_serious for each in missing):
        findings.append(unknown("evidence", "No problem was found, but too much data is missing to be sure"))
    past = [finding for finding in judged if finding.status is Status.OK]
    return Diagnosis(
        facts, *verdict_on(facts, findings, symptoms), worst_first([*findings, *past]), missing, logs.files
    )


def _unexplained(facts: JobFacts, logs: Logs, is_explained: bool) -> list[Finding]:
    run, logged = facts.run, logs.unexplained
    if run.state not in _NORMAL_STATES and not is_explained:
        state = f"The job ended as {run.state}{_exit(run.exit_code)}"
        if not logged:
            return [unknown("unexplained", f"{state}, for a reason that gpufleet does not recognise")]
    elif not logged or not logs.crash or (is_explained and not logs.has_own_error):
        return []
    else:
        state = f"Slurm shows the job as {run.state}"
    return [unknown("unexplained", f"{state}. {logged.summary}", *logged.evidence)]


def _applies(hit: RuleHit, facts: JobFacts, logs: Logs) -> bool:
    rule = hit.rule
    if rule.check == _SHOWN_BY_THE_STATE or (hit.kind is Kind.ECHO and logs.has_cause):
        return False  # the cause may be in another of the job's logs
    if rule.check == "time-limit" and facts.run.state in RUNNING_OR_COMPLETED:
        return False  # it was the limit of one step, or of an earlier run
    if rule.needs_idle and any(gpu.busy for node in facts.nodes.values() for gpu in node.usage.gpus.values()):
        return False
    return bool(facts.run.gpus) or not rule.needs_gpus


def _joined(recorded: Sequence[Finding], hits: Sequence[RuleHit]) -> list[Finding]:
    """If a record and the log give the same finding, the log's lines are added to the record's evidence."""
    joined = []
    for finding in recorded:
        same = [hit for hit in hits if hit.rule.check == finding.check]
        lines = [line for hit in same for line in hit.finding.evidence[:-1]]
        summary = ". ".join([finding.summary, *(hit.who_failed for hit in same if hit.who_failed)])
        joined.append(replace(finding, summary=summary, evidence=tuple(dict.fromkeys([*lines, *finding.evidence]))))
    checks = {finding.check for finding in recorded}
    return [*joined, *(hit.finding for hit in hits if hit.rule.check not in checks)]


def _with_strays(hit: RuleHit, facts: JobFacts) -> Finding:
    """The log does not show whose process uses a GPU, but the samples do."""
    nodes = fold(name for name, node in facts.nodes.items() if node.had_strays)
    if not nodes or hit.rule.name not in _RULES_OF_HELD_GPUS:
        return hit.finding
    seen = f"on {nodes}, a process outside any job used a GPU"
    advice = "change: if you started that process with ssh or Docker, stop it. If not, ask an admin to stop it"
    return replace(hit.finding, action=Action.FIX_CONFIG, evidence=(*hit.finding.evidence[:-1], seen, advice))


def _with_script(finding: Finding, facts: JobFacts, script: Script) -> Finding:
    if finding.check != "gpu-index":
        return finding
    lines = map(str, placement.lines_with_missing_gpu(facts, script))
    has = f"the job has {counted(facts.run.gpus, 'GPU')} on {facts.run.nodes}"
    return replace(finding, evidence=(*finding.evidence[:-1], has, *lines, finding.evidence[-1]))


def _exit(code: str) -> str:
    status, _, signal = code.partition(":")
    if signal not in ("", "0"):
        return f" on signal {signal}"
    return f" with exit code {status}" if status not in ("", "0") else ""
