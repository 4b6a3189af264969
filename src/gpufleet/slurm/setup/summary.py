"""Write the summary that an admin reads at the end of a run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from gpufleet.common.grouping import grouped
from gpufleet.common.hostlist import fold

_SHOWN_CHANGES = ("start ", "restart ", "reconfigure ", "replace the link ")


def folded(texts: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Takes (host, text), and names the hosts that share a text together."""
    hosts = grouped((text, host) for host, text in texts)
    return (f"{fold(names)}: {text}" for text, names in hosts.items())


def summary(
    changes: Mapping[str, Sequence[str]],
    missed: Sequence[str],
    unusable: Mapping[str, str],
    resumed: Sequence[str] = (),
) -> Iterator[str]:
    yield from folded(
        (host, change) for host in changes for change in changes[host] if change.startswith(_SHOWN_CHANGES)
    )
    yield from folded((node, "resumed: Slurm had drained it for a setting that is now correct") for node in resumed)
    yield from folded((node, f"takes no jobs: {state}") for node, state in unusable.items())
    if missed:
        yield f"{fold(missed)}: unreachable or failed, so not up to date. The next run catches up."


def lost_nodes_message(states: Mapping[str, str]) -> str:
    advice = (
        "Correct the inventory and run again, which resumes them. "
        "If a node itself is faulty, drain it with your own reason: "
        'scontrol update NodeName=NAME State=DRAIN Reason="..."'
    )
    return "\n".join(
        ["A change of Slurm's configuration has taken nodes out of service:", *folded(states.items()), advice]
    )
