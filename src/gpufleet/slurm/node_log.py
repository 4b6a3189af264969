"""Restore drains that Slurm or our own change has cleared. It reads slurmctld's log, which has even short ones."""

from __future__ import annotations

import logging
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from gpufleet.common.grouping import grouped
from gpufleet.slurm import running_config
from gpufleet.slurm.command import SlurmError
from gpufleet.slurm.nodes import Node, drain, read_nodes, restore_drain

_UPDATE = re.compile(r"update_node: node (?P<node>\S+) (?:reason set to: (?P<reason>.*)|state set to (?P<state>\w+))")
# State=POWER_DOWN and a reboot with nextstate=RESUME end a drain too.
_OTHER_END = re.compile(r"powering down node (\S+)|power down request repeating for node (\S+)|node (\S+) returned to")
_OUT_OF_SERVICE = ("DRAIN", "DOWN", "FAIL")
_TOO_QUIET = ("quiet", "fatal", "error")

_log = logging.getLogger(__name__)


class _Update(NamedTuple):
    node: str
    state: str
    reason: str = ""


class DrainGuard:
    """A drain may come between our reading of a node and our change, and Slurm cannot refuse our change then.

    It guards nothing before `find_log`, or if slurmctld's log cannot be read on this host.
    """

    def __init__(self) -> None:
        self._log, self._start = "", 0

    def find_log(self) -> None:
        with suppress(SlurmError):
            self._log = _log_file()

    def begin(self) -> None:
        """Call it before each reading of the nodes."""
        self._start = _size_of(self._log)

    def restore_replaced(self, as_read: Mapping[str, Node], our_reasons: Mapping[str, str]) -> None:
        """Call it after our changes, of which a resume has no reason. Only what came right before ours is restored."""
        by_node = grouped((update.node, update) for update in _updates(self._log, our_reasons, self._start))
        for name, (*earlier, last) in by_node.items():
            is_ours = last.reason == our_reasons[name]
            theirs = earlier[-1].reason if earlier and earlier[-1].state.startswith(_OUT_OF_SERVICE) else ""
            if is_ours and theirs not in ("", last.reason, as_read[name].reason.partition("\n")[0]):
                _log.info("%s: restoring the drain that came just before our change: %s", name, theirs)
                restore_drain(name, theirs)


def restore_drains(names: Collection[str]) -> None:
    """Drain a node again if its last update was a drain, and it has lost the drain or its reason."""
    if names:
        log = _log_file()
        updates = [*_updates(f"{log}.1", names), *_updates(log, names)]  # it may just have been rotated
        latest = {update.node: update for update in updates}
        _restore({name: update.reason for name, update in latest.items() if update.state.startswith("DRAIN")})


def restore_after_power_down(name: str) -> None:
    """When Slurm carries out State=POWER_DOWN, it clears any drain, but leaves the drain's reason."""
    node = read_nodes(name)[name]
    if "POWERING_DOWN" not in node.flags or node.is_out_of_service or node.reason in ("", "POWER_DOWN_ASAP"):
        return
    came_with_the_order = [*_updates(_log_file(), [name])][-1:] == [_Update(name, "IDLE", node.reason)]
    if not came_with_the_order:
        _log.info("%s: restoring the drain that Slurm cleared: %s", name, node.reason)
        restore_drain(name, node.reason)


def shows_drains() -> bool:
    return bool(_log_file()) and running_config.setting("SlurmctldDebug") not in _TOO_QUIET


@contextmanager
def keeping_drains(names: Collection[str]) -> Iterator[None]:
    """Use it around reading the nodes and setting State=IDLE, which would clear a drain that came in between.

    A node that was set down is only drained again, because DOWN would kill a job that has started since.
    """
    start = _size_of(log := _log_file())
    try:
        yield
    finally:
        taken_out = (update for update in _updates(log, names, start) if update.state.startswith(_OUT_OF_SERVICE))
        _restore({update.node: update.reason for update in taken_out})


def _restore(reasons: dict[str, str]) -> None:
    for name, reason in reasons.items():
        node = read_nodes(name)[name]
        if reason and not (node.is_out_of_service and node.reason and not node.failed_to_wake):
            _log.info("%s: restoring the drain that Slurm cleared: %s", name, reason)
            drain(name, reason)


def _log_file() -> str:
    path = running_config.setting("SlurmctldLogFile")
    return path if path.startswith("/") else ""


def _size_of(log: str) -> int:
    with suppress(OSError):
        return Path(log).stat().st_size
    return 0


def _updates(log: str, names: Collection[str], start: int = 0) -> Iterator[_Update]:
    """There are none if the site has turned the log off."""
    reasons: dict[str, str] = {}
    names = set(names)
    with suppress(OSError), Path(log).open(encoding="utf-8", errors="replace") as lines:
        lines.seek(start)
        for line in lines:
            message = line.partition("] ")[2]
            if (update := _UPDATE.match(message)) and update["node"] in names:
                if update["state"]:
                    yield _Update(update["node"], update["state"], reasons.pop(update["node"], ""))
                else:
                    reasons[update["node"]] = update["reason"]
            elif (end := _OTHER_END.match(message)) and (name := "".join(filter(None, end.groups()))) in names:
                yield _Update(name, "IDLE", reasons.pop(name, ""))
