"""The rule files that admins edit, such as health-check/xid.yml."""

from __future__ import annotations

import json
from typing import Any

# The bundle's entry point fills this with JSON texts, because nodes have no YAML parser.
BUNDLED: dict[str, str] = {}


def load(name: str) -> Any:
    """From the bundle on a host, and from the YAML files on the admin's machine."""
    if name in BUNDLED:
        return json.loads(BUNDLED[name])
    from gpufleet.admin import shipped

    return shipped.load(name)
