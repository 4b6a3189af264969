"""Find the lines that gpufleet cannot understand or cannot write again. Any such line stops the import."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from gpufleet.admin.importing.messages import Message, folded
from gpufleet.admin.importing.read.file_kinds import GRES, SLURM, TOPOLOGY
from gpufleet.admin.slurm.cluster import ADDRESS
from gpufleet.admin.slurm.node import is_name
from gpufleet.admin.slurm.settings import INCLUDE, is_writable
from gpufleet.common.hostlist import expand
from gpufleet.errors import UserError
from gpufleet.slurm.conf import keys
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


def refuse(errors: Iterable[Message]) -> None:
    if found := list(folded(errors)):
        more = [f"And {len(found) - _MOST_SHOWN:,} more."] if len(found) > _MOST_SHOWN else []
        raise UserError("\n".join([*found[:_MOST_SHOWN], *more, "Nothing was written."]))


def in_lines(kind: str, lines: Iterable[Line]) -> Iterator[Message]:
    for line in lines:
        if line.unread:
            yield Message(line, f"Slurm cannot read {_quoted(line)}. Write Key=value, or put a # before it.")
        elif error := next(_in_pairs(kind, line), ""):
            yield Message(line, error)


def _quoted(line: Line) -> str:
    has_secret = "pass" in line.text.lower() or keys.is_secret("", line.text)
    return "this line" if has_secret else repr(line.unread[:_LONGEST_QUOTE])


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
