"""Turn a mistake in a rule file, such as health-check/xid.yml, into a message for the admin."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gpufleet.errors import UserError
from gpufleet.findings import Action

_TEXTS = ("summary", "change", "pattern", "action")
_ACTIONS = [action.value for action in Action]


@contextmanager
def reading_rule(file: str, name: object, entry: Any) -> Iterator[None]:
    """Check the keys that every kind of rule has. An error while the caller builds the rule becomes a UserError."""
    try:
        _check(entry)
        yield
    except (AttributeError, LookupError, TypeError, ValueError, re.error) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise UserError(f"{file}: rule {name}: {cause}. See the comment at the top of the file.") from error


def _check(entry: Any) -> None:
    if not isinstance(entry, dict):
        raise TypeError("it must be a mapping")
    if "summary" not in entry:
        raise KeyError("summary")
    for key in _TEXTS:
        if key in entry and not (entry[key] and isinstance(entry[key], str)):
            raise TypeError(f"{key} must be text, and not empty")
    if entry.get("action", Action.NONE.value) not in _ACTIONS:
        raise ValueError(f"action is {entry['action']!r}, but must be one of {', '.join(_ACTIONS)}")
