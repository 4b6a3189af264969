"""Parse the answer of NCCL's RAS service to `verbose status`: text from NCCL 2.24, and JSON from 2.28.7."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from gpufleet.common.convert import from_json
from gpufleet.jobs.progress.messages import LateRank

_SECTION = re.compile(r"#[0-9]+-[0-9]+ \(([0-9a-f]+)\) ([A-Z]+)")
_COUNTS_HEADING = re.compile(r"Communicator ranks have different (\w+) operation counts")
_COUNT = re.compile(
    r"(?:([0-9]{1,9}) ranks have|Rank [0-9]+ has) (?:not launched|launched up to operation ([0-9]{1,20}))"
)
_RANK = re.compile(r"Rank ([0-9]{1,9}) .*managed by process ([0-9]{1,9}) on node (\S+)")
_PROCESS = re.compile(r"Process ([0-9]{1,9}) on node (\S+) managing")
_ONE_MISSING = re.compile(r"The missing rank: ([0-9]{1,9})")
_LACKS_A_COMMA = re.compile(r'("nvml_dev": -?[0-9]+)(?=\s+")')  # in a missing rank of NCCL 2.28


class NcclStatus(NamedTuple):
    counts: frozenset[tuple[str, int, int]]  # what is counted, the count, and how many ranks have it
    late: tuple[LateRank, ...]


class _Group(NamedTuple):
    """The ranks of a communicator that have launched one kind of operation equally often."""

    counter: str
    launched: int
    size: int
    named: list[LateRank]  # the text names the ranks of small groups only


def parse(text: str) -> NcclStatus | None:
    """None if it is cut off, or is no such answer. The job wrote it, so it may be anything."""
    if not text.lstrip().startswith("{"):
        return _from_text(text) if "\nWarnings\n" in text and text.endswith("\n\n") else None
    try:
        return _from_json(json.loads(_LACKS_A_COMMA.sub(r"\1,", text))["communicators"])
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        return None


def _from_json(communicators: Any) -> NcclStatus:
    groups: list[_Group] = []
    missing: list[LateRank] = []
    for communicator in sorted(communicators, key=lambda each: -each["size"]):
        by_count: dict[tuple[str, int], list[LateRank]] = {}
        for rank in communicator["ranks"]:
            for operation, count in rank["collective_counts"].items():
                counter = f"{communicator['hash']} {communicator.get('secondary_hash')} {operation}"
                by_count.setdefault((counter, from_json(int, count)), []).append(_rank_in_json(rank, False))
        groups += (_Group(*key, len(ranks), ranks) for key, ranks in by_count.items())
        missing += (_rank_in_json(rank, True) for rank in communicator["missing_ranks"] if _is_silent(rank))
    return _status(groups, missing)


def _rank_in_json(rank: Any, is_missing: bool) -> LateRank:
    return LateRank(from_json(int, rank["rank"]), from_json(int, rank["pid"]), from_json(str, rank["host"]), is_missing)


def _is_silent(rank: Any) -> bool:
    """A rank is also listed as missing when it has left the communicator."""
    return bool(rank["status"]["unresponsive"] or rank["status"]["considered_dead"])


def _from_text(text: str) -> NcclStatus:
    groups: list[_Group] = []
    missing: list[LateRank] = []
    communicator = problem = counter = ""
    for line in (line.strip()[:200] for line in text.splitlines()):
        if section := _SECTION.match(line):
            communicator, problem, counter = section[1], section[2], ""
        elif heading := _COUNTS_HEADING.match(line):
            counter = f"{communicator} {heading[1]}"
        elif counter and (count := _COUNT.match(line)):
            groups.append(_Group(counter, int(count[2] or 0), int(count[1] or 1), []))
        if rank := _RANK.match(line):
            if problem == "INCOMPLETE":
                missing.append(LateRank(int(rank[1]), int(rank[2]), rank[3], is_missing=True))
            elif groups and groups[-1].counter == counter:
                groups[-1].named.append(LateRank(int(rank[1]), int(rank[2]), rank[3]))
    return _status(groups, missing or list(_missing_in_older_text(text)))


def _missing_in_older_text(text: str) -> Iterator[LateRank]:
    """NCCL 2.24 lists the missing processes apart from the missing ranks, so only a single one can be matched."""
    processes, rank = set(_PROCESS.findall(text.partition("\nErrors\n")[2])), _ONE_MISSING.search(text)
    if rank and len(processes) == 1:
        pid, address = processes.pop()
        yield LateRank(int(rank[1]), int(pid), address, is_missing=True)


def _status(groups: Sequence[_Group], missing: Sequence[LateRank]) -> NcclStatus:
    """A process that is behind in one communicator and ahead in another waits there itself, and is not the cause."""
    counts = frozenset((group.counter, group.launched, group.size) for group in groups)
    most = {counter: launched for counter, launched, _ in sorted(counts)}
    behind = [group for group in groups if group.launched < most[group.counter]]
    uneven = {group.counter for group in behind}
    ahead = (group for group in groups if group.counter in uneven and group.launched == most[group.counter])
    waiting = {(rank.address, rank.pid) for group in ahead for rank in group.named}
    late = [rank for group in behind for rank in group.named]
    causes = [rank for rank in late if (rank.address, rank.pid) not in waiting]
    return NcclStatus(counts, _once_each(missing or causes or late))


def _once_each(ranks: Iterable[LateRank]) -> tuple[LateRank, ...]:
    """The first is kept, because the largest communicator comes first, and its numbers are the job's own."""
    first: dict[tuple[str, int], LateRank] = {}
    for rank in ranks:
        first.setdefault((rank.address, rank.pid), rank)
    return tuple(first.values())
