"""A host's name in Slurm, which an inventory may have given another."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def node_name(variables: Mapping[str, Any]) -> str:
    """`variables` are one host's."""
    return str(variables.get("slurm_node_name") or variables["inventory_hostname"])
