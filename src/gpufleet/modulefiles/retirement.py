"""For a version that is retiring or gone, report who still uses it and what the admin has left to do."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from gpufleet.modulefiles import render, usage
from gpufleet.modulefiles.default_file import also_hidden
from gpufleet.modulefiles.model import LIVE, ModuleOutcome, Request, State
from gpufleet.modulefiles.verification_cache import VerificationCache


def with_retirement_notes(
    outcome: ModuleOutcome,
    outcomes: Sequence[ModuleOutcome],
    folders: Mapping[str, Path],
    request: Request,
    cache: VerificationCache,
) -> ModuleOutcome:
    stamp = render.stamp_of(outcome.before) if outcome.state is not State.WRITTEN else None
    root = Path(stamp.root) if stamp else folders.get(outcome.version, Path(request.library_dir, outcome.module))
    outcome = outcome._replace(loaded_by=usage.loads(outcome.module), used_by=usage.jobs(outcome.module, root))
    if outcome.state is State.RETIRED and root.exists():
        return outcome._replace(detail=_advice_on_deleting(root, outcomes, cache))
    if outcome.state not in LIVE:
        return outcome
    state, day, _ = request.retirement_of(outcome.library, outcome.version)
    remark = f"{'hidden, ' if state == 'hidden' else ''}retiring until {day}" if day else state
    return outcome._replace(
        remark=remark, detail=" ".join([outcome.detail, *_warnings(outcome, outcomes, request)]).strip()
    )


def _warnings(outcome: ModuleOutcome, outcomes: Sequence[ModuleOutcome], request: Request) -> Iterator[str]:
    state, _, successor = request.retirement_of(outcome.library, outcome.version)
    offered = {each.version.removesuffix(".lua") for each in outcomes if each.state in (*LIVE, State.HAND_WRITTEN)}
    if successor and successor not in offered:
        yield f"The successor is {outcome.library}/{successor}, which is not published here."
    shown = [name for name in offered if request.retirement_of(outcome.library, name).state in ("", "retiring")]
    if state == "hidden" and (others := also_hidden(outcome.version, shown)):
        yield f"{outcome.version} stays in `module avail`, as Environment Modules would hide {others[0]} with it."


def _advice_on_deleting(root: Path, outcomes: Sequence[ModuleOutcome], cache: VerificationCache) -> str:
    place = root.resolve()
    for other in outcomes:
        if other.state in LIVE and cache.depends_on(other.module, place):
            return f"Keep {root}: {other.module} has its files there."
    is_beside = root.is_symlink() and place.parent == root.parent.resolve()
    return f"No job on this run's hosts uses it, so you can delete {root}{f' and {place}' if is_beside else ''}"
