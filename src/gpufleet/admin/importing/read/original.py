"""Parse the cluster's original files, with the line of each setting. A line that cannot be used stops the import."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping

from gpufleet.admin.importing.messages import Message, Place, folded
from gpufleet.admin.importing.read import nhc
from gpufleet.admin.importing.read.sources import CGROUP, GRES, NHC, SLURM, TOPOLOGY, Source
from gpufleet.admin.slurm.cluster import ADDRESS
from gpufleet.admin.slurm.node import is_name
from gpufleet.admin.slurm.settings import INCLUDE, is_writable
from gpufleet.common.grouping import grouped
from gpufleet.common.hostlist import expand, fold
from gpufleet.errors import UserError
from gpufleet.slurm.conf import keys
from gpufleet.slurm.conf.meaning import node_of
from gpufleet.slurm.conf.model import Pairs, conf_of
from gpufleet.slurm.conf.resources import resources_of
from gpufleet.slurm.conf.syntax import Line
from gpufleet.slurm.conf.values import whole_number

_MOST_SHOWN = 10
_LONGEST_QUOTE = 40
_HOST = re.compile(r"[\w.:%+-]+", re.ASCII)
_CONTROLLER = re.compile(rf"[\w.:,+-]+(?:\({_HOST.pattern}\))?", re.ASCII)
_BOOLEANS = ("yes", "no", "up", "down", "true", "false", "1", "0")
_COUNTS = ("boards", "sockets", "socketsperboard", "corespersocket", "threadspercore", "cpus", "realmemory")
_LISTS_OF_HOSTS = {
    SLURM: ("nodename", "nodeaddr", "nodehostname", "nodes", "downnodes"),
    GRES: ("nodename", "file"),
    TOPOLOGY: ("nodes", "switches"),
}


class Original:
    def __init__(self, sources: Mapping[str, Source]) -> None:
        """`sources` are by kind. A line that Slurm or gpufleet cannot use raises UserError."""
        self.sources = sources
        slurm_lines = [(kind, line) for kind in sources if kind != NHC for line in self.lines(kind)]
        _refuse(error for kind, line in slurm_lines for error in _in_line(kind, line))
        self.checks = list(nhc.checks(sources[NHC].text, sources[NHC].name)) if NHC in sources else []
        self.conf = conf_of(self.lines(SLURM))
        self.cgroup = conf_of(self.lines(CGROUP)).settings
        self._spellings = {key.lower(): key for _, line in slurm_lines for key, _ in line.pairs}
        conf_lines = [*self.lines(SLURM), *self.lines(CGROUP)]
        self._places = grouped((subject, line) for line in conf_lines for subject in _subjects(line))
        if self.has(SLURM):
            _require_hosts(self)
            _refuse([*_twice_defined(self), *_unusable_nodes(self), *_undefined_in_node_sets(self)])

    def has(self, kind: str) -> bool:
        return kind in self.sources

    def lines(self, kind: str) -> list[Line]:
        return self.sources[kind].lines if self.has(kind) else []

    def text(self, kind: str) -> str:
        """With each Include replaced by its lines."""
        return "\n".join(line.text for line in self.lines(kind))

    def places(self, key: str, name: str = "") -> list[Line]:
        """The lines of slurm.conf or cgroup.conf with a setting, or with a record such as ("nodename", "a001")."""
        return self._places.get((key, name), [])

    def place(self, key: str, name: str = "", kind: str = SLURM) -> Place:
        """Returns the line that Slurm uses, or the file's name if there is no such line."""
        found = self.places(key, name)
        return found[-1] if found else self.sources[kind].name

    def spelling(self, key: str) -> str:
        """A key that Slurm's manual lacks stays as the site wrote it."""
        return keys.spelling(self._spellings.get(key, key))


def _subjects(line: Line) -> list[tuple[str, str]]:
    key, name = keys.current_name(line.pairs[0][0]), line.pairs[0][1]
    if key not in keys.RECORDS:
        return [(keys.current_name(key), "") for key, _ in line.pairs]
    return [(key, each) for each in (expand(name) if key == "nodename" else [name])]


def _require_hosts(original: Original) -> None:
    if not original.conf.controllers:
        place = original.place("clustername")
        raise UserError(f"{place}: the cluster has no SlurmctldHost. Add it, or name the file that includes this one.")
    if not original.conf.nodes:
        places = [*original.places("maxnodecount"), *original.places("slurmctldhost"), original.place("controlmachine")]
        raise UserError(
            f"{places[0]}: the cluster has no NodeName line, and an inventory needs its nodes. "
            "Add them: `slurmd -C` prints each node's line."
        )


