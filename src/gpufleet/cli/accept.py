"""Burn in new or repaired nodes, and write a report for the vendor. Run it as root on the controller.

Each node gets a load test that checks its arithmetic, then NCCL inside it and with partners. No user's job can land on
it meanwhile. A node that passes goes into service, even from a drain of your own. Any other node stays drained.

examples:
  gpufleet accept a055                     after a repair
  gpufleet accept 'b[001-030]' --time 8h   a delivery, overnight
  gpufleet accept a055 --keep-drained      only test it

Ctrl-C ends the test. If your SSH session is lost, the test continues.
Progress goes to standard error, and the verdict to standard output.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import signal
from threading import Event

from gpufleet.bench.acceptance.isolation import end_dead_runs
from gpufleet.bench.acceptance.run import Options, accept
from gpufleet.bench.acceptance.settings import AcceptanceSettings
from gpufleet.common.files import explained
from gpufleet.common.hostlist import expand
from gpufleet.controller.standby.lease import refuse_unless_active
from gpufleet.errors import UserError
from gpufleet.protocol.settings import ServiceSettings

_UNITS_S = {"s": 1, "m": 60, "h": 3600}
_LONGEST_S = 7 * 24 * 3600


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("nodes", nargs="+", metavar="NODES", help="like a055 or 'b[001-030]'")
    add("--time", type=_seconds, help="of the load test, like 90s, 30m or 8h (default: benchmark_accept_burn_in_s)")
    add("--keep-drained", action="store_true", help="leave a drained node drained, even if it passes")
    add("--json", action="store_true", help="print the verdict as JSON")
    add("--for-controller", action="store_true", help=argparse.SUPPRESS)


def run(arguments: argparse.Namespace) -> int:
    if os.geteuid() != 0:
        raise UserError("An acceptance test takes whole nodes. Run it as root, on the controller.")
    if not (hosts := list(dict.fromkeys(host for text in arguments.nodes for host in expand(text)))):
        raise UserError("Name the nodes to test, like a055 or 'b[001-030]'.")
    if (service := ServiceSettings.of_this_host()).standby:  # the other would end this test as one that has died
        refuse_unless_active(service.is_standby)
    settings, is_named = AcceptanceSettings.load(), not arguments.for_controller
    load_s = arguments.time or (settings.burn_in_s if is_named else settings.load_s)
    stop = _stop_on_signals()
    with explained("The test cannot keep its files", "Check /run."):
        end_dead_runs()
        report = accept(Options(hosts, load_s, is_named, arguments.keep_drained), settings, stop)
    print(json.dumps(report.as_json()) if arguments.json else report.as_text())
    return report.status.exit_code


def _seconds(text: str) -> int:
    found = re.fullmatch(r"([0-9]{1,7})([smh])", text)
    if not found or not 0 < int(found[1]) * _UNITS_S[found[2]] <= _LONGEST_S:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time from 1s to 168h. Write it like 90s, 30m or 8h.")
    return int(found[1]) * _UNITS_S[found[2]]


def _stop_on_signals() -> Event:
    """An event, so that a second Ctrl-C cannot interrupt the return of the nodes."""
    stop = Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    signal.signal(signal.SIGHUP, lambda *_: None)
    return stop
