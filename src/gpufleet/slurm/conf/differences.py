"""Compare two sets of Slurm's files by their meaning, setting by setting."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpufleet.common.grouping import grouped
from gpufleet.common.hostlist import fold, natural_key
from gpufleet.slurm.conf import keys
from gpufleet.slurm.conf.meaning import Meaning, Scope, default_of, meaning_of
from gpufleet.slurm.conf.model import FILE_NAMES, Files


@dataclass(frozen=True)
class Difference:
    file: str
    kind: str  # like nodename; empty for a setting of the whole file
    names: tuple[str, ...]  # the nodes, partitions or switches that change in the same way
    key: str  # empty if they are added or removed
    old: str | None  # None for what is left out
    new: str | None
    default: str = ""

    def __str__(self) -> str:
        scopes = f"{keys.spelling(self.kind)}={fold(self.names)}" if self.kind else ""
        if not self.key:
            return f"{scopes}: {'added' if self.old is None else 'removed'}"
        return f"{scopes} {keys.spelling(self.key)}: {self.shown(self.old)} -> {self.shown(self.new)}".lstrip()

    def shown(self, value: str | None) -> str:
        if value is None:
            return f"{self.default} (Slurm's default)" if self.default else "not set"
        return "(hidden)" if keys.is_secret(self.key, value) else value.replace("\n", "; ")


def differences(old_files: Files, new_files: Files, release: Sequence[int] = ()) -> list[Difference]:
    """The files have each Include replaced by its lines. `release` decides some of Slurm's defaults."""
    old, new = meaning_of(old_files, release), meaning_of(new_files, release)
    changes = [(scope, change) for scope in old.keys() | new.keys() for change in _changes(scope, old, new)]
    alike = grouped(((scope.file, scope.kind, change), scope.name) for scope, change in changes)
    found = []
    for (file, kind, (key, before, after)), names in alike.items():
        default = default_of(Scope(file, kind), key, release)
        found.append(Difference(file, kind, tuple(sorted(names, key=natural_key)), key, before, after, default))
    return sorted(found, key=lambda each: (FILE_NAMES.index(each.file), each.kind, each.names, each.key))


def _changes(scope: Scope, old: Meaning, new: Meaning) -> Iterator[tuple[str, str | None, str | None]]:
    before, after = old.get(scope), new.get(scope)
    if before is None or after is None:
        if scope.file != "gres.conf":  # the difference in slurm.conf already shows it
            yield "", None if before is None else "", None if after is None else ""
    elif before != after:
        for key in before.keys() | after.keys():
            if before.get(key) != after.get(key):
                yield key, before.get(key), after.get(key)