def _twice_defined(original: Original) -> Iterator[Message]:
    """Slurm does not start with two such lines, and only the admin knows which one is right."""
    for (kind, name), lines in original._places.items():
        is_defined = kind in ("nodename", "partitionname") and name.upper() != "DEFAULT"
        if is_defined and len({line.pairs[1:] for line in lines}) > 1:
            what = f"{keys.spelling(kind)}={lines[-1].pairs[0][1]}"
            yield Message(lines[-1], f"{what} is already defined in {lines[0]}. Remove one of them.")


def _unusable_nodes(original: Original) -> Iterator[Message]:
    by_short_name: Pairs = {}
    for name, node in original.conf.nodes.items():
        place = original.place("nodename", name)
        if (other := by_short_name.setdefault(name.partition(".")[0].lower(), name)) != name:
            yield Message(place, f"{name} and {other} have the same short name. Rename one.")
        try:
            resources_of(node_of(name, node))
        except UserError as error:
            yield Message(place, str(error))


def _undefined_in_node_sets(original: Original) -> Iterator[Message]:
    for kind, name in original.conf.others:
        members = original.conf.members(name) if kind == "nodeset" else []
        if undefined := [node for node in members if node not in original.conf.nodes]:
            yield Message(
                original.place(kind, name), f"no NodeName line defines {fold(undefined)}. Add or remove them."
            )


def _refuse(errors: Iterable[Message]) -> None:
    if found := list(folded(errors)):
        more = [f"And {len(found) - _MOST_SHOWN:,} more."] if len(found) > _MOST_SHOWN else []
        raise UserError("\n".join([*found[:_MOST_SHOWN], *more, "Nothing was written."]))


def _in_line(kind: str, line: Line) -> Iterator[Message]:
    if line.unread:
        has_secret = "pass" in line.text.lower() or keys.is_secret("", line.text)
        quoted = "this line" if has_secret else repr(line.unread[:_LONGEST_QUOTE])
        yield Message(line, f"Slurm cannot read {quoted}. Write Key=value, or put a # before it.")
    elif error := next(_in_pairs(kind, line), ""):
        yield Message(line, error)


def _in_pairs(kind: str, line: Line) -> Iterator[str]:
    for position, (written, value) in enumerate(line.pairs):
        key = keys.current_name(written)
        if key == INCLUDE:
            yield "Include takes no =. Write it like: Include nodes.conf"
        elif not (written.isalnum() and written[0].isalpha()):
            yield f"{written} is not a Slurm key. Correct it."
        elif position and key in (*keys.RECORDS, *keys.REPEATED):
            yield f"{written} must begin its line. Move it to a new one."
        elif value.strip() and not is_writable(value):
            yield f"the value of {written} has a quote, a backslash or an invisible character. Remove it."
        elif key in _LISTS_OF_HOSTS.get(kind, ()):
            yield from _in_hosts(kind, key, value)
        elif kind == SLURM:
            yield from _in_value(key, written, value)


def _in_hosts(kind: str, key: str, value: str) -> Iterator[str]:
    try:
        names = expand(value)
    except UserError as error:
        yield str(error)
        return
    if kind != SLURM or value.upper() == "DEFAULT":
        return
    if key == "nodename" and not names:
        yield "NodeName is empty. Name a node."
    for name in names:
        if key == "nodename" and ADDRESS.fullmatch(name):
            yield f"gpufleet needs a name for each node, and {name} is an address. Move that to NodeAddr."
        elif not (is_name(name) if key == "nodename" else _HOST.fullmatch(name)):
            yield f"{name!r} in {keys.spelling(key)} is not a host name. List the hosts by name."


def _in_value(key: str, written: str, value: str) -> Iterator[str]:
    if key in _COUNTS and whole_number(value) is None:
        yield f"{written} is {value!r}. Make it a whole number{' of megabytes' if key == 'realmemory' else ''}."
    elif key == "default" and value.lower() not in _BOOLEANS:
        yield f"{written} is {value!r}. Make it YES or NO."
    elif key in ("slurmctldhost", "controlmachine", "backupcontroller") and not _CONTROLLER.fullmatch(value):
        yield f"{written} is {value!r}. Make it a host's name, or NAME(ADDRESS)."
    elif key in ("controladdr", "backupaddr") and not _HOST.fullmatch(value):
        yield f"{written} is {value!r}. Make it a host's name or address."
    elif key in ("partitionname", "nodeset", "clustername") and value.upper() != "DEFAULT" and not is_name(value):
        yield f"{value!r} is not a valid name for gpufleet. Use letters, digits and any of _.+-"
