"""Give the result of an expression as the admin typed it. typed_variables.py adds these filters to expressions."""

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleError

from gpufleet.admin.inventory.as_typed import word

from ..plugin_utils.typed_variables import TYPED


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {"as_typed": as_typed, "word_as_typed": word_as_typed}


def as_typed(value: Any, place: list[str]) -> Any:
    problems: list[str] = []
    meant = TYPED.meant(value, tuple(place), problems)
    if problems:
        raise AnsibleError(problems[0])
    return meant


def word_as_typed(value: Any) -> Any:
    """For a part of a longer text, as in "/opt/cuda-{{ version }}"."""
    written = None if isinstance(value, (str, dict, list)) else TYPED.origins.written(value, "")
    return word(written.text, value) if written else value
