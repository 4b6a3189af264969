"""Release nodes after a repair or a GPU reset. Their holds end, and the faults in their kernel logs stop counting.

A node still has to pass its checks before it returns. This needs root, on any node.

examples:
  gpufleet release a055
  gpufleet release 'a[017,031]' --skip-benchmark
"""

from __future__ import annotations

import argparse
import getpass
import os

from gpufleet.common import hostlist
from gpufleet.errors import UserError
from gpufleet.protocol.client import Client


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("nodes", nargs="+", metavar="NODES", help="names or ranges")
    parser.add_argument("--skip-benchmark", action="store_true", help="also drop the benchmark's verdict and its alert")
    parser.add_argument("--new-hardware", action="store_true", help="as --skip-benchmark, and forget earlier drains")


def run(arguments: argparse.Namespace) -> int:
    nodes = hostlist.expand(",".join(arguments.nodes))
    if not nodes:
        raise UserError("no node was named. Write it like a055 or a[017,031].")
    admin = os.environ.get("SUDO_USER") or getpass.getuser()
    client = Client.of_this_cluster()
    if arguments.new_hardware:
        answers = client.new_hardware(nodes, admin)
    else:
        answers = client.release(nodes, admin, arguments.skip_benchmark)
    for answer in dict.fromkeys(answers.values()):
        print(f"{hostlist.fold(node for node in answers if answers[node] == answer)}: {answer}")
    return 0
