"""Keep a standby that has missed a run from taking over: its slurmctld would end the jobs that its old files lack.

A stamp has the checksums of what a playbook last gave a controller, so an edit by hand does not change it. The first
host's stamp is in StateSaveLocation, and the standby's is on its own disk. On the standby, the script
roles/slurm_daemons/files/standby-guard compares the two. Nothing on the first host reads them.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from gpufleet.common import systemd
from gpufleet.common.changes import Changes
from gpufleet.common.stored import Format
from gpufleet.slurm.conf.model import HEADER, Files
from gpufleet.slurm.setup import conf_files, munge_key
from gpufleet.slurm.setup.conf_files import conf_in, installed_files
from gpufleet.slurm.setup.munge_key_choice import fingerprint
from gpufleet.slurm.setup.state_folder import folder_of

STAMP_NAME = "gpufleet-stamp.json"

_FORMAT = Format("gpufleet stamp", 1)
_OWN_STAMP = Path("/var/lib/gpufleet/slurm", STAMP_NAME)
_SCRIPT = Path("/usr/local/sbin/gpufleet-standby-guard")
_DROP_IN = "slurmctld.service.d/gpufleet-standby.conf"
_WATCHER = "gpufleet-standby-guard.service"

# It tries again, because the share may return, or the first host may go back to the old files.
_DROP_IN_TEXT = """\
[Unit]
Wants={watcher}

[Service]
ExecStartPre=+{script} check {stamps}
Restart=on-failure
RestartSec=30
"""
# With BindsTo, a slurmctld that may not start would always have a start job, and block the units that come after it.
_WATCHER_TEXT = """\
[Unit]
Description=gpufleet: stop the standby's slurmctld if it misses a change
PartOf=slurmctld.service
After=slurmctld.service

[Service]
ExecStart={script} watch {stamps}
"""


def install(script: str, files: Files, changes: Changes) -> bool:
    """On the standby. Returns whether slurmctld must restart to be guarded."""
    stamps = systemd.command_line(map(str, (_OWN_STAMP, _shared_stamp(files))))
    written = [changes.write(_SCRIPT, f"{script}\n", 0o755)]
    for name, text in ((_WATCHER, _WATCHER_TEXT), (_DROP_IN, _DROP_IN_TEXT)):
        unit = HEADER + text.format(watcher=_WATCHER, script=_SCRIPT, stamps=stamps)
        written.append(changes.write(systemd.UNITS / name, unit))
    return any(written) or not systemd.is_active(_WATCHER)


def remove(changes: Changes) -> None:
    """On the first host, which may once have been the standby."""
    if (systemd.UNITS / _WATCHER).exists():
        changes.run("systemctl", "stop", _WATCHER)
    for path in (systemd.UNITS / _DROP_IN, systemd.UNITS / _WATCHER, _SCRIPT):
        changes.remove(path)


def write_on_first_host(files: Files, changes: Changes, *, kept: Collection[str], has_standby: bool) -> None:
    """The stamp comes first, so that a run which is killed in between leaves no old standby that may take over.

    A standby that is away still reads the old stamp, also if it leaves the inventory or StateSaveLocation moves.
    """
    stamps = {old for old in [_shared_stamp(installed_files())] if os.access(old, os.F_OK)}
    for path in sorted(stamps | {_shared_stamp(files)} if has_standby and files else stamps):
        _stamp(path, _checksum_of(files, kept), changes)
    conf_files.write(files, changes)


def write_on_standby(files: Files, changes: Changes, *, kept: Collection[str]) -> None:
    """Here the stamp comes last, for the same reason."""
    conf_files.write(files, changes)
    _stamp(_OWN_STAMP, _checksum_of(files, kept), changes)


def stamp_key(request: Mapping[str, Any]) -> dict[str, Any]:
    """After a rotation. A standby that has missed a change of Slurm's files still differs afterwards."""
    changes, path = Changes(request), _OWN_STAMP if request["is_standby"] else _shared_stamp(installed_files())
    if path.exists():
        _stamp(path, _FORMAT.load(path, lambda saved: str(saved["files"])), changes)
    return changes.result()


def _shared_stamp(files: Files) -> Path:
    return folder_of(conf_in(files).settings) / STAMP_NAME


def _checksum_of(files: Files, kept: Collection[str]) -> str:
    """The site's own files may differ from host to host."""
    ours = {name: text for name, text in files.items() if name not in kept and text.startswith(HEADER)}
    return hashlib.sha256(json.dumps(ours, sort_keys=True).encode()).hexdigest()


def _stamp(path: Path, checksum: str, changes: Changes) -> None:
    key_file = munge_key.find_service().key_file
    key = key_file.read_bytes() if key_file.exists() else b""  # --check installs none
    text = _FORMAT.as_text({"files": checksum, "munge_key": fingerprint(key)})
    changes.write(path, text, 0o600, secret=True)
