"""Show why your job is slow or has failed: whether the cause is the hardware or the job, and what to change.

It also shows each run of the job, with its faults, hangs and restarts.
The job may be running or finished. Run it on any node of the cluster. You do not need to be root.

examples:
  gpufleet job 1234
  gpufleet job 1234_5 --json
  gpufleet job 1234 --log train0.log --log train1.log

Exit codes: 0 nothing found, 1 the job needs a change, 2 a hardware fault, 3 unknown.
"""

from __future__ import annotations

import argparse
import json
import textwrap

from gpufleet.common.convert import from_json
from gpufleet.common.units import duration, local_time
from gpufleet.common.words import counted
from gpufleet.errors import UserError
from gpufleet.findings import one_line
from gpufleet.health.show import EVIDENCE_INDENT, STATUS_WIDTH, entry
from gpufleet.jobs import log_files
from gpufleet.jobs.diagnosis import Diagnosis, diagnose
from gpufleet.jobs.events import JobEvent
from gpufleet.jobs.facts import JobFacts
from gpufleet.jobs.judge.messages import size
from gpufleet.jobs.story import RunStory
from gpufleet.protocol.client import Client

_WIDTH = 120


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="the job id, such as 1234, or 1234_5 for a task of an array")
    parser.add_argument(
        "--log",
        action="append",
        metavar="FILE",
        help="read this file instead of the log that Slurm wrote; may be repeated; - is standard input",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    try:
        facts = from_json(JobFacts, Client.of_this_cluster().ask("job", job_id=arguments.id))
    except (KeyError, TypeError) as error:
        raise UserError("gpufleet-controller has another version. Ask an admin to run playbooks/site.yml.") from error
    logs = log_files.read_named(arguments.log, facts) if arguments.log else log_files.read_own(facts)
    diagnosis = diagnose(facts, logs)
    print(json.dumps(diagnosis.to_json(), indent=1) if arguments.json else as_text(diagnosis))
    return diagnosis.status.exit_code


def as_text(diagnosis: Diagnosis) -> str:
    """For the job's owner, with the cause first."""
    head = f"{diagnosis.status.value:{STATUS_WIDTH}}{diagnosis.verdict}\n{'':{STATUS_WIDTH}}{_job(diagnosis.facts)}"
    missing = "\n".join(entry("missing", one_line(each.text)) for each in diagnosis.missing)
    findings = [entry(each.status.value, each.summary, *map(_wrapped, each.evidence)) for each in diagnosis.findings]
    stories = diagnosis.facts.stories
    runs = "\n".join(map(_run, stories)) if stories[1:] or diagnosis.facts.events else ""
    notes = "\n".join(entry("note", note) for note in diagnosis.notes)
    return "\n\n".join(filter(None, [head, *findings, runs, notes, missing]))


def _run(story: RunStory) -> str:
    run = story.run
    state = run.state + (f" after {duration(run.ended_at - run.started_at)}" if run.ended_at else "")
    until = f" to {local_time(run.ended_at)}" if run.ended_at else ""
    lines = [f"{local_time(each.at)}  {each.text}" for each in story.events]
    if story.restart_s is not None and not story.first(JobEvent.RESTARTED):  # that event says it too
        lines.append(f"the restart took {duration(story.restart_s)}")
    return entry(f"run {story.number}", f"{state}{_on(run.nodes)}, from {local_time(run.started_at)}{until}", *lines)


def _on(nodes: str) -> str:
    """Without accounting, Slurm forgets the nodes of a run when it is requeued."""
    return f" on {nodes}" if nodes else ""


def _job(facts: JobFacts) -> str:
    run = facts.run
    title = f"Job {run.id} ({one_line(run.name[:60])}): {run.state}"
    if not run.started_at:
        return title
    resources = f"{counted(run.gpus, 'GPU')}, {counted(run.cpus, 'core')} and {size(run.memory_mb)}"
    elapsed = f"{'after' if run.ended_at else 'for'} {duration(facts.elapsed_s)}"
    return f"{title} {elapsed}{_on(run.nodes)}, with {resources}"


def _wrapped(line: str) -> str:
    """Only the advice is wrapped. Options and paths are not broken across lines, so that the user can copy them."""
    hanging = EVIDENCE_INDENT + " " * len("change: ")
    wrapper = textwrap.TextWrapper(_WIDTH, EVIDENCE_INDENT, hanging, break_long_words=False, break_on_hyphens=False)
    return wrapper.fill(line).lstrip() if line.startswith("change: ") else line
