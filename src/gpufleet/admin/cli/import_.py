"""Turn a running cluster's slurm.conf, gres.conf, cgroup.conf, topology.conf and nhc.conf into an inventory.
Each file is optional. The command runs nothing from them, contacts no host, and overwrites nothing.

examples:
  gpufleet import slurm.conf gres.conf cgroup.conf nhc.conf --into our-cluster
  gpufleet import /etc/slurm /etc/nhc/nhc.conf --into inventory/site

Exit codes: 0 written; 1 written, but applying it would change a Slurm setting; 3 nothing written.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from gpufleet.admin.importing.result import ImportResult
from gpufleet.admin.importing.write import files, report
from gpufleet.findings import Status


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="recognised by its content; a folder means all its *.conf files"
    )
    parser.add_argument(
        "--into", required=True, type=Path, metavar="DIR", help="the inventory's folder, made if it does not exist"
    )


def run(arguments: argparse.Namespace) -> int:
    imported = ImportResult(arguments.files)
    written = files.write(arguments.into, imported.files)
    print(report.text(imported, arguments.into, written))
    return (Status.WARN if imported.changes else Status.OK).exit_code
