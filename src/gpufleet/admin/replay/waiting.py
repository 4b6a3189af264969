"""Index the queue, so that backfilling never scans it. With a long queue, scanning would take quadratic time."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence
from math import inf

from gpufleet.admin.replay.workload import Shape, TraceJob


class SameShape:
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


class Waiting:
    """A job is identified by its number, which is its place in the order of arrival."""

    def __init__(self, jobs: Sequence[TraceJob]) -> None:
        self.by_shape: dict[Shape, SameShape] = defaultdict(SameShape)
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
