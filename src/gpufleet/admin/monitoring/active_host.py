"""Make a query read the metrics of gpufleet-controller only from the host on which it is active.

A service that was killed leaves its files behind, and node_exporter goes on offering them.
"""

from __future__ import annotations

import re

_OF_THE_SERVICE = "controller_ok|drain|history|job|node|repair|slurm|week"
_SELECTOR = re.compile(rf"(?<![\w:])gpufleet_(?:{_OF_THE_SERVICE})\w*+(?:\{{[^}}]*\}})?+(?!\[)")


def from_active_host(query: str) -> str:
    """A selector with a range stays as it is, because its samples may be from both hosts."""
    return _SELECTOR.sub(r"(\g<0> unless on (instance) instance:gpufleet_inactive)", query)
