"""Record which GPU is at each PCI address. A vendor needs its serial number when the GPU no longer answers."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from gpufleet.common.patterns import on_first_use
from gpufleet.common.stored import Format
from gpufleet.errors import UserError
from gpufleet.findings import Action, Finding, warn
from gpufleet.health.devices import Gpu
from gpufleet.health.kernel.lines import Line
from gpufleet.health.settings import HealthSettings

_FORMAT = Format("gpufleet GPU serial numbers", 1)
_ADDRESS = r"(?P<address>[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2})"
# Before a GPU's first Xid, the driver logs the first of these lines and then the second.
_LOGGED_GPU = on_first_use(rf"NVRM: GPU at PCI:{_ADDRESS}\S*: (?P<uuid>GPU-[0-9a-f-]+)")
_LOGGED_SERIAL = on_first_use(r"NVRM: GPU Board Serial Number: (?P<serial>\w{2,})")
_LOGGED_ON_LOSS = on_first_use(rf"NVRM: GPU (?:at )?{_ADDRESS}\S* GPU serial number is (?P<serial>\w{{2,}})")


@dataclass(frozen=True)
class Board:
    serial: str
    uuid: str = ""
    name: str = ""
    boot_id: str = ""  # of the last boot in which it answered
    seen_on: str = ""  # the day on which it first answered in that boot


def load(settings: HealthSettings) -> dict[str, Board]:
    path = _file(settings)
    if not path.exists():
        return {}
    return _FORMAT.load(path, lambda saved: {address: Board(**entry) for address, entry in saved["gpus"].items()})


def save(gpus: Sequence[Gpu], settings: HealthSettings, boot_id: str) -> Iterator[Finding]:
    """A GPU that is not listed keeps its entry. The file is written once a boot, and when a board changes."""
    try:
        known = load(settings)
        boards = dict(known)
        for gpu in gpus:
            if gpu.address and gpu.uuid and _has_changed(gpu, boards.get(gpu.address), boot_id):
                kept = {address: board for address, board in boards.items() if board.uuid == gpu.uuid}
                serial = gpu.serial or next((board.serial for board in kept.values()), "")
                boards = {address: board for address, board in boards.items() if address not in kept}
                boards[gpu.address] = Board(serial, gpu.uuid, gpu.name, boot_id, time.strftime("%Y-%m-%d"))
        if boards != known:
            _file(settings).parent.mkdir(parents=True, exist_ok=True)
            _FORMAT.save(_file(settings), {"gpus": {address: asdict(board) for address, board in boards.items()}})
    except (OSError, UserError) as error:
        yield warn("serials", "The GPUs' serial numbers cannot be saved", Action.FIX_CONFIG, str(error))


def in_kernel_log(lines: Iterable[str]) -> dict[str, Board]:
    """What the driver wrote into a kernel log about the GPUs that had a fault."""
    boards: dict[str, Board] = {}
    address = ""
    for message in (Line(line).message for line in lines if "NVRM: GPU " in line):
        if gpu := _LOGGED_GPU.match(message):
            address = gpu["address"]
            boards[address] = Board("", gpu["uuid"])
        elif address and (serial := _LOGGED_SERIAL.match(message)):
            boards[address] = Board(serial["serial"], boards[address].uuid)
            address = ""
        elif lost := _LOGGED_ON_LOSS.match(message):
            boards[lost["address"]] = Board(lost["serial"], boards.get(lost["address"], Board("")).uuid)
    return boards


def _has_changed(gpu: Gpu, board: Board | None, boot_id: str) -> bool:
    return not board or (board.uuid, board.boot_id, board.serial) != (gpu.uuid, boot_id, gpu.serial or board.serial)


def _file(settings: HealthSettings) -> Path:
    return Path(settings.state_dir, "serials.json")
