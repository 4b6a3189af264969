"""Schedule with EASY backfilling: jobs start in order, but a later job may start if it does not delay the first."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from math import inf
from sys import float_info
from typing import NamedTuple

from gpufleet.admin.replay.nodes import FreeSlots, Nodes
from gpufleet.admin.replay.workload import Shape, TraceJob

_ANY_LENGTH = float_info.max


class Allocation(NamedTuple):
    estimated_end: float
    number: int
    nodes: int
    slots: int
    start: float  # once its nodes have booted


class _Reservation(NamedTuple):
    """The earliest time at which the first job in the queue fits, by the running jobs' estimates."""

    time: float
    shape: Shape
    free: FreeSlots  # at that time
    switching_off: int  # the nodes that are still switching off at that time

    def survives(self, nodes: int, slots: int) -> bool:
        """Whether the job would still fit if these slots were in use."""
        roomy = self.free.at_least(self.shape.slots) & ~nodes | self.free.at_least(self.shape.slots + slots)
        return (roomy & ~self.switching_off).bit_count() >= self.shape.nodes


class Scheduler:
    def __init__(self, jobs: Sequence[TraceJob], nodes: Nodes) -> None:
        self._jobs, self._nodes = jobs, nodes
        self._waiting = _Waiting(jobs)
        self._allocations: list[Allocation] = []  # by estimated end
        self.is_holding_back = False  # a job fits, but would delay the first job in the queue

    def may_start_more(self, has_more_room: bool) -> bool:
        """Whether it is worth looking at the queue again although no job has arrived."""
        return self.is_holding_back or (has_more_room and bool(self._waiting.in_order))

    def schedule(self, arrivals: Iterable[int], now: float) -> Iterator[Allocation]:
        jobs, waiting, choose = self._jobs, self._waiting, self._nodes.choose
        while waiting.in_order and (nodes := choose(jobs[first := waiting.in_order[0]].shape)):
            waiting.remove(first)
            yield self._allocate(first, nodes, now)
        for number in arrivals:
            if not waiting.in_order and (nodes := choose(jobs[number].shape)):
                yield self._allocate(number, nodes, now)
            else:
                waiting.add(number)
        self.is_holding_back = False
        if len(waiting.in_order) > 1 and (shapes := self._fitting(waiting.by_shape)):
            yield from self._backfill(shapes, now)

    def finish(self, allocation: Allocation, now: float) -> None:
        del self._allocations[bisect_left(self._allocations, allocation)]
        self._nodes.release(allocation.nodes, allocation.slots, now)

    def _allocate(self, number: int, nodes: int, now: float) -> Allocation:
        job, start = self._jobs[number], self._nodes.ready_at(nodes, now)
        allocation = Allocation(start + job.estimate_s, number, nodes, job.shape.slots, start)
        self._nodes.allocate(nodes, job.shape.slots, now)
        insort(self._allocations, allocation)
        return allocation

    def _backfill(self, shapes: list[Shape], now: float) -> Iterator[Allocation]:
        reservation = self._reserve(self._jobs[self._waiting.in_order[0]].shape)
        while candidate := min(self._candidates(shapes, reservation, now), default=None):
            number, nodes = candidate
            self._waiting.remove(number)
            allocation = self._allocate(number, nodes, now)
            if allocation.estimated_end > reservation.time:
                reservation.free.take(nodes, allocation.slots)
            yield allocation
            shapes = self._fitting(shape for shape in shapes if shape in self._waiting.by_shape)
        self.is_holding_back = bool(shapes)

    def _fitting(self, shapes: Iterable[Shape]) -> list[Shape]:
        room = self._nodes.room()
        return [shape for shape in shapes if shape.nodes <= room[shape.slots]]

    def _candidates(self, shapes: Iterable[Shape], reservation: _Reservation, now: float) -> Iterator[tuple[int, int]]:
        """Yield, for each shape, the first job that does not delay the reservation, and the nodes that it would get."""
        for shape in shapes:
            nodes = self._nodes.choose(shape)
            leaves_room = reservation.survives(nodes, shape.slots)
            limit_s = _ANY_LENGTH if leaves_room else reservation.time - self._nodes.ready_at(nodes, now)
            if (number := self._waiting.by_shape[shape].first_within(limit_s)) is not None:
                yield number, nodes

    def _reserve(self, shape: Shape) -> _Reservation:
        free, switching_off = FreeSlots(self._nodes.free.exactly), self._nodes.switching_off
        shutdowns = [(when, -1, nodes, 0, 0.0) for when, nodes in self._nodes.shutdowns]
        time = None
        for end, _, nodes, slots, _ in sorted([*self._allocations, *shutdowns]):
            if time is not None and end > time:
                break
            if slots:
                free.give_back(nodes, slots)
            else:
                switching_off ^= nodes
            if (free.at_least(shape.slots) & ~switching_off).bit_count() >= shape.nodes:
                time = end
        assert time is not None, "oversized jobs were left out"
        return _Reservation(time, shape, free, switching_off)


