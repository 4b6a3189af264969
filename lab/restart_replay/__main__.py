"""Give a long training's effective training time with and without restarts, from a cluster's history of faults.

    PYTHONPATH=lab python -m restart_replay fault_trace.json --nodes 400

The trace is a JSON list of {"node_id", "event_time" (days), "event_type" ("fault_start" or "fault_end")}.
Effective training time is the share of all the job's time, waiting included, in which it does work that it keeps.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path
from statistics import fmean

from gpufleet.errors import UserError
from restart_replay.assumptions import Assumptions, flag_of
from restart_replay.job import DAY, Account
from restart_replay.placements import Trace, read_trace, replay

_SHARES = {
    "productive": "effective training time",
    "saving": "saving checkpoints",
    "redone": "work that is done again",
    "starting": "starting up",
    "waiting_for_restart": "waiting for a restart",
    "waiting_for_nodes": "waiting for nodes",
}
_COUNTS = {"interruptions": "interruptions", "capped": "restarts refused by a cap"}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        if arguments.draws < 1:
            raise UserError(f"--draws is {arguments.draws}. Give a number of 1 or more.")
        given = Assumptions(**{each.name: getattr(arguments, each.name) for each in fields(Assumptions)})
        print(*_report(read_trace(arguments.trace, arguments.nodes), given, arguments.draws, arguments.seed), sep="\n")
    except UserError as error:
        print(error, file=sys.stderr)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("restart_replay", None, __doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--nodes", type=int, required=True, help="the cluster's size")
    parser.add_argument("--draws", type=int, default=100, help="placements of the job (%(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="of those placements (%(default)s)")
    for each in fields(Assumptions):
        meaning, kind = f"{each.metadata['meaning']} (%(default)g)", int if each.type == "int" else float
        parser.add_argument(flag_of(each.name), type=kind, default=each.default, metavar="N", help=meaning)
    return parser


def _report(trace: Trace, given: Assumptions, draws: int, seed: int) -> Iterator[str]:
    def both_sides(assumptions: Assumptions) -> list[list[Account]]:
        return [list(replay(trace, assumptions, restarts, draws, seed)) for restarts in (False, True)]

    def row(title: str, sides: list[list[Account]], name: str, pick: Callable[[list[float]], float] = fmean) -> str:
        values = [pick([getattr(account, name) for account in side]) for side in sides]
        cells = [f"{value:10.1f}" if name in _COUNTS else f"{value / trace.minutes:10.1%}" for value in values]
        return f"  {title:30}{''.join(cells)}"

    sides = both_sides(given)
    yield f"{len(trace.outages)} faults on {trace.servers} servers in {trace.minutes / DAY:.0f} days."
    yield f"The job runs all that time. The figures are means of {draws} placements, on servers drawn by lot."
    yield "\nAssumptions"
    for each in fields(given):
        yield f"  {flag_of(each.name):22}{getattr(given, each.name):5g}  {each.metadata['meaning']}"

    yield f"\n{'Restarts by':32}{'a person':>10}{'gpufleet':>10}"
    yield from (row(title, sides, name) for name, title in (_SHARES | _COUNTS).items())
    yield row("the worst placement", sides, "productive", min)
    yield row("the best placement", sides, "productive", max)

    yield "\nEffective training time, with one assumption changed"
    for each in fields(given):
        for value in each.metadata["tried"]:
            changed = replace(given, **{each.name: value})
            if changed != given and changed.job_nodes + changed.spares <= trace.servers:
                yield row(f"{flag_of(each.name)} {value}", both_sides(changed), "productive")


if __name__ == "__main__":
    sys.exit(main())
