"""The YAML files that admins edit: read from the repository here, and from the bundle on a node."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from gpufleet.errors import UserError

# The bundle's entry point fills this with JSON texts, because nodes have no YAML parser.
BUNDLED: dict[str, str] = {}


def path_of(name: str) -> Path:
    """`name` is relative to the repository, like health-check/xid.yml."""
    return Path(__file__).resolve().parents[2] / name


def load(name: str) -> Any:
    """Mapping keys are always strings, as they are after the trip through JSON."""
    return json.loads(BUNDLED[name] if name in BUNDLED else as_json(path_of(name)))


def as_json(path: Path) -> str:
    import yaml

    from gpufleet.inputs import read_text

    try:
        return json.dumps(yaml.safe_load(read_text(path)), default=str)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{path}{line}: not valid YAML: {error.problem}. Correct it and run again.") from error
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise UserError(f"{path}: not valid YAML: {error}. Correct it and run again.") from error
