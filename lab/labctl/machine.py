"""What the lab needs from the machine that runs it."""

from __future__ import annotations

import os
import platform
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from gpufleet.errors import UserError
from labctl.state import CACHE, LAB_SOURCE

DEBIAN_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")

# Packages, each with a program that shows that it is there.
_FOR_AN_IMAGE = {"mmdebstrap": "mmdebstrap", "apt-utils": "apt-ftparchive", "openssh-client": "ssh"}
_FOR_CONTAINERS = {
    "podman": "podman",
    "runc": "runc",
    "catatonit": "catatonit",
    "netavark": "netavark",
    "iproute2": "ip",
    "iptables": "iptables",  # netavark calls it even for an internal network
    "util-linux": "nsenter",
}
_FOR_A_VM = {"qemu-system-x86": "qemu-system-x86_64", "qemu-utils": "qemu-img", "e2fsprogs": "mke2fs"}
_NETAVARK_FOLDERS = "/usr/lib/podman:/usr/libexec/podman"
_DISK_GIB_TO_BUILD = 8
_DISK_GIB_TO_RUN = 3
_MEMORY_GIB = 3


def prepare() -> None:
    """Refuse a machine that cannot run the containers, and install the tools on one that can."""
    _refuse("images", _obstacles_to_containers())
    _install(_FOR_CONTAINERS)


def prepare_for_vm() -> None:
    _refuse("vm", _obstacles_to_a_vm())
    _install(_FOR_A_VM)


def _refuse(images: str, more_obstacles: Iterator[str]) -> None:
    """`images` is the folder of the cache that may hold an image already."""
    if not shutil.which("apt-get"):
        raise UserError("The lab needs apt to build its image. Use Debian or Ubuntu, in a virtual machine if need be.")
    if obstacles := [*_obstacles(images), *more_obstacles]:
        raise UserError("This machine cannot run the lab:\n" + "\n".join(f"- {text}" for text in obstacles))


def _install(programs: dict[str, str]) -> None:
    path = f"{os.environ['PATH']}:{_NETAVARK_FOLDERS}"
    missing = [name for name, program in (_FOR_AN_IMAGE | programs).items() if not shutil.which(program, path=path)]
    if not DEBIAN_KEYRING.exists():
        missing.append("debian-archive-keyring")
    if missing:
        print(f"Installing with apt, for the lab: {' '.join(missing)}", flush=True)
        # Its output is not captured, since it may say that it waits.
        if subprocess.run([LAB_SOURCE / "apt-install", *missing], stdin=subprocess.DEVNULL, check=False).returncode:
            raise UserError("apt could not install them. Mend what it says above, and run again.")


def _obstacles(images: str) -> Iterator[str]:
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True, check=False).returncode:
        yield "It may not create namespaces, as in an unprivileged container. Use a machine or a virtual machine."
    needed_gib = _DISK_GIB_TO_RUN if any(CACHE.glob(f"{images}/*/image.*")) else _DISK_GIB_TO_BUILD
    if (free_gib := shutil.disk_usage("/var/lib").free / 2**30) < needed_gib:
        yield f"/var/lib has {free_gib:.1f} GiB free, and the lab needs {needed_gib}."
    if (memory_gib := os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30) < _MEMORY_GIB:
        yield f"It has {memory_gib:.1f} GiB of memory, and the lab needs {_MEMORY_GIB}."


def _obstacles_to_containers() -> Iterator[str]:
    if not any(os.access(path, os.W_OK) for path in Path("/sys/fs/cgroup").glob("**/cgroup.procs")):
        yield "It has no writable cgroups under /sys/fs/cgroup, which systemd and Slurm need."


def _obstacles_to_a_vm() -> Iterator[str]:
    if platform.machine() != "x86_64":
        yield f"It is {platform.machine()}, and the virtual machine's image is built on and for x86-64."
