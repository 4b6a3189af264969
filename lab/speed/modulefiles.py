"""Time update-modulefile.yml against the conventional playbooks and a bare SSH command."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from statistics import median

from labctl.state import REPOSITORY
from speed.crowd import clush_seconds, playbook_seconds, run_everywhere
from speed.figure import Figure
from speed.release import compile_tree

NEEDS_CROWD = True

_CONVENTIONAL = Path(__file__).with_name("conventional")
_SCRATCH = "/var/tmp/modulefiles-benchmark"
_FIRST_RUNS = 3
_RERUNS = 5
_USUAL_FORKS = 5  # Ansible's default


def measure() -> Iterator[Figure]:
    compile_tree(REPOSITORY)
    _run("--limit=all[0]")  # reads the libraries into the page cache, which the hosts share
    first = median(_first_run() for _ in range(_FIRST_RUNS))
    first_at_equal_forks = _first_run(f"--forks={_USUAL_FORKS}")
    rerun, clush = map(median, zip(*[(_run(), clush_seconds()) for _ in range(_RERUNS)]))
    detail = f"{rerun:.1f} s against {clush:.1f} s, medians of {_RERUNS}"
    yield Figure("modulefiles, nothing to change, over clush", rerun / clush, "x", detail, at_most=1.4)

    cudnn, nccl = _conventional("cudnn"), _conventional("nccl")
    run_everywhere(f"rm -rf {_SCRATCH}")
    for name, ours, at_least in (
        ("speed-up on the conventional playbooks", first, 12),
        (f"the same with {_USUAL_FORKS} forks for both", first_at_equal_forks, None),
    ):
        detail = f"{ours:.1f} s against {cudnn:.1f} + {nccl:.1f} s"
        yield Figure(f"modulefiles, first run, {name}", (cudnn + nccl) / ours, "x", detail, at_least=at_least)


def _first_run(*options: str) -> float:
    run_everywhere(f"rm -rf {_SCRATCH}")
    seconds = _run(*options)
    # A run that found nothing, or verified nothing, would look fast.
    is_verified = f"grep -q 'verified.: true' {_SCRATCH}/ours/$module"
    run_everywhere(f"cd /usr/local && for module in cudnn/* nccl/*; do {is_verified} || exit; done")
    return seconds


def _run(*options: str) -> float:
    playbook = REPOSITORY / "update-modulefile.yml"
    return playbook_seconds(str(playbook), f"-egpufleet_modulefiles_dir={_SCRATCH}/ours", *options)


def _conventional(library: str) -> float:
    return playbook_seconds(
        str(_CONVENTIONAL / "modulefile.yml"),
        f"-elibrary={library} modulefiles={_SCRATCH}/conventional",
        ANSIBLE_CONFIG=str(_CONVENTIONAL / "ansible.cfg"),
    )
