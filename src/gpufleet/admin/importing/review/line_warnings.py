"""Warn about what looks wrong within a single line."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping
from difflib import get_close_matches

from gpufleet.admin.importing.messages import Message
from gpufleet.admin.importing.read.file_kinds import CGROUP, GRES, SLURM
from gpufleet.admin.importing.read.original import Original
from gpufleet.slurm.conf import keys, vocabulary
from gpufleet.slurm.conf.model import NOT_INHERITED
from gpufleet.slurm.conf.syntax import Line
from gpufleet.slurm.times import minutes_of

_KNOWN: Mapping[str, Mapping[str, str]] = {
    SLURM: vocabulary.SLURM_CONF,
    CGROUP: vocabulary.CGROUP_CONF,
    GRES: {**vocabulary.GRES_CONF, "nodename": "NodeName"},
    "a node": vocabulary.NODE,
    "a partition": vocabulary.PARTITION,
}
_RECORDS = {"nodename": "a node", "partitionname": "a partition"}
_WORDS_FOR_TIMES = ("INFINITE", "UNLIMITED", "NONE", "-1")
# Keys and plugins, in lower case, that Slurm has dropped.
_REMOVED = {
    "accountingstorageloc": "Remove it",
    "accountingstorejobcomment": "Use AccountingStoreFlags=job_comment",
    "sallocdefaultcommand": "Use LaunchParameters=use_interactive_step",
    "fastschedule": "Remove it; for 2, use SlurmdParameters=config_overrides",
    "accounting_storage/filetxt": "Use slurmdbd, or JobCompType",
    "accounting_storage/mysql": "Use slurmdbd",
    "select/cons_res": "Use select/cons_tres",
}


def warnings(original: Original) -> Iterator[Message]:
    for kind in (SLURM, CGROUP, GRES):
        for line in original.lines(kind):
            yield from (Message(line, text) for text in _of_line(kind, line))


def _of_line(kind: str, line: Line) -> Iterator[str]:
    first, name = line.pairs[0][0].lower(), line.pairs[0][1]
    if kind == SLURM and first in _RECORDS:
        kind, pairs = _RECORDS[first], line.pairs[1:]
    elif kind != GRES and first in keys.RECORDS:
        return
    else:
        pairs = line.pairs
    if kind in (SLURM, CGROUP) and len(pairs) > 1:
        yield "Slurm accepts only one setting on such a line."
    for written, value in pairs:
        key = keys.current_name(written)
        if key not in _KNOWN[kind]:
            yield _unknown(written, kind)
        elif removed := _REMOVED.keys() & {key, value.lower()}:
            what = written if key in removed else value
            yield f"newer releases of Slurm no longer have {what}. {_REMOVED[what.lower()]}."
        elif key in keys.TIMES and math.isinf(minutes_of(value)) and value.upper() not in _WORDS_FOR_TIMES:
            yield f"{written}={value} is not a valid time. Write it like 2-12:00:00."
        elif first == "partitionname" and name.upper() == "DEFAULT" and key in NOT_INHERITED:
            yield f"Slurm ignores {written} on a DEFAULT line. Set it on each partition."


@functools.cache
def _unknown(key: str, kind: str) -> str:
    close = get_close_matches(key.lower(), _KNOWN[kind], n=1, cutoff=0.85)
    advice = f"Did you mean {_KNOWN[kind][close[0]]}?" if close else "Remove it, unless your release has it."
    return f"Slurm 22.05 to 26.05 have no key {key} for {kind}. {advice}"
