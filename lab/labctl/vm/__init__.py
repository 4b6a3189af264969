"""One virtual machine, for what needs a kernel of its own.

The machine is the GPU node gpu1. The controller ctl is a container inside it, on a disk and a network card of its own:
a node that is also the controller is neither drained nor guarded by pam_slurm_adopt.
"""

from pathlib import Path

from labctl.state import NAME

STATE = Path("/var/lib", f"{NAME}-vm")
SHARED = STATE / "shared"  # the hosts' /srv/lab
