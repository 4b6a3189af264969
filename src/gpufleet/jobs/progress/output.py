"""Notice that a job has written output, or touched its heartbeat, on this node.

Output is measured by the position of each open file, which /proc shows. So the file itself is never touched, and
it does not matter whether root may read it, what its server's clock says, or whether that server answers.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from gpufleet.jobs.cgroups import PROCFS, read

HEARTBEATS = "/dev/shm"

_LAUNCHERS = (b"srun\n", b"mpirun\n", b"mpiexec\n", b"prterun\n")  # they get the ranks' output through sockets
_FILE = re.compile(r"/(?!dev/(?!shm/)|proc/|sys/|memfd:)")
_SLURMS_LOG = re.compile(r"/var/log/|.*/slurmd[^/]*\.log")
_POSITION = re.compile(rb"pos:\s*([0-9]+)\nflags:\s*([0-7]+)")


class OutputWatch:
    def __init__(self, job: int, procfs: Path = PROCFS, heartbeats: str = HEARTBEATS) -> None:
        self._procfs, self._heartbeat = procfs, f"{heartbeats}/gpufleet-heartbeat-{job}"
        self._marks: set[tuple[str, int]] | None = None

    @property
    def has_output(self) -> bool:
        return bool(self._marks)

    def has_advanced(self, pids: Collection[int], slurms_pids: Collection[int]) -> bool:
        """Since the last call. PermissionError means that it cannot be known."""
        marks = {*self._positions(pids, slurms_pids), *self._heartbeats(pids)}
        earlier, self._marks = self._marks, marks
        return earlier is not None and not marks <= earlier

    def remove_heartbeat(self) -> None:
        with suppress(OSError):
            Path(self._heartbeat).unlink()

    def _positions(self, pids: Collection[int], slurms_pids: Collection[int]) -> Iterator[tuple[str, int]]:
        """Of stdout and stderr, and of every file of a process that passes output on, such as tee or srun."""
        files = {(pid, fd): self._link(pid, f"fd/{fd}") for pid in pids for fd in ("1", "2")}
        pipes = {target for target in files.values() if target.startswith("pipe:")}
        for pid in pids:
            if self._link(pid, "fd/0") in pipes or read(f"{self._procfs}/{pid}/comm") in _LAUNCHERS:
                files.update(self._open_files(pid))
        for pid in slurms_pids:  # with `srun --label`, slurmstepd writes the tasks' files
            files.update(entry for entry in self._open_files(pid) if not _SLURMS_LOG.match(entry[1]))
        for (pid, fd), target in files.items():
            found = _FILE.match(target) and _POSITION.match(read(f"{self._procfs}/{pid}/fdinfo/{fd}"))
            if found and int(found[2], 8) & os.O_ACCMODE != os.O_RDONLY:
                yield target, int(found[1])

    def _heartbeats(self, pids: Collection[int]) -> Iterator[tuple[str, int]]:
        """A container may have a /dev/shm of its own, so each view of the mounts is looked at."""
        views = {self._link(pid, "ns/mnt"): f"{self._procfs}/{pid}/root" for pid in pids}
        for root in ("", *views.values()):
            try:
                file = os.lstat(root + self._heartbeat)
            except OSError:
                continue
            if self._is_foreign(file.st_uid, pids):
                raise PermissionError(f"{self._heartbeat} belongs to another user, so the job cannot touch it")
            yield self._heartbeat, file.st_mtime_ns

    def _is_foreign(self, uid: int, pids: Collection[int]) -> bool:
        """When a step has ended, only a process of root's may be left on the node."""
        return uid != 0 and uid not in map(self._owner, pids) and any(map(self._owner, pids))

    def _owner(self, pid: int) -> int | None:
        found = re.search(rb"\nUid:\s*([0-9]+)", read(f"{self._procfs}/{pid}/status"))
        return int(found[1]) if found else None

    def _open_files(self, pid: int) -> list[tuple[tuple[int, str], str]]:
        with suppress(FileNotFoundError, ProcessLookupError):
            folder = self._procfs / f"{pid}/fd"
            return [((pid, fd.name), self._link(pid, f"fd/{fd.name}")) for fd in folder.iterdir()]
        return []

    def _link(self, pid: int, name: str) -> str:
        try:
            return os.readlink(f"{self._procfs}/{pid}/{name}")  # noqa: PTH115 - pathlib would double a look's CPU
        except PermissionError:
            if (self._procfs / str(pid)).exists():  # a process that ends meanwhile gives this error too
                raise
        except OSError:
            pass
        return ""
