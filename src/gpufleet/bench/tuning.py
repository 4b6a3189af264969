"""Find the settings that change a figure, each as NAME=value. Runs with different settings are not compared."""

from __future__ import annotations

import re
from collections.abc import Iterable

Tuning = tuple[str, ...]

SECRET_WORDS = "TOKEN|SECRET|PASS|KEY|AUTH|CRED"

_NCCL_VARIABLE = re.compile(
    rf"(?<!\w)(?!\w{{0,60}}(?:{SECRET_WORDS}))NCCL_\w{{1,60}}=(?:(?!,[A-Z_]{{1,60}}=)[^\s'\"]){{1,300}}"
)
# These choose what is logged, an address or a path, and may differ between runs that are alike.
_NO_EFFECT = re.compile(
    r"NCCL_(?:DEBUG\w*|SOCKET_IFNAME|SOCKET_FAMILY|IB_GID_INDEX|COMM_ID|HOSTID|TESTS_DEVICE|TESTS_MIN_BW"
    r"|VERSION|HOME|ROOT|\w+_DIR|\w+_DUMP_FILE)="
    r"|NCCL_(?!\w*PLUGIN|(?:TOPO|GRAPH|CONF)_FILE)\w+=\.{0,2}/|NCCL_\w+=/proc/"
)


def nccl_variables(text: str) -> Tuning:
    """Return the NCCL variables that a command line sets, as in -x NCCL_ALGO=Ring or --export=ALL,NCCL_ALGO=Ring."""
    return tuple(_NCCL_VARIABLE.findall(text.replace('="', "=").replace("='", "=")))


def in_effect(settings: Iterable[str], rail: str = "") -> Tuning:
    """Return the last value of each setting that changes the figure. A run's rail replaces NCCL_IB_HCA."""
    last = {setting.partition("=")[0]: setting for setting in settings if not _NO_EFFECT.match(setting)}
    if rail:
        last.pop("NCCL_IB_HCA", None)
    return tuple(sorted(last.values()))


def value_of(name: str, settings: Tuning) -> str:
    return next((setting.partition("=")[2] for setting in settings if setting.startswith(f"{name}=")), "")


def without_settings(comparison_name: str) -> str:
    return ", ".join(part for part in comparison_name.split(", ") if "=" not in part)
