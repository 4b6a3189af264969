"""Write a site's playbooks. Each only imports the shipped one, so an upgrade changes none of the site's files."""

from __future__ import annotations

from pathlib import Path

from gpufleet.admin import shipped
from gpufleet.errors import UserError

_ONLY_IMPORTED = {"check-hosts", "check-names", "require-hosts"}
_AT_THE_ROOT = {"update-modulefile"}
_ENTRY = """\
---
- name: Run gpufleet's {name}.yml
  ansible.builtin.import_playbook: "{{{{ lookup('gpufleet.cluster.playbook', '{name}') }}}}"
"""


def names() -> list[str]:
    """Names with an underscore are only the wheel's aliases."""
    found = {path.stem for path in shipped.path_of("playbooks").glob("*.yml") if "_" not in path.stem}
    return sorted(found - _ONLY_IMPORTED)


def path_of(name: str) -> Path:
    if name not in names():
        raise UserError(f"This version of gpufleet has no playbook {name!r}. Use one of {', '.join(names())}.")
    return shipped.path_of(f"playbooks/{name}.yml")


def entries() -> dict[str, str]:
    """They have the same paths as in a clone, so the manual's commands work for both."""
    return {f"{'' if name in _AT_THE_ROOT else 'playbooks/'}{name}.yml": _ENTRY.format(name=name) for name in names()}
