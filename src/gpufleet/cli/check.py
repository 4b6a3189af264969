"""Check this node now: its kernel log, GPUs, ports and host. Run it as root.

examples:
  gpufleet check                  compare the node with its profile, as site.yml stored it
  gpufleet check --expect-gpus 8  on a node that site.yml has not set up
  gpufleet check --clear          after a GPU reset or a new cable: stop counting what was logged so far

Exit codes: 0 ok, 1 warn, 2 fail, 3 unknown.
"""

from __future__ import annotations

import argparse
import json
import os
from dataclasses import replace

from gpufleet.cli import health_options
from gpufleet.common.words import counted
from gpufleet.health import show
from gpufleet.health.checker import Checker


def configure(parser: argparse.ArgumentParser) -> None:
    health_options.add_expectations(parser)
    health_options.add_settings(parser)
    parser.add_argument("--clear", action="store_true", help="first mark the logged faults and port errors as fixed")


def run(arguments: argparse.Namespace) -> int:
    settings = health_options.settings(arguments)
    settings = replace(settings, hardware=health_options.expected(arguments, settings.hardware))
    checker = Checker(settings)
    if arguments.clear:
        checker.log.clear()
    results = checker.run()
    if arguments.json:
        print(json.dumps(results.to_json(), indent=2))
    else:
        seen = f"{counted(len(results.gpus), 'GPU')}, {counted(sum(port.is_up for port in results.ports), 'port')} up"
        title = f"{os.uname().nodename}: {seen}{'' if settings.hardware else ', no profile to compare with'}"
        print(show.details(results.status, title, results.findings))
    return results.status.exit_code
