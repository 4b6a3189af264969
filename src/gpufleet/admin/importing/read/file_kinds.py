"""Recognise each of Slurm's and NHC's files by its content."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

from gpufleet.slurm.conf import keys, vocabulary
from gpufleet.slurm.conf.syntax import Line

SLURM, CGROUP, GRES, TOPOLOGY, NHC = "slurm.conf", "cgroup.conf", "gres.conf", "topology.conf", "nhc.conf"
KINDS = (SLURM, CGROUP, GRES, TOPOLOGY, NHC)

_NHC_LINE = re.compile(r"\S+?\s*\|\|\s*(?:check_|nhc_|export\s|\w+=)")
# slurmdbd.conf shares many other keys with slurm.conf.
_OF_SLURMDBD = frozenset(("dbdaddr", "dbdhost", "storagehost", "storagepass", "storagetype"))


def kind_of(lines: Iterable[Line]) -> str | None:
    """Returns the one of KINDS that most of the lines belong to."""
    votes: Counter[str] = Counter()
    for line in lines:
        names = [keys.current_name(key) for key, _ in line.pairs]
        if _OF_SLURMDBD.intersection(names):
            return None
        if kind := NHC if _NHC_LINE.match(line.text) else _kind_of_keys(names):
            votes[kind] += 1
    return max(votes, key=votes.__getitem__, default=None)


def _kind_of_keys(names: list[str]) -> str | None:
    first = names[0] if names else ""
    if first in ("name", "autodetect") or (first == "nodename" and {"name", "autodetect"}.intersection(names)):
        return GRES
    if first in ("switchname", "blockname", "blocksizes"):
        return TOPOLOGY
    if first in vocabulary.CGROUP_CONF:
        return CGROUP
    return SLURM if first in vocabulary.SLURM_CONF else None
