"""Parse the cluster's original files, and remember the line of each setting."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from gpufleet.admin.importing.messages import Message, Place
from gpufleet.admin.importing.read import invalid_lines, nhc
from gpufleet.admin.importing.read.file_kinds import CGROUP, NHC, SLURM
from gpufleet.admin.importing.read.sources import Source
from gpufleet.common.hostlist import expand, fold
from gpufleet.errors import UserError
from gpufleet.slurm.conf import keys
from gpufleet.slurm.conf.meaning import node_of
from gpufleet.slurm.conf.model import Conf, Pairs, conf_of
from gpufleet.slurm.conf.resources import resources_of
from gpufleet.slurm.conf.syntax import Line


@dataclass(frozen=True)
class Original:
    sources: Mapping[str, Source]  # by kind
    conf: Conf
    cgroup: Pairs
    checks: list[nhc.Check]
    _places: dict[tuple[str, str], list[Line]] = field(default_factory=dict)
    _spellings: Pairs = field(default_factory=dict)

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


def parse_original(sources: Mapping[str, Source]) -> Original:
    slurm_lines = {kind: source.lines for kind, source in sources.items() if kind != NHC}
    invalid_lines.refuse(error for kind, lines in slurm_lines.items() for error in invalid_lines.in_lines(kind, lines))
    checks = list(nhc.checks(sources[NHC].text, sources[NHC].name)) if NHC in sources else []
    original = Original(
        sources, conf_of(slurm_lines.get(SLURM, ())), conf_of(slurm_lines.get(CGROUP, ())).settings, checks
    )
    for kind, lines in slurm_lines.items():
        for line in lines:
            original._spellings.update((key.lower(), key) for key, _ in line.pairs)
            for subject in _subjects(line) if kind in (SLURM, CGROUP) else ():
                original._places.setdefault(subject, []).append(line)
    if original.has(SLURM):
        _require_hosts(original)
        invalid_lines.refuse(
            [*_twice_defined(original), *_unusable_nodes(original), *_undefined_in_node_sets(original)]
        )
    return original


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
