"""Choose gpufleet-controller's TCP port, and refuse one that another program uses. This runs on the controller."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpufleet.errors import UserError
from gpufleet.protocol.settings import SETTINGS_FILE, ServiceSettings

_PROC = Path("/proc")
_LISTENING = "0A"
_OUR_COMMAND = b"gpufleet\0controller\0"


def choose(request: Mapping[str, Any]) -> dict[str, int]:
    """Only the inventory changes the port, because hosts outside the run and the site's firewalls know the old one."""
    port = _installed_port() if request["port"] is None else ServiceSettings(port=request["port"]).port
    if sockets := set(_sockets_listening_on(port)):
        holders = dict(_holders_of(sockets))
        if not any(_OUR_COMMAND in command for command in holders):
            names = " and ".join(sorted(set(holders.values()))) or "another program"
            raise UserError(
                f"gpufleet-controller cannot use port {port} of the controller, because {names} listens there. "
                "Set health_service_port to a free port, and run the playbook on all hosts."
            )
    return {"port": port}


def _installed_port() -> int:
    if not SETTINGS_FILE.exists():
        return ServiceSettings.port
    try:
        return ServiceSettings.load(SETTINGS_FILE).port
    except UserError as error:
        raise UserError(
            f"{SETTINGS_FILE} is damaged on the controller, so its port is unknown. "
            "Set health_service_port to the one that this file has on the nodes."
        ) from error


def _sockets_listening_on(port: int) -> Iterator[str]:
    """As the links in /proc/PID/fd name them."""
    for table in _PROC.glob("net/tcp*"):
        for line in table.read_text().splitlines()[1:]:
            _, address, _, state, *_, inode = line.split()[:10]
            if state == _LISTENING and address.endswith(f":{port:04X}"):
                yield f"socket:[{inode}]"


def _holders_of(sockets: set[str]) -> Iterator[tuple[bytes, str]]:
    """The command line and the name of each process."""
    for process in _PROC.glob("[0-9]*"):
        with suppress(OSError):  # it has just ended
            if not sockets.isdisjoint(_open_files(process)):
                yield (process / "cmdline").read_bytes(), (process / "comm").read_text(errors="replace").strip()


def _open_files(process: Path) -> Iterator[str]:
    for descriptor in (process / "fd").iterdir():
        with suppress(FileNotFoundError):  # it has just been closed
            yield str(descriptor.readlink())
