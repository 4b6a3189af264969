"""Collect this node's logs and hardware details for a vendor's support ticket. Run it as root, and before you reboot.

examples:
  gpufleet evidence                             writes evidence-HOST-TIME.tar.gz here
  ssh a055 sudo gpufleet evidence - > a055.tgz  fetches it in one step

It holds the findings, the kernel log, serial numbers, and what nvidia-smi, ibstat, lspci, dmidecode and the BMC say.
The names of users, and of their programs and files, are masked or left out.
"""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

from gpufleet.cli import health_options
from gpufleet.common.files import explained, write_atomically
from gpufleet.errors import UserError
from gpufleet.health import evidence


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("output", nargs="?", default=".", help="a new file, a folder, or - for standard output")
    health_options.add_settings(parser)


def run(arguments: argparse.Namespace) -> int:
    host = os.uname().nodename
    name = evidence.archive_name(host)
    path = None if arguments.output == "-" else _new_file(Path(arguments.output), f"{name}.tar.gz")
    if path is None and sys.stdout.isatty():
        raise UserError("The output is a .tar.gz archive, not text. Redirect it to a file.")
    bundle = evidence.packed(evidence.gather(health_options.settings(arguments), host), name)
    if path is None:
        sys.stdout.buffer.write(bundle)
        return 0
    with explained(f"{path}: cannot be written", "Name another place."):
        write_atomically(path, bundle, 0o600)
    print(path)
    return 0


def _new_file(output: Path, usual_name: str) -> Path:
    path = output / usual_name if output.is_dir() else output
    if path.exists():
        raise UserError(f"{path}: exists, and may be the only evidence of an earlier fault. Name a new file.")
    return path
