"""Write the part of the evidence that says which GPU failed, and where its serial number comes from."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from gpufleet.errors import UserError
from gpufleet.findings import Status
from gpufleet.health import serials
from gpufleet.health.checker import CheckResults
from gpufleet.health.serials import Board
from gpufleet.health.settings import HealthSettings

_BY_ADDRESS = re.compile(r"GPU (?:\d+ \()?[0-9a-f]{0,4}?([0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2})")
_BY_INDEX = re.compile(r"GPU (\d+)\b(?![\d:a-f]{3}| \()")

_Source = tuple[str, Mapping[str, Board]]


def describe(
    checkup: CheckResults, settings: HealthSettings, boot_id: str, log: str, previous_log: str
) -> Iterator[str]:
    """One line for each GPU, the failed ones first."""
    try:
        saved = serials.load(settings)
    except (OSError, UserError) as error:
        saved = {}
        yield str(error)
    listed = {gpu.address: Board(gpu.serial, gpu.uuid, gpu.name) for gpu in checkup.gpus}
    advice = "Check that the board has not been replaced since"
    sources: list[_Source] = [
        ("nvidia-smi", listed),
        ("the kernel log", serials.in_kernel_log(log.splitlines())),
        *(_record(address, board, boot_id, advice) for address, board in saved.items()),
        (f"the kernel log of the previous boot. {advice}", serials.in_kernel_log(previous_log.splitlines())),
    ]
    failed = _failed(checkup, [address for address in saved if address not in listed])
    names = {gpu.address: str(gpu) for gpu in checkup.gpus}
    for address in dict.fromkeys([*failed, *listed, *saved]):
        name = names.get(address, f"GPU {address}")
        yield f"{'FAILED: ' if address in failed else ''}{name}: {_identity(address, sources)}"


def _record(address: str, board: Board, boot_id: str, advice: str) -> _Source:
    when = "this boot" if board.boot_id == boot_id else f"an earlier boot ({board.seen_on}). {advice}"
    return f"gpufleet's record of {when}", {address: board}


def _failed(checkup: CheckResults, missing: Sequence[str]) -> list[str]:
    """The addresses of the GPUs that a failure names, and of those that make the count too low."""
    by_index = {str(gpu.index): gpu.address for gpu in checkup.gpus}
    addresses = []
    for finding in checkup.findings:
        if finding.status is Status.FAIL:
            addresses += _BY_ADDRESS.findall(finding.summary)
            addresses += [by_index[index] for index in _BY_INDEX.findall(finding.summary) if index in by_index]
            addresses += missing if finding.check == "gpu-count" else []
    return addresses


def _identity(address: str, sources: Sequence[_Source]) -> str:
    """The best source comes first. A source with another UUID describes a board that has been replaced."""
    known = [(source, boards[address]) for source, boards in sources if address in boards]
    uuid = next((board.uuid for _, board in known if board.uuid), "")
    known = [(source, board) for source, board in known if board.uuid in (uuid, "")]
    name = next((board.name for _, board in known if board.name), "")
    serial = next((f"{board.serial}, from {source}" for source, board in known if board.serial), "unknown")
    return ", ".join(filter(None, (name, uuid, f"serial number {serial}")))
