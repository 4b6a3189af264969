"""Run one trial in a new sandbox, as root. The arguments are the gpufleet command's file, and then the trial's own."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from labctl import images, machine, packages
from labctl.sandbox import Sandbox, unpack
from labctl.state import LAB_SOURCE, REPOSITORY, Shape

_PACK_SOURCES = ("tar", "-c", "--exclude=__pycache__", "-C", f"{REPOSITORY}/src", "gpufleet", "-C", LAB_SOURCE, "speed")


def main(command: str, *arguments: str) -> int:
    os.umask(0o022)
    with redirect_stdout(sys.stderr):
        machine.prepare()
        image = images.image_for(Shape())
        packages.source_for(image)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:  # /tmp may be in memory, where a save costs nothing
        unpack(image.folder, Path(folder))
        with Sandbox.started(image.folder, Path(folder)) as host:
            host.install("--no-install-recommends munge slurmctld slurm-client")
            host.run("install -m 755 <(cat) /usr/local/bin/gpufleet", Path(command).read_bytes())
            host.run("tar -x -C /opt", subprocess.check_output(_PACK_SOURCES))
            trial = f"cd /opt; python3 -m speed.large_cluster.trial {shlex.join(arguments)}"
            return host.start(trial, stdin=subprocess.DEVNULL).wait()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
