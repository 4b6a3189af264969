"""Show why your job is slow or has failed: whether the cause is the hardware or the job, and what to change.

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

from gpufleet.jobs import log_files
from gpufleet.jobs.diagnosis import diagnose
from gpufleet.jobs.facts import JobFacts
from gpufleet.jobs.show import as_text
from gpufleet.protocol.client import Client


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
    facts = JobFacts.from_json(Client.of_this_cluster().ask("job", job_id=arguments.id))
    logs = log_files.read_named(arguments.log, facts) if arguments.log else log_files.read_own(facts)
    diagnosis = diagnose(facts, logs)
    print(json.dumps(diagnosis.to_json(), indent=1) if arguments.json else as_text(diagnosis))
    return diagnosis.status.exit_code
