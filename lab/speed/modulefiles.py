"""update-modulefile.yml against the conventional playbooks, and against the least that SSH can do."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from statistics import median

from labctl.state import REPOSITORY
from speed.crowd import clush_seconds, playbook_seconds, run_everywhere
from speed.figure import Figure

NEEDS_CROWD = True

_CONVENTIONAL = Path(__file__).with_name("conventional")
_SCRATCH = "/var/tmp/modulefiles-benchmark"
_RERUNS = 3


def measure() -> Iterator[Figure]:
    run_everywhere(f"rm -rf {_SCRATCH}")
    first = _ours()
    # A run that found nothing, or verified nothing, would look fast.
    is_verified = f"grep -q 'verified.: true' {_SCRATCH}/ours/$module"
    run_everywhere(f"cd /usr/local && for module in cudnn/* nccl/*; do {is_verified} || exit; done")
    pairs = [(_ours(), clush_seconds()) for _ in range(_RERUNS)]
    rerun, clush = (median(times) for times in zip(*pairs))
    yield Figure(
        "modulefiles, nothing to change, over clush",
        rerun / clush,
        "x",
        f"{rerun:.1f} s against {clush:.1f} s, medians of {_RERUNS}",
        at_most=2,
    )

    cudnn, nccl = _conventional("cudnn"), _conventional("nccl")
    run_everywhere(f"rm -rf {_SCRATCH}")
    yield Figure(
        "modulefiles, first run, speed-up on the conventional playbooks",
        (cudnn + nccl) / first,
        "x",
        f"{first:.1f} s against {cudnn:.1f} + {nccl:.1f} s",
        at_least=6,
    )


def _ours() -> float:
    return playbook_seconds(str(REPOSITORY / "update-modulefile.yml"), f"-egpufleet_modulefiles_dir={_SCRATCH}/ours")


def _conventional(library: str) -> float:
    return playbook_seconds(
        str(_CONVENTIONAL / "modulefile.yml"),
        f"-elibrary={library} modulefiles={_SCRATCH}/conventional",
        ANSIBLE_CONFIG=str(_CONVENTIONAL / "ansible.cfg"),
    )
