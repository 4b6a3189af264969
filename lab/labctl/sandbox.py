"""A throwaway host made of the lab's image. It needs root, but no running lab.

It has no systemd, and a network of its own with no route out. All that is written there is deleted with it.
"""

from __future__ import annotations

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

_START = """
set -e; cd "$1"
mount -t tmpfs layer layer; mkdir layer/upper layer/work
mount -t overlay -o lowerdir=image,upperdir=layer/upper,workdir=layer/work sandbox root
mount -t proc proc root/proc; mount -t tmpfs dev root/dev
for name in null zero random urandom; do touch root/dev/$name; mount --bind /dev/$name root/dev/$name; done
ln -s /proc/self/fd root/dev/fd
mkdir -p root/srv/lab/packages; mount --bind -o ro "$2" root/srv/lab/packages
mkdir root/srv/disk; mount --bind disk root/srv/disk
ip link set lo up; echo ready; exec cat
"""
_NAMESPACES = ("unshare", "--net", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child")


def unpack(image_folder: str | Path, folder: Path) -> None:
    for name in ("image", "layer", "root", "disk"):
        (folder / name).mkdir()
    subprocess.run(["tar", "--extract", "--file", Path(image_folder, "image.tar"), "-C", folder / "image"], check=True)


class Sandbox:
    """Its files are in memory, except /srv/disk, which is `disk` in the unpacked folder."""

    def __init__(self, folder: Path, pid: int) -> None:
        self._folder = folder
        spaces = {"net": "net", "mount": "mnt", "uts": "uts", "ipc": "ipc", "pid": "pid_for_children"}
        self._enter = [
            *("nsenter", *(f"--{option}=/proc/{pid}/ns/{name}" for option, name in spaces.items())),
            *("chroot", f"{folder}/root", "/usr/bin/env", "-i", "PATH=/usr/local/bin:/usr/sbin:/usr/bin", "HOME=/root"),
        ]

    @classmethod
    @contextmanager
    def started(cls, image_folder: str | Path, folder: Path) -> Iterator[Self]:
        argv = [*_NAMESPACES, "sh", "-c", _START, "sh", str(folder), f"{image_folder}/packages"]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as first_process:
            assert first_process.stdout
            assert first_process.stdout.readline() == "ready\n"
            yield cls(folder, first_process.pid)

    def start(self, script: str, **options: Any) -> subprocess.Popen[bytes]:
        return subprocess.Popen([*self._enter, "bash", "-ec", script], **options)

    def attempt(self, script: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        argv = [*self._enter, "bash", "-ec", script]
        return subprocess.run(argv, input=stdin, capture_output=True, timeout=300, check=False)

    def run(self, script: str, stdin: bytes = b"") -> str:
        done = self.attempt(script, stdin)
        assert done.returncode == 0, (done.stdout + done.stderr).decode()
        return done.stdout.decode().strip()

    def write(self, path: str, text: str, mode: str = "644") -> None:
        self.run(f"install -D -m {mode} <(cat) {path}", text.encode())

    def install(self, packages: str) -> None:
        self.run(f"apt-get update; DEBIAN_FRONTEND=noninteractive apt-get install --yes {packages}")