class _SameShape:
    """The waiting jobs of one shape, in order. Each branch of a binary tree holds the shortest estimate below it."""

    def __init__(self) -> None:
        self._numbers: list[int] = []  # the job at each leaf, even if it has left the queue
        self._leaf_of: dict[int, int] = {}  # only the jobs that still wait
        self._width = 1
        self._shortest = [inf, inf]  # the root is at 1, and the children of n at 2n and 2n + 1

    def __bool__(self) -> bool:
        return bool(self._leaf_of)

    def add(self, number: int, estimate_s: float) -> None:
        if len(self._numbers) == self._width:
            self._regrow()
        self._leaf_of[number] = len(self._numbers)
        self._numbers.append(number)
        self._set(self._leaf_of[number], estimate_s)

    def remove(self, number: int) -> None:
        self._set(self._leaf_of.pop(number), inf)

    def first_within(self, limit_s: float) -> int | None:
        """Return the first job whose estimate is at most this finite limit."""
        shortest, branch = self._shortest, 1
        if shortest[1] > limit_s:
            return None
        while branch < self._width:
            branch = 2 * branch + (shortest[2 * branch] > limit_s)
        return self._numbers[branch - self._width]

    def _set(self, leaf: int, estimate_s: float) -> None:
        shortest, branch = self._shortest, self._width + leaf
        while branch and shortest[branch] != estimate_s:
            shortest[branch] = estimate_s
            estimate_s = min(estimate_s, shortest[branch ^ 1])
            branch //= 2

    def _regrow(self) -> None:
        """Remove the jobs that have left, and make the tree at least twice as wide as the number of remaining jobs."""
        estimates = [self._shortest[self._width + leaf] for leaf in self._leaf_of.values()]
        self._numbers = list(self._leaf_of)
        self._leaf_of = {number: leaf for leaf, number in enumerate(self._numbers)}
        self._width = 2 << len(estimates).bit_length()
        self._shortest = shortest = [inf] * self._width + estimates + [inf] * (self._width - len(estimates))
        for branch in range(self._width - 1, 0, -1):
            shortest[branch] = min(shortest[2 * branch], shortest[2 * branch + 1])


class _Waiting:
    """An index of the queue, so that backfilling never scans it, which would take quadratic time.

    A job is identified by its number, which is its place in the order of arrival.
    """

    def __init__(self, jobs: Sequence[TraceJob]) -> None:
        self.by_shape: dict[Shape, _SameShape] = defaultdict(_SameShape)
        self.in_order: deque[int] = deque()  # the first job still waits; later ones may have left the queue
        self._left: set[int] = set()
        self._jobs = jobs

    def add(self, number: int) -> None:
        job = self._jobs[number]
        self.by_shape[job.shape].add(number, job.estimate_s)
        self.in_order.append(number)

    def remove(self, number: int) -> None:
        shape = self._jobs[number].shape
        self.by_shape[shape].remove(number)
        if not self.by_shape[shape]:
            del self.by_shape[shape]
        self._left.add(number)
        while self.in_order and self.in_order[0] in self._left:
            self._left.remove(self.in_order.popleft())
