"""Read the files that the user names and those that they include, and recognise each by its content."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from gpufleet.admin.importing.messages import Message
from gpufleet.common.inputs import read_text
from gpufleet.errors import UserError
from gpufleet.slurm.conf import keys
from gpufleet.slurm.conf.syntax import Line, lines

SLURM, CGROUP, GRES, TOPOLOGY, NHC = "slurm.conf", "cgroup.conf", "gres.conf", "topology.conf", "nhc.conf"
KINDS = (SLURM, CGROUP, GRES, TOPOLOGY, NHC)

_NHC_LINE = re.compile(r"\S+?\s*\|\|\s*(?:check_|nhc_|export\s|\w+=)")
_NAMES_THE_CONTROLLER = ("slurmctldhost", "controlmachine")
# slurmdbd.conf shares many other keys with slurm.conf.
_OF_SLURMDBD = frozenset(("dbdaddr", "dbdhost", "storagehost", "storagepass", "storagetype"))


@dataclass
class Source:
    name: str
    text: str
    kind: str | None = None
    lines: list[Line] = field(default_factory=list)  # with those of the included files
    included: list[str] = field(default_factory=list)
    failure: UserError | None = None  # reported only if the file is one of KINDS


def read(names: Sequence[str]) -> tuple[dict[str, Source], list[Message]]:
    """Returns the files by their kind, and the reasons why the others were ignored."""
    paths = list({os.path.realpath(path): path for name in names for path in _files_in(name)}.values())
    unreadable = [path for path in paths if path not in names and _is_unreadable_and_not_needed(path)]
    every = [_source(path, paths) for path in paths if path not in unreadable]
    included = {os.path.realpath(name) for source in every if not source.failure for name in source.included}
    sources = [source for source in every if os.path.realpath(source.name) not in included]
    has_main = any(map(_names_the_controller, sources))
    by_kind: dict[str, Source] = {}
    ignored_files = [Message(path, "it cannot be read.") for path in unreadable]
    for source in sources:
        if not source.kind:
            ignored_files.append(Message(source.name, _why_unknown(source)))
        elif source.failure:
            raise source.failure
        elif source.kind == SLURM and has_main and not _names_the_controller(source):
            ignored_files.append(Message(source.name, "no Include names it, so it is not part of slurm.conf."))
        elif (first := by_kind.setdefault(source.kind, source)) is not source:
            raise UserError(f"{first.name} and {source.name} are both a {source.kind}. Name only the one in use.")
    if not by_kind:
        found = [f"{name}: {text}" for name, text in ignored_files] or [f"{names[0]}: contains no file named *.conf."]
        raise UserError("\n".join([*found, "Name the cluster's own files, such as /etc/slurm/slurm.conf."]))
    return {kind: by_kind[kind] for kind in KINDS if kind in by_kind}, ignored_files


def _files_in(name: str) -> list[str]:
    return sorted(map(str, Path(name).glob("*.conf"))) if os.path.isdir(name) else [name]  # noqa: PTH112


def _is_unreadable_and_not_needed(path: str) -> bool:
    """Only Slurm's own user may read slurmdbd.conf."""
    return not os.access(path, os.R_OK) and Path(path).name not in KINDS


def _source(name: str, given: Sequence[str]) -> Source:
    source = Source(name, read_text(name))
    source.lines = list(lines(source.text, name))
    source.kind = _kind_of(source.lines)

    def opener(line: Line, wanted: str) -> tuple[str, str]:
        path = _included_file(line, wanted, Path(name), given)
        source.included.append(path)
        return path, read_text(path)

    if source.kind != NHC and any(line.unread for line in source.lines):
        try:
            source.lines = list(lines(source.text, name, opener))
            source.kind = source.kind or _kind_of(source.lines)
        except UserError as error:
            source.failure = error
    return source


def _included_file(line: Line, wanted: str, main: Path, given: Sequence[str]) -> str:
    if "*" in wanted:
        raise UserError(f"{line}: Slurm does not accept * in an Include. Give each file a line of its own.")
    for candidate in _candidates(PurePosixPath(wanted), main, given):
        if os.path.isfile(candidate):  # noqa: PTH113, since Path.is_file raises in a folder that we may not read
            return str(candidate)
    raise UserError(f"{line}: {wanted} is missing. Copy it beside {main}, or add it to the command.")


def _candidates(wanted: PurePosixPath, main: Path, given: Sequence[str]) -> Iterator[Path]:
    """Where Slurm looks, and where the file would be in a copy. This machine may have another cluster's /etc/slurm."""
    if not wanted.is_absolute():
        yield main.parent / wanted
    others = [Path(name) for name in given if Path(name) != main and Path(name).name == wanted.name]
    yield from others if len(others) == 1 else ()
    tails = (main.parent.joinpath(*wanted.parts[first:]) for first in range(1, len(wanted.parts)))
    copies = [path for path in tails if path != main]
    is_copy = main.resolve().parent != Path(wanted.parent).resolve() and os.path.lexists(wanted.parent / main.name)
    yield from [*copies, main.parent / wanted] if is_copy else [main.parent / wanted, *copies]


def _names_the_controller(source: Source) -> bool:
    return any(key.lower() in _NAMES_THE_CONTROLLER for line in source.lines for key, _ in line.pairs[:1])


def _why_unknown(source: Source) -> str:
    if not source.lines:
        return "it is empty, or has only comments."
    has_pattern = any("*" in line.unread for line in source.lines)  # in plugstack.conf, an Include may have one
    cause = f" ({source.failure})" if source.failure and not has_pattern else ""
    return f"it is none of {', '.join(KINDS)}{cause}."


def _kind_of(found: Iterable[Line]) -> str | None:
    """Returns the one of KINDS that most of the lines belong to."""
    votes: Counter[str] = Counter()
    for line in found:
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
    if first in keys.CGROUP_CONF:
        return CGROUP
    return SLURM if first in keys.SLURM_CONF else None
