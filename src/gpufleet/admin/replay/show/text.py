"""The replay as an admin reads it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gpufleet.admin.replay.outcome import Outcome, States
from gpufleet.admin.replay.recommend import CHOOSING_PERCENT, Recommendation
from gpufleet.admin.replay.show.units import duration, energy_unit, name_of, percent, state_name
from gpufleet.admin.replay.study import Study
from gpufleet.admin.replay.workload import Case
from gpufleet.common.words import counted

_HEADINGS = ("energy", "saved", "wasted", "switches", "mean wait", "95% wait", "slowdown")


def as_text(study: Study) -> str:
    sections = [_trace(study), _policies(study), _states(study)]
    if study.recommendation:
        sections += [_recommendation(study.recommendation), _inventory(study)]
    sections.append(f"note: {note}" for note in study.notes)
    return "\n\n".join(filter(None, map("\n".join, sections)))


def _trace(study: Study) -> Iterator[str]:
    workload, power = study.workload, study.figures.power
    yield (
        f"{workload.source} ({workload.format}): "
        f"{counted(len(workload.jobs), 'job')} of {counted(workload.rows, 'row')}, "
        f"over {duration(study.always_on.duration_s)}, on {counted(workload.nodes, 'node')}"
    )
    for verb, cases in (("left out", workload.left_out), ("kept", workload.kept)):
        yield from (f"  {verb:8} {cases[case]:9,} {case.value}" for case in Case if cases[case])
    yield (
        f"A node draws {power.computing_watts:,g} W computing, {power.idle_watts:,g} W idle and "
        f"{power.asleep_watts:,g} W asleep."
    )
    yield (
        f"It boots in {power.boot_seconds:,g} s at {power.boot_watts:,g} W, "
        f"and shuts down in {power.shutdown_seconds:,g} s at {power.shutdown_watts:,g} W."
    )
    if keep_awake := study.outcomes[-1].policy.keep_awake:
        yield f"Kept awake: {counted(keep_awake, 'idle node')}."


def _policies(study: Study) -> Iterator[str]:
    rows = [(name_of(each.policy), *_figures(each, study.always_on)) for each in study.outcomes]
    heading, *lines = _aligned([("idle timeout", *_HEADINGS), *rows])
    yield heading
    for outcome, line in zip(study.outcomes, lines):
        yield f"{line}   recommended" if study.is_recommended(outcome) else line
    if (recorded_s := study.workload.recorded_mean_wait_s) is not None:
        yield f"The mean wait that the trace records is {duration(recorded_s)}."


def _figures(outcome: Outcome, always_on: Outcome) -> tuple[str, ...]:
    unit, size_j = energy_unit(always_on.energy_j)
    return (
        f"{outcome.energy_j / size_j:,.1f} {unit}",
        percent(outcome.saving(always_on)),
        f"{outcome.wasted_energy_j / size_j:,.1f} {unit}",
        f"{outcome.switches:,}",
        duration(outcome.mean_wait_s),
        duration(outcome.p95_wait_s),
        f"{outcome.mean_slowdown:,.3f}",
    )


def _states(study: Study) -> Iterator[str]:
    rows = [(name_of(each.policy), *map(percent, each.shares)) for each in study.outcomes]
    return _aligned([("nodes' time", *map(state_name, States._fields)), *rows])


def _recommendation(recommendation: Recommendation) -> Iterator[str]:
    weight, (chosen, always_on) = recommendation.weighting.energy_weight, recommendation.reported_on
    yield (
        f"Recommended: {name_of(recommendation.policy)}, with a weight of {weight:g} on energy and {1 - weight:g} on "
        f"slowdown, chosen on the first {CHOOSING_PERCENT}% of the jobs."
    )
    yield f"On the last {100 - CHOOSING_PERCENT}% ({counted(len(chosen.waits_s), 'job')}):"
    rows = {name_of(each.policy): _figures(each, always_on) for each in (always_on, chosen)}
    yield from _aligned([("idle timeout", *_HEADINGS), *((name, *row) for name, row in rows.items())])
    spans = ", ".join(f"{name_of(span.policy)} from {span.lowest:g}" for span in recommendation.spans)
    yield f"By --energy-weight: {spans}."


def _inventory(study: Study) -> Iterator[str]:
    if not study.inventory:
        flags = ", ".join(f"--{name.replace('_', '-')}" for name in study.figures.unmeasured)
        yield f"That rests on default figures. For settings that suit your nodes, give {flags}, or a profile with them."
        return
    yield "Set in the inventory's group_vars/all/slurm.yml (docs/power-saving.md has the rest):"
    yield from (f"{name}: {str(value).lower()}" for name, value in study.inventory.items())


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    first, *widths = (max(map(len, column)) for column in zip(*rows))
    for name, *cells in rows:
        yield "   ".join([name.ljust(first), *map(str.rjust, cells, widths)])
