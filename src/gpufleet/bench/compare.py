"""Group runs that can be compared, and find the typical figure of each group."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median
from typing import NamedTuple

from gpufleet.bench.criteria import Capacity, Criteria, Floor
from gpufleet.bench.runs import NCCL, RunOutcome, ToolRun
from gpufleet.bench.tuning import Tuning, in_effect
from gpufleet.common import units
from gpufleet.common.hostlist import natural_key
from gpufleet.common.words import counted

Hosts = tuple[str, ...]

_ENOUGH_FOR_A_SPREAD = 30
_DEVIATIONS_OF_NOISE = 3.5 * 1.4826  # 3.5 standard deviations, in median absolute deviations


class Kind(NamedTuple):
    """Runs are compared only if all these fields are the same."""

    tool: str
    test: str
    hardware: str
    nodes: int
    ranks: int
    rail: str
    filesystem: str
    together: bool
    variant: str = ""
    size: int = 0
    settings: Tuning = ()

    @property
    def is_pair_test(self) -> bool:
        return self.tool == NCCL and self.nodes == 2

    @property
    def title(self) -> str:
        return " on ".join(filter(None, (self.test or "unnamed test", self.rail or self.filesystem)))

    @property
    def shape(self) -> str:
        return f"{counted(self.ranks, 'GPU')} in {counted(self.nodes, 'node')}" if self.ranks else ""

    @property
    def name(self) -> str:
        size = units.size(self.size) if self.size else ""
        parts = (self.title, self.shape, "all nodes at once" * self.together, size, self.variant, self.hardware)
        return ", ".join(filter(None, parts))


@dataclass
class Result:
    """All the runs of one kind on the same hosts."""

    hosts: Hosts
    runs: list[ToolRun]

    @cached_property
    def wrong_values(self) -> bool:
        return any(run.wrong_values for run in self.runs)

    @cached_property
    def figure(self) -> float:
        """The best run's figure, because noise only slows a run. It is 0 if no run passed, or any gave wrong values."""
        passed = (run.bytes_s for run in self.runs if run.outcome is RunOutcome.PASS)
        return 0 if self.wrong_values else max(passed, default=0)

    @property
    def measurements(self) -> int:
        """Count the runs. Logs with identical figures count once: they are copies, or one run's text and JSON."""
        return len(
            {
                (tuple(round(point.busbw_gb_s, 2) for point in run.points), run.read, run.write)
                if run.outcome is RunOutcome.PASS and not run.by_campaign
                else index
                for index, run in enumerate(self.runs)
            }
        )

    @cached_property
    def main_run(self) -> ToolRun:
        return max(self.runs, key=lambda run: (run.wrong_values, run.outcome is RunOutcome.PASS, run.bytes_s))

    def __str__(self) -> str:
        repeats = f" in {len(self.runs)} runs" if len(self.runs) > 1 else ""
        return (units.rate(self.figure) if self.figure else self.main_run.problem) + repeats


