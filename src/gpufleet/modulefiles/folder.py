"""A host's folder of modulefiles. Other hosts may be changing it at the same moment, so no step needs a lock."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from gpufleet.modulefiles import render

HOSTS = ".gpufleet/hosts"
_BACKUPS = ".gpufleet/backups"
_LOCAL_FILE_SYSTEMS = {"btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "ramfs", "rootfs", "tmpfs", "xfs", "zfs"}


class Folder:
    """Files are named as modules are, like cudnn/9.2.0. In check mode nothing is changed."""

    def __init__(self, path: str, host: str, check_mode: bool) -> None:
        self.path = Path(path)
        self._host = host
        self._check_mode = check_mode
        self.planned: dict[str, str] = {}  # what check mode would have written

    def read(self, name: str) -> str:
        """Empty where there is no file."""
        if name in self.planned:
            return self.planned[name]
        try:
            return (self.path / name).read_bytes().decode(errors="surrogateescape")
        except FileNotFoundError:
            return ""

    def write(self, name: str, text: str) -> None:
        if self._check_mode:
            self.planned[name] = text
            return
        from gpufleet.common.files import write_atomically

        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        self.register_host()
        write_atomically(self.path / name, text.encode(errors="surrogateescape"))

    def put(self, name: str, text: str) -> None:
        """Write what differs. With no text, there is to be no file."""
        if not text:
            self.remove(name)
        elif self.read(name) != text:
            self.write(name, text)

    def remove(self, name: str) -> None:
        if not self._check_mode:
            (self.path / name).unlink(missing_ok=True)

    def back_up(self, name: str, text: str) -> Path:
        """Named by its content, so that every host makes the same backup and none overwrites another.

        Both tools skip a name that ends in ~, even when asked for hidden modules.
        """
        backup = f"{_BACKUPS}/{name}.{render.checksum(text)}~"
        self.write(backup, text)
        return self.path / backup

    def register_host(self) -> None:
        """The names reveal a shared folder even to the file server, whose disk is local."""
        entry = self.path / HOSTS / self._host
        with suppress(OSError):  # a host that cannot write here still sees the others' names
            if not self._check_mode and self.path.is_dir() and not entry.exists():
                entry.parent.mkdir(parents=True, exist_ok=True)
                entry.touch()

    def folder_hosts(self) -> list[str]:
        return sorted(entry.name for entry in (self.path / HOSTS).glob("*"))

    def is_shared(self, library: str) -> bool:
        if any(host != self._host for host in self.folder_hosts()):
            return True
        mounts = Path("/proc/self/mounts").read_text(errors="surrogateescape")
        return file_system_of((self.path / library).resolve(), mounts) not in _LOCAL_FILE_SYSTEMS


def file_system_of(path: Path, mounts: str) -> str:
    types = {}
    for line in mounts.splitlines():
        _, mount_point, kind = line.split(" ")[:3]
        types[Path(re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), mount_point))] = kind
    return next((types[place] for place in (path, *path.parents) if place in types), "")
