"""Do once, in Ansible's own process, what each of its forked workers would otherwise do again."""

from __future__ import annotations

import gc
from functools import cache
from types import SimpleNamespace

from ansible.plugins.loader import connection_loader, filter_loader, test_loader
from ansible.vars import clean


def install() -> None:
    # A collection writes to every object, and so makes a worker copy the memory that it shares with its parent.
    gc.freeze()
    gc.set_threshold(50_000)
    filter_loader.get("default")  # one of Ansible's own filters loads them all
    filter_loader.get("gpufleet.cluster.as_typed")
    test_loader.get("defined")
    # For each host and task, Ansible lists its connection plugins to look for their variables among the facts.
    clean.connection_loader = SimpleNamespace(all=lambda path_only: _connections_in(*connection_loader._get_paths()))


@cache
def _connections_in(*folders: str) -> list[str]:
    """A role can add a folder."""
    return list(connection_loader.all(path_only=True))
