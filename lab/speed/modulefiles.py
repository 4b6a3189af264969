"""Time update-modulefile.yml against the first release, the conventional playbooks, and a bare SSH command."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from statistics import median

from labctl.state import REPOSITORY
from speed.crowd import clush_seconds, playbook_seconds, run_everywhere
from speed.figure import Figure
from speed.release import released_tree

NEEDS_CROWD = True

_CONVENTIONAL = Path(__file__).with_name("conventional")
_SCRATCH = "/var/tmp/modulefiles-benchmark"
_FIRST_RUNS = 3
_RERUNS = 5


def measure() -> Iterator[Figure]:
    with released_tree() as release:
        _first_run(REPOSITORY)  # reads the libraries into the page cache
        firsts = [(_first_run(REPOSITORY), _first_run(release)) for _ in range(_FIRST_RUNS)]
        reruns = [(_run(REPOSITORY), _run(release), clush_seconds()) for _ in range(_RERUNS)]
    first, released_first = map(median, zip(*firsts))
    rerun, released_rerun, clush = map(median, zip(*reruns))
    for name, ours, theirs, count, at_most in (
        ("nothing to change, over clush", rerun, clush, _RERUNS, 2),
        ("nothing to change, over 0.1.0", rerun, released_rerun, _RERUNS, 1.1),
        ("first run, over 0.1.0", first, released_first, _FIRST_RUNS, 1.1),
    ):
        detail = f"{ours:.1f} s against {theirs:.1f} s, medians of {count}"
        yield Figure(f"modulefiles, {name}", ours / theirs, "x", detail, at_most=at_most)

    cudnn, nccl = _conventional("cudnn"), _conventional("nccl")
    run_everywhere(f"rm -rf {_SCRATCH}")
    yield Figure(
        "modulefiles, first run, speed-up on the conventional playbooks",
        (cudnn + nccl) / first,
        "x",
        f"{first:.1f} s against {cudnn:.1f} + {nccl:.1f} s",
        at_least=6,
    )


def _first_run(clone: Path) -> float:
    run_everywhere(f"rm -rf {_SCRATCH}/{clone.name}")
    seconds = _run(clone)
    # A run that found nothing, or verified nothing, would look fast.
    is_verified = f"grep -q 'verified.: true' {_SCRATCH}/{clone.name}/$module"
    run_everywhere(f"cd /usr/local && for module in cudnn/* nccl/*; do {is_verified} || exit; done")
    return seconds


def _run(clone: Path) -> float:
    return playbook_seconds(
        str(clone / "update-modulefile.yml"),
        f"-egpufleet_modulefiles_dir={_SCRATCH}/{clone.name}",
        ANSIBLE_CONFIG=str(clone / "ansible.cfg"),
        PYTHONPATH=str(clone / "src"),
    )


def _conventional(library: str) -> float:
    return playbook_seconds(
        str(_CONVENTIONAL / "modulefile.yml"),
        f"-elibrary={library} modulefiles={_SCRATCH}/conventional",
        ANSIBLE_CONFIG=str(_CONVENTIONAL / "ansible.cfg"),
    )
