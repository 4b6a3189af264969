"""Show what is wrong with the cluster, or one node's phase, findings and history. Any user may run it, on any node.

examples:
  gpufleet status
  gpufleet status a055
  gpufleet status --json
"""

from __future__ import annotations

import argparse
import json

from gpufleet.controller.status_text import cluster_text, node_text
from gpufleet.errors import UserError
from gpufleet.findings import Status
from gpufleet.protocol.client import Client


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("node", nargs="?", metavar="NODE", help="show this node in full")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    document = Client.of_this_cluster().status(arguments.node)
    if not arguments.json and "warning" not in document:
        raise UserError("gpufleet-controller is older than this command. Run playbooks/health-service.yml.")
    as_text = cluster_text if arguments.node is None else node_text
    print(json.dumps(document, indent=1) if arguments.json else as_text(document))
    return Status(document["status"]).exit_code