@dataclass
class Comparison:
    kind: Kind
    results: list[Result]
    criteria: Criteria

    @cached_property
    def settings(self) -> Tuning:
        """The settings of most runs. A node with other settings is still compared with its peers."""
        logged = Counter(result.main_run.logged_settings for result in self.results if result.figure)
        usual = max(logged, key=logged.__getitem__, default=())
        return in_effect((*self.kind.settings, *usual))

    @cached_property
    def name(self) -> str:
        """The key of this comparison in saved baselines. Do not change its form."""
        return ", ".join(filter(None, (self.kind.name, " ".join(self.settings))))

    @cached_property
    def baseline(self) -> float | None:
        return self.criteria.baseline.get(self.name)

    @cached_property
    def floor(self) -> float | None:
        return max((floor.bytes_s for floor in self.criteria.floors if _applies(floor, self.kind)), default=None)

    @cached_property
    def capacity(self) -> Capacity | None:
        wiring = self.criteria.wiring_of(self.kind.hardware)
        run = next((result.main_run for result in self.results if result.figure), None)
        return wiring.capacity(replace(run, settings=self.settings)) if wiring and run else None

    @property
    def has_reference(self) -> bool:
        """Whether there is anything to compare a figure with."""
        has_peers = sum(1 for result in self.results if result.figure) > 1
        return bool(has_peers or self.floor or self.baseline or self.capacity)

    @cached_property
    def typical(self) -> float:
        """The figure of healthy hardware: the median of the figures near the top. It is 0 if nothing passed.

        The median of all figures would be too low: one slow node in four slows half the pairs, as do two switches.
        """
        best: dict[object, float] = {}
        for result in self.results:
            for subject in (result.hosts if self.kind.is_pair_test else [id(result)]) if result.figure else ():
                best[subject] = max(best.get(subject, 0), result.figure)
        if not best:
            return 0
        typical = sorted(best.values())[int(len(best) * (0.75 if self.kind.is_pair_test else 0.5))]
        for _ in range(3):
            typical = median(self._figures_near(typical))
        return typical

    @cached_property
    def limit(self) -> float:
        """A figure below this is slow. A floor that most results miss is ignored here: it points to the set-up."""
        margin, near = self.typical * self.criteria.tolerance, self._figures_near(self.typical)
        if len(near) >= _ENOUGH_FOR_A_SPREAD:
            margin = max(margin, _DEVIATIONS_OF_NOISE * median(abs(figure - self.typical) for figure in near))
        return max(self.typical - margin, 0 if self.below_floor else self.floor or 0)

    @property
    def below_floor(self) -> bool:
        return 0 < self.typical < (self.floor or 0)

    @property
    def below_baseline(self) -> bool:
        return 0 < self.typical < (self.baseline or 0) * (1 - self.criteria.tolerance)

    @property
    def change_from_baseline(self) -> float | None:
        return self.typical / self.baseline - 1 if self.baseline and self.typical else None

    def is_fine(self, result: Result) -> bool:
        return result.figure > 0 and result.figure >= self.limit

    def shortfall(self, figure: float) -> str:
        if self.floor and figure < self.floor <= self.typical:
            return f"{units.rate(figure)}, below the floor of {units.rate(self.floor)}"
        return f"{units.rate(figure)}, {1 - figure / self.typical:.0%} below the usual {units.rate(self.typical)}"

    def _figures_near(self, level: float) -> list[float]:
        least = level * (1 - self.criteria.tolerance)
        return [result.figure for result in self.results if result.figure and result.figure >= least]


def compare(runs: Iterable[ToolRun], criteria: Criteria) -> list[Comparison]:
    """Group the runs by kind and by hosts. Invalid runs are left out, because they measured something else."""
    valid = [run for run in runs if run.outcome is not RunOutcome.INVALID]
    passed = [_kind(run) if run.outcome is RunOutcome.PASS else None for run in valid]
    # A run that stopped early never reached its largest size, so it joins the most common kind of its shape.
    commonest = {_shape(kind): kind for kind, _ in reversed(Counter(filter(None, passed)).most_common())}
    alike: dict[Kind, dict[object, Result]] = defaultdict(dict)
    order = {host: natural_key(host) for host in {host for run in valid for host in run.hosts}}
    for index, (run, kind) in enumerate(zip(valid, passed)):
        if kind is None:
            shape = _shape(_kind(run))
            kind = commonest.get(shape, shape)
        hosts = tuple(sorted(run.hosts, key=order.__getitem__))
        alike[kind].setdefault(hosts or index, Result(hosts, [])).runs.append(run)
    return [Comparison(kind, list(results.values()), criteria) for kind, results in alike.items()]


def _kind(run: ToolRun) -> Kind:
    shape = (run.hardware, len(run.hosts), run.ranks, run.rail, run.filesystem, run.together)
    return Kind(run.tool, run.test or "", *shape, run.variant, run.size, run.settings)


def _shape(kind: Kind) -> Kind:
    return kind._replace(variant="", size=0, settings=())


def _applies(floor: Floor, kind: Kind) -> bool:
    """Floors do not apply to a run on one rail, which cannot reach the speed of all rails together."""
    return (
        floor.test == kind.test
        and not kind.rail
        and floor.hardware in ("", kind.hardware, kind.hardware.partition("/")[0])
        and floor.nodes in (0, kind.nodes)
        and floor.ranks in (0, kind.ranks)
        and floor.filesystem in ("", kind.filesystem)
    )
