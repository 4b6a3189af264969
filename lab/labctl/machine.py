"""What the lab needs from the machine that runs it."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from gpufleet.errors import UserError
from labctl.state import CACHE, LAB_SOURCE

DEBIAN_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")

_PACKAGES = {
    "podman": "podman",
    "runc": "runc",
    "catatonit": "catatonit",
    "mmdebstrap": "mmdebstrap",
    "apt-utils": "apt-ftparchive",
    "iproute2": "ip",
    "iptables": "iptables",  # netavark calls it even for an internal network
    "openssh-client": "ssh",
    "util-linux": "nsenter",
}
_NETAVARK_FOLDERS = "/usr/lib/podman:/usr/libexec/podman"
_DISK_GIB_TO_BUILD = 8
_DISK_GIB_TO_RUN = 3
_MEMORY_GIB = 3


def prepare() -> None:
    """Refuse a machine that cannot run the lab, and install the tools on one that can."""
    if obstacles := list(_obstacles()):
        raise UserError("This machine cannot run the lab:\n" + "\n".join(f"- {text}" for text in obstacles))
    if missing := _missing_packages():
        print(f"Installing with apt, for the containers: {' '.join(missing)}", flush=True)
        # Its output is not captured, since it may say that it waits.
        if subprocess.run([LAB_SOURCE / "apt-install", *missing], stdin=subprocess.DEVNULL, check=False).returncode:
            raise UserError("apt could not install them. Mend what it says above, and run again.")


def _missing_packages() -> list[str]:
    missing = [package for package, program in _PACKAGES.items() if not shutil.which(program)]
    if not shutil.which("netavark", path=_NETAVARK_FOLDERS):
        missing.append("netavark")
    if not DEBIAN_KEYRING.exists():
        missing.append("debian-archive-keyring")
    return missing


def _obstacles() -> Iterator[str]:
    if not shutil.which("apt-get"):
        yield "It has no apt, which builds the nodes' image. Use Debian or Ubuntu, in a virtual machine if need be."
        return
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True, check=False).returncode:
        yield "It may not create namespaces, as in an unprivileged container. Use a machine or a virtual machine."
    if not any(os.access(path, os.W_OK) for path in Path("/sys/fs/cgroup").glob("**/cgroup.procs")):
        yield "It has no writable cgroups under /sys/fs/cgroup, which systemd and Slurm need."
    needed_gib = _DISK_GIB_TO_RUN if any(CACHE.glob("images/*/image.tar")) else _DISK_GIB_TO_BUILD
    if (free_gib := shutil.disk_usage("/var/lib").free / 2**30) < needed_gib:
        yield f"/var/lib has {free_gib:.1f} GiB free, and the lab needs {needed_gib}."
    if (memory_gib := os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30) < _MEMORY_GIB:
        yield f"It has {memory_gib:.1f} GiB of memory, and the lab needs {_MEMORY_GIB}."
