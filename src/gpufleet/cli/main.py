"""Dispatch to a subcommand. Each module offers `configure(parser)` and `run(arguments) -> exit code`."""

from __future__ import annotations

import argparse
import errno
import json
import keyword
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NamedTuple, NoReturn

from gpufleet import __version__
from gpufleet.cli import output
from gpufleet.errors import UserError
from gpufleet.findings import JSON_SCHEMA, Status


class Command(NamedTuple):
    name: str
    help: str
    on_cluster: bool = True  # part of the bundle, so Python 3.9 and the standard library only

    @property
    def module(self) -> str:
        package = "gpufleet.cli" if self.on_cluster else "gpufleet.admin.cli"
        return f"{package}.{self.name}{'_' if keyword.iskeyword(self.name) else ''}"


COMMANDS = (
    Command("init", "start a site's own repository", on_cluster=False),
    Command("import", "turn a running cluster's Slurm and NHC files into an inventory", on_cluster=False),
    Command("check", "check this node"),
    Command("explain", "judge saved output: a kernel log, nvidia-smi, ibstat, dcgmi, a job's log"),
    Command("evidence", "bundle this node's evidence for a vendor's ticket"),
    Command("status", "show what is wrong with the cluster, or a node's history"),
    Command("job", "say why a job of yours is slow or dead"),
    Command("release", "let a node that is held out of service return"),
    Command("report", "judge nccl-tests and fio output", on_cluster=False),
    Command("benchmark", "run nccl-tests and fio as Slurm jobs"),
    Command("training", "compare five ways to train one Keras model on this machine"),
    Command("power", "replay a job history to choose when idle nodes switch off", on_cluster=False),
    Command("backup", "back up Slurm's database and state"),
    Command("switch", "ask nodes' BMCs whether they are on; Slurm switches nodes through it"),
    Command("gate", "keep slurmd on a node that wakes waiting for its health check"),
    Command("agent", "run a node's health service"),
    Command("controller", "run the service that drains and resumes nodes"),
)

_EPILOG = """\
examples:
  gpufleet status                  what is wrong with the cluster
  dmesg | gpufleet explain -       what a kernel log says about the GPUs
  gpufleet report --help           a command's options and examples

Verdicts are in colour on a terminal, unless NO_COLOR is set.
Exit codes: 0 ok, 1 warn, 2 fail, 3 unknown or bad usage.
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """argparse would exit with 2, which here means that a node has failed."""
        self.print_usage(sys.stderr)
        self.exit(Status.UNKNOWN.exit_code, f"{self.prog}: {message}\n")


def main(argv: Sequence[str] | None = None) -> int:
    output.prepare()
    try:
        try:
            return _run(_parse(sys.argv[1:] if argv is None else argv))
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        output.abandon()
        return 128 + signal.SIGPIPE
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        output.abandon()
        print(f"gpufleet: {error.filename or 'the output'}: {error.strerror}. Make room.", file=sys.stderr)
        return Status.UNKNOWN.exit_code


def _run(arguments: argparse.Namespace) -> int:
    try:
        exit_code: int = arguments.run(arguments)
    except UserError as error:
        print(f"gpufleet: {error}", file=sys.stderr)
        if getattr(arguments, "json", False):
            print(json.dumps({"schema": JSON_SCHEMA, "status": Status.UNKNOWN.value, "error": str(error)}))
        return Status.UNKNOWN.exit_code
    return exit_code


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    if argv and argv[0] == "help":
        argv = [*argv[1:], "--help"]
    parser = _Parser(
        prog="gpufleet",
        description="Check and benchmark the nodes of a Slurm GPU cluster.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"gpufleet {__version__}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for command in COMMANDS:
        subparser = subparsers.add_parser(
            command.name, help=command.help, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        if argv and argv[0] == command.name:  # importing them all would slow every start
            _load(command, subparser)
    if not argv:
        parser.exit(Status.UNKNOWN.exit_code, parser.format_help())
    if not argv[0].startswith("-") and argv[0] not in subparsers.choices:
        parser.error(f"there is no command {argv[0]!r}. {_advice(argv[0])}")
    return parser.parse_args(argv)


def _advice(mistyped: str) -> str:
    from difflib import get_close_matches

    close = get_close_matches(mistyped, [command.name for command in COMMANDS], n=1, cutoff=0.7)
    return f"Did you mean {close[0]}?" if close else "gpufleet --help lists them."


def _load(command: Command, parser: argparse.ArgumentParser) -> None:
    try:
        module = import_module(command.module)
    except ModuleNotFoundError as error:
        if error.name != "gpufleet.admin":
            raise
        parser.error("this command is not installed on the cluster. Run it on the admin's machine.")
    parser.description = module.__doc__
    parser.set_defaults(run=module.run)
    module.configure(parser)
