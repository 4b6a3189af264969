"""Drive the lab: a Slurm cluster of containers with simulated GPUs, on a network with no way out."""

from __future__ import annotations

import argparse
import os
import shlex
import signal
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NoReturn

from gpufleet.errors import UserError
from labctl import access, bmc, browse, cluster, demo, faults
from labctl.shell import PODMAN, as_root
from labctl.state import LAB_SOURCE, Lab, Shape
from labctl.vm import life, login

if TYPE_CHECKING:
    _Commands = argparse._SubParsersAction[argparse.ArgumentParser]

_RELEASES = {"12": "bookworm", "13": "trixie"}


def main() -> int:
    arguments = _parser().parse_args()
    try:
        _become_root()
        os.umask(0o022)  # the nodes' users must be able to read what the lab writes
        return int(arguments.run(arguments) or 0)
    except (UserError, OSError) as error:
        print(f"lab: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"\nlab: interrupted. Run the command again, or clean up with: {arguments.clean_up}", file=sys.stderr)
        return 128 + signal.SIGINT


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="lab/lab", description=__doc__)
    parser.set_defaults(clean_up="lab/lab down")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    command = partial(_command, commands)

    up = command("up", _up, "start a controller, a login node and the GPU nodes, all bare")
    up.add_argument("--gpu-nodes", type=_count, default=Shape.gpu_nodes, metavar="N", help="default: %(default)s")
    up.add_argument("--debian", choices=_RELEASES, default="12", help="the nodes' release (default: %(default)s)")
    up.add_argument("--crowd", type=_count, default=0, metavar="N", help="start N hosts with only sshd instead")
    up.add_argument("--standby", action="store_true", help="add the standby ctl2, and put the monitoring on login")
    command("down", lambda _: cluster.down(), "remove the lab, and keep the downloads")
    command("purge", _purge, "remove the lab, the virtual machine and the downloads")
    command("demo", lambda _: demo.run(), "start a new lab, and show a restart, a repair and a slow link")

    _add_play_and_run(commands, _run)

    shell = command("shell", _exec, "open a shell on a node")
    shell.set_defaults(words=[])
    execute = command("exec", _exec, "run a command on a node")
    for subparser in (shell, execute):
        subparser.add_argument("--user", default="root")
        subparser.add_argument("node")
    execute.add_argument("words", nargs=argparse.REMAINDER, metavar="COMMAND")

    offer = command("browse", _browse, "offer Prometheus and Alertmanager on this machine's loopback")
    for service, port in browse.SERVICES.items():
        offer.add_argument(f"--{service}-port", type=int, default=port, metavar="PORT", help="default: %(default)s")

    command("bmc", lambda _: _run(bmc.COMMAND), "run simulated Redfish BMCs that stop and start the GPU nodes")
    command("faults", lambda _: print(faults.listing(Lab.load())), "list the faults")
    inject = command("inject", lambda given: faults.inject(Lab.load(), given.node, given.fault), "break a GPU node")
    inject.add_argument("node")
    inject.add_argument("fault", help="such as xid79, xid13, slow-link or slow-disk")
    command("clear", lambda given: faults.clear(Lab.load(), given.node), "repair a GPU node").add_argument("node")
    lose = command("reinstall", lambda given: cluster.reinstall(Lab.load(), given.node), "swap a host for a bare one")
    lose.add_argument("node")
    command("sync", lambda _: cluster.sync(Lab.load()), "bring edits of lab/hardware and of the packages into the lab")

    summary = "drive a virtual machine, for what needs a kernel of its own"
    _add_vm_commands(commands.add_parser("vm", help=summary, description=summary))
    return parser


def _add_vm_commands(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(clean_up="lab/lab vm down")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    command = partial(_command, commands)
    command("up", _vm_up, "boot a bare GPU node, with a bare controller as a container inside it")
    command("down", lambda _: life.down(), "remove the machine, and keep its image")
    _add_play_and_run(commands, _run_beside_vm)
    ssh = command("ssh", lambda given: _run_beside_vm(login.ssh(given.node, given.user, *given.words)), "log in")
    ssh.add_argument("--user", choices=login.USERS, default=login.ADMIN)
    ssh.add_argument("node", choices=login.ADDRESSES)
    ssh.add_argument("words", nargs=argparse.REMAINDER, metavar="COMMAND")


def _add_play_and_run(commands: _Commands, start: Callable[[Sequence[str]], NoReturn]) -> None:
    command = partial(_command, commands)
    play = command("play", lambda given: start(["ansible-playbook", given.playbook, *given.options]), "run a playbook")
    play.add_argument("playbook")
    play.add_argument("options", nargs=argparse.REMAINDER, help="passed to ansible-playbook")
    run = command("run", lambda given: start([given.program, *given.words]), "run a program of this machine in the lab")
    run.add_argument("program", help="such as ansible or pytest")
    run.add_argument("words", nargs=argparse.REMAINDER, metavar="...")


def _command(
    commands: _Commands, name: str, run: Callable[[argparse.Namespace], object], summary: str
) -> argparse.ArgumentParser:
    subparser = commands.add_parser(name, help=summary, description=summary)
    subparser.set_defaults(run=run)
    return subparser


def _count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= cluster.MAX_NODES:
        raise argparse.ArgumentTypeError(f"give a number from 1 to {cluster.MAX_NODES}")
    return int(text)


def _become_root() -> None:
    if os.geteuid() == 0:
        return
    print("lab: The nodes' image, cgroups, devices and network need root, so this uses sudo.", file=sys.stderr)
    _become(as_root(str(LAB_SOURCE / "lab"), *sys.argv[1:]))


def _up(arguments: argparse.Namespace) -> None:
    cluster.up(Shape(_RELEASES[arguments.debian], arguments.gpu_nodes, arguments.crowd, arguments.standby))
    if not arguments.crowd:
        print("The lab is up. Install it with: lab/lab play playbooks/site.yml")


def _vm_up(_: argparse.Namespace) -> None:
    life.up()
    print("The virtual machine is up. Install it with: lab/lab vm play playbooks/site.yml")


def _purge(_: argparse.Namespace) -> None:
    life.down()
    cluster.purge()


def _browse(arguments: argparse.Namespace) -> None:
    browse.run(Lab.load(), {service: getattr(arguments, f"{service}_port") for service in browse.SERVICES})


def _run(argv: Sequence[str]) -> NoReturn:
    os.environ.update(access.environment(Lab.load()))
    _become(access.inside(argv))


def _run_beside_vm(argv: Sequence[str]) -> NoReturn:
    life.require_running()
    os.environ.update(login.environment())
    _become(argv)


def _exec(arguments: argparse.Namespace) -> NoReturn:
    """Through a login shell, so that the user has their home, their groups and `module`."""
    container = Lab.load().container(arguments.node)
    terminal = ["--tty"] if sys.stdin.isatty() and sys.stdout.isatty() else []
    # A single word may be a whole shell command, as with ssh.
    command = arguments.words[0] if len(arguments.words) == 1 else shlex.join(arguments.words)
    login = ["runuser", "--login", arguments.user, *(["--session-command", command] if command else [])]
    _become([*PODMAN, "exec", "--interactive", *terminal, container, *login])


def _become(argv: Sequence[str]) -> NoReturn:
    """Hand over the process, so that signals and the exit code are the program's own."""
    try:
        os.execvp(argv[0], list(argv))
    except FileNotFoundError:
        raise UserError(f"{argv[0]} is not installed. Install it, or run this as root after lab/lab up.") from None


if __name__ == "__main__":
    sys.exit(main())
