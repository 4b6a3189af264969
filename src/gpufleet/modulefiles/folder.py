"""Read and write the folder of modulefiles. Other hosts may change it at the same time, so every step is atomic."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from gpufleet.common.files import names_in, write_atomically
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
        """Return "" if there is no such file."""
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
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        self.register_host()
        write_atomically(self.path / name, text.encode(errors="surrogateescape"))

    def put(self, name: str, text: str) -> None:
        """Write the file only if it differs. An empty text removes it."""
        if not text:
            self.remove(name)
        elif self.read(name) != text:
            self.write(name, text)

    def remove(self, name: str) -> None:
        if not self._check_mode:
            (self.path / name).unlink(missing_ok=True)

    def back_up(self, name: str, text: str) -> Path:
        """The name holds a checksum, so every host makes the same backup and none overwrites another.

        Both tools skip a name that ends in ~, even when asked for hidden modules.
        """
        backup = f"{_BACKUPS}/{name}.{render.checksum(text)}~"
        self.write(backup, text)
        return self.path / backup

    def register_host(self) -> None:
        """The registered names show that a folder is shared, even on the file server, where its disk is local."""
        entry = self.path / HOSTS / self._host
        with suppress(OSError):  # a host that cannot write here still sees the others' names
            if not self._check_mode and self.path.is_dir() and not entry.exists():
                entry.parent.mkdir(parents=True, exist_ok=True)
                entry.touch()

    def hosts(self) -> list[str]:
        return names_in(self.path / HOSTS)

    def is_shared(self, library: str) -> bool:
        if any(host != self._host for host in self.hosts()):
            return True
        return file_system_of((self.path / library).resolve()) not in _LOCAL_FILE_SYSTEMS


def file_system_of(path: Path) -> str:
    from gpufleet.common import mounts

    table = mounts.table()
    return next((table[place].kind for place in map(str, (path, *path.parents)) if place in table), "")
