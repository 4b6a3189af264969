"""Load the rule files that admins edit, such as health-check/xid.yml, and the files of web pages."""

from __future__ import annotations

import json

from gpufleet.common.light_typing import Any

# The bundle's entry point fills this with JSON texts, because nodes have no YAML parser.
BUNDLED: dict[str, str] = {}
# A key of BUNDLED in a playbook's call, if the admin's machine has just found no mistake in the kernel log's rules.
CHECKED = "checked"


def load(name: str) -> Any:
    """A host reads the copy in its bundle, and the admin's machine reads the YAML files."""
    if name in BUNDLED:
        return json.loads(BUNDLED[name])
    from gpufleet.admin import shipped

    return shipped.load(name)


def page_file(package: str, name: str) -> str:
    """A style sheet or a script that lies beside a package's code, also in the bundle."""
    from pkgutil import get_data  # every step on a host imports this module

    return (get_data(package, name) or b"").decode()
