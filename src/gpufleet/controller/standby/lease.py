"""Each of the two controllers writes one small file in the shared folder, and reads the other's."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from gpufleet.common.convert import from_json
from gpufleet.common.files import explained
from gpufleet.common.state_root import state_folder
from gpufleet.common.stored import Format
from gpufleet.errors import UserError

_FORMAT = Format("gpufleet lease", 1)
_NAMES = {False: "primary.json", True: "standby.json"}
_SIZE = 1024


@dataclass(frozen=True)
class Lease:
    host: str = ""
    standby: str = ""  # the host that may take over. Only the primary's word counts
    term: int = 0  # the higher one leads, and the primary wins a tie
    is_active: bool = False  # it has waited until the other must have stopped
    beat: int = 0
    runs_slurmctld: bool = False
    settings: str = ""  # a checksum of those that both hosts must have

    def outranks(self, other: Lease, is_standby: bool) -> bool:
        return self.term > other.term if is_standby else self.term >= other.term


class LeaseFile:
    """It is overwritten in place. That works on a full disk, and NFS may show a replaced file's old content."""

    def __init__(self, is_standby: bool) -> None:
        self._name = _NAMES[is_standby]

    @property
    def path(self) -> Path:
        """Looked up each time, so that a controller stops when the state has moved or is not mounted."""
        return state_folder("leases") / self._name

    def read(self) -> Lease:
        path = self.path
        with explained(f"{path}: cannot be read", "Check its file system."):
            is_written = path.exists() and path.read_bytes()
        return _FORMAT.load(path, partial(from_json, Lease)) if is_written else Lease()

    def write(self, lease: Lease) -> None:
        path = self.path
        with explained(f"{path}: cannot be written", "Check its file system."):
            path.parent.mkdir(0o700, exist_ok=True)
            for name in _NAMES.values():  # NFS would remember for a minute that the other's file was missing
                os.close(os.open(path.with_name(name), os.O_RDONLY | os.O_CREAT, 0o600))
            with path.open("r+b") as file:
                file.write(_FORMAT.as_text(asdict(lease)).encode().ljust(_SIZE))
                file.flush()
                os.fsync(file.fileno())


def refuse_unless_active(is_standby: bool) -> None:
    """For a command that must run beside the active gpufleet-controller."""
    own, other = LeaseFile(is_standby).read(), LeaseFile(not is_standby).read()
    if not own.outranks(other, is_standby):
        raise UserError(f"{other.host} is the active controller now. Run this there.")
