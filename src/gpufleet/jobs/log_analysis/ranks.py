"""Collect what a log says about the job's ranks: how many there are, where they run, and where each one waited."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

from gpufleet.jobs.log_analysis.line_block import LineBlock, Pattern
from gpufleet.jobs.log_analysis.line_origin import LineOrigin, origin_of, rank_of

_MEMBER = Pattern(r" comm 0x\w+ rank (?P<rank>\d{1,5}) n[rR]anks (?P<size>\d{1,5})\b")
_ADDRESS = Pattern(r"NCCL INFO Bootstrap ?: Using \S{1,30}?:(?P<address>[\d.]{7,15})<")
_SIZES = (
    Pattern(r"world[_ ]size\W{1,4}(\d{1,5})\b"),
    Pattern(r"WORLD_SIZE\W{1,4}(\d{1,5})\b"),
    Pattern(r"MEMBER: \d+/(\d{1,5})\b"),  # Lightning
)
_TIMEOUT = Pattern(r"aught collective operation timeout: WorkNCCL\((?:SeqNum=(\d{1,12}), )?OpType=(\w{1,40})")
_ENQUEUED = Pattern(
    r"Received a dump signal .{0,200}?Last enqueued NCCL work: (\d{1,12}), last completed NCCL work: \1\b"
)
_GROUP_RANK = re.compile(r"Rank (\d{1,5})\]")  # all that an older PyTorch gives
_SPAN = re.compile(r"(\d{1,5})(?:-(\d{1,5}))?")
_MAX_HOSTS = 20_000


class Ranks:
    def __init__(self) -> None:
        self.size = 0  # of the job, or 0
        self.timeouts: dict[str, tuple[str, str]] = {}  # each rank's first timeout: sequence number and operation
        self.idle: dict[str, int] = {}  # the last sequence number of a rank that was in no operation
        self._members: dict[str, LineOrigin] = {}  # of the largest communicator; the others have their own numbers
        self._members_size = 0
        self._addresses: dict[str, LineOrigin] = {}

    def read(self, block: LineBlock) -> None:
        for match in block.matches(_MEMBER):
            size = int(match["size"])
            if size > self._members_size:
                self._members, self._members_size = {}, size
            if size == self._members_size and match["rank"] not in self._members:
                self._members[match["rank"]] = origin_of(block.lines[block.index_of(match)])
        for match in block.matches(_ADDRESS):
            if match["address"] not in self._addresses and len(self._addresses) < _MAX_HOSTS:
                self._addresses[match["address"]] = origin_of(block.lines[block.index_of(match)])
        sizes = {match[1] for pattern in _SIZES for match in block.matches(pattern)}
        self.size = max([self.size, self._members_size, *map(int, sizes)])
        for match in block.matches(_TIMEOUT):
            self.timeouts.setdefault(waiting_rank(block.lines[block.index_of(match)]), (match[1] or "", match[2]))
        for match in block.matches(_ENQUEUED):
            self.idle[waiting_rank(block.lines[block.index_of(match)])] = int(match[1])

    def host_at(self, address: str) -> str:
        return self._addresses.get(address, LineOrigin()).host

    def late_ranks(self) -> tuple[list[str], str]:
        """The ranks that the others waited for, and the evidence. Empty if the log does not show this clearly."""
        operations = Counter(self.timeouts.values())
        if not operations or "" in self.timeouts:
            return [], ""
        (number, operation), count = operations.most_common(1)[0]
        waited = f"waited in {operation}" + (f" number {number}" if number else "")
        behind = [rank for rank, last in self.idle.items() if str(last + 1) == number and rank not in self.timeouts]
        all_ranks = set(map(str, range(self.size)))
        silent = sorted(all_ranks - self.timeouts.keys(), key=int)
        if len(behind) == 1 and len(operations) == 1:
            return behind, f"other ranks {waited}, which this rank had not started"
        if not self.timeouts.keys() <= all_ranks:
            return [], ""
        if len(operations) == 1 and (len(silent) == 1 or (len(silent) < count and self._are_a_whole_host(silent))):
            return silent, f"every other rank of the {self.size} {waited}"
        if not silent and count == self.size - 1 > 1:
            (odd,) = (rank for rank, each in self.timeouts.items() if each != (number, operation))
            return [odd], f"every other rank {waited}, but this one in {' number '.join(self.timeouts[odd][::-1])}"
        return [], ""

    def locations(self, seen: Iterable[LineOrigin]) -> RankLocations:
        """`seen` are the origins of the log's events."""
        seen = list(seen)
        is_whole_job = all(int(origin.rank) < self._members_size for origin in seen if origin.rank.isdecimal())
        members = self._members if is_whole_job and self._members_size == self.size else {}
        return RankLocations([*seen, *(origin._replace(rank=origin.rank or rank) for rank, origin in members.items())])

    def _are_a_whole_host(self, ranks: list[str]) -> bool:
        """When one rank times out, the launcher stops the others on its host before they can log a timeout."""
        host = self._members.get(ranks[0], LineOrigin()).host if ranks else ""
        on_it = {rank for rank, member in self._members.items() if member.host == host}
        return bool(host) and on_it == set(ranks) and self._members_size == self.size


class RankLocations:
    """It combines lines: one may give a rank's task, and another that task's host."""

    def __init__(self, origins: Iterable[LineOrigin]) -> None:
        self.hosts: set[str] = set()
        self._hosts_of_ranks: dict[str, str] = {}
        self._hosts_of_tasks: dict[str, str] = {}
        self._ranks_of_processes: dict[tuple[str, str], str] = {}
        self._tasks_are_ranks = False
        for origin in dict.fromkeys(origins):
            if is_one_host(origin.host):
                self._add(origin)

    def completed(self, origin: LineOrigin) -> LineOrigin:
        rank = origin.rank or self._ranks_of_processes.get((origin.host, origin.pid), "")
        task = origin.task or (rank if self._tasks_are_ranks else "")
        host = origin.host or self._hosts_of_ranks.get(rank) or self._hosts_of_tasks.get(task, "")
        return origin._replace(rank=rank, host=host)

    def _add(self, origin: LineOrigin) -> None:
        self.hosts.add(origin.host)
        if origin.rank:
            self._hosts_of_ranks.setdefault(origin.rank, origin.host)
        if origin.rank and origin.pid:
            self._ranks_of_processes[origin.host, origin.pid] = origin.rank
        for first, last in _SPAN.findall(origin.task):
            for task in range(int(first), int(last or first) + 1)[:256]:
                self._hosts_of_tasks.setdefault(str(task), origin.host)
        self._tasks_are_ranks |= bool(origin.task) and not origin.task.isdecimal()  # several tasks on a node are ranks


def is_one_host(host: str) -> bool:
    return bool(host) and "[" not in host and "," not in host


def waiting_rank(line: str) -> str:
    return rank_of(line) or "".join(_GROUP_RANK.findall(line)[:1])
