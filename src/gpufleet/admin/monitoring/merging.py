"""Merge the inventory's settings into gpufleet's. docs/monitoring.md, "Change a setting", explains the rules."""

from __future__ import annotations

from typing import Any

from gpufleet.errors import UserError


def merged(ours: Any, theirs: Any, where: str) -> Any:
    """Mappings are merged by key, and lists are extended. No message shows a value, which may be a secret."""
    for kind, word in ((dict, "a mapping"), (list, "a list")):
        if isinstance(ours, kind) and not isinstance(theirs, kind):
            raise UserError(f"{where} must be {word}, or null to remove it.")
    if isinstance(theirs, dict):
        return _merged_mapping(ours if isinstance(ours, dict) else {}, theirs, where)
    if isinstance(theirs, list):
        return _merged_list(ours if isinstance(ours, list) else [], theirs, where)
    return theirs


def _merged_mapping(ours: dict[str, Any], theirs: dict[str, Any], where: str) -> dict[str, Any]:
    result = dict(ours)
    for key, value in theirs.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(ours.get(key), value, f"{where}.{key}")
    return result


def _merged_list(ours: list[Any], theirs: list[Any], where: str) -> list[Any]:
    if None in theirs[1:]:
        raise UserError(f"{where} has an empty entry. Remove it, or put null first to replace gpufleet's entries.")
    if theirs[:1] == [None]:
        ours, theirs = [], theirs[1:]
    kept, added = dict(enumerate(ours)), []
    for entry in theirs:
        name = _name_of(entry)
        position = next((position for position in kept if name and _name_of(kept[position]) == name), None)
        if name and entry.get("state") == "absent":
            if position is None:
                raise UserError(f"{where} has no entry {name} to remove. Correct the name.")
            del kept[position]
        elif position is not None:
            kept[position] = merged(kept[position], entry, f"{where}.{name}")
        elif entry not in ours:
            added.append(merged(None, entry, where))
    return [*kept.values(), *added]


def _name_of(entry: Any) -> Any:
    return entry.get("job_name", entry.get("name")) if isinstance(entry, dict) else None
