"""Write the command-line flags of Prometheus and Alertmanager: the role's files/flags.yml, then the inventory's."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from gpufleet.admin import shipped
from gpufleet.admin.monitoring.documents import flags_file, loopback
from gpufleet.errors import UserError
from gpufleet.monitoring.service import File

_KEPT_BY_THE_HOST = ("--storage.tsdb.", "--storage.path", "--data.")
_NAME = re.compile(r"--[a-z][a-z0-9._-]*")
_SPECIAL_IN_A_SHELL = frozenset("\"'`$\\")
# Neither program has a dry run. A repeated flag stops it after it has parsed the others. Any other error is real.
_CHECK = (
    '. "$0"; ! echo "$ARGS --log.format=json --log.format=json" | xargs timeout 10 {unit} 2>&1'
    " | grep -i -m1 error | grep -v \"'log.format' cannot be repeated\""
)


def file_for(role: str, unit: str, variables: Mapping[str, Any], computed: Mapping[str, Any]) -> File:
    variable, address = f"{role}_flags", loopback(variables, f"{role}_port")
    ours = {"web.listen-address": address, "web.external-url": f"http://{address}/"}
    ours |= shipped.load(f"roles/{role}/files/flags.yml")
    theirs = with_dashes(variables[variable])
    _check_names(role, theirs)
    flags = {**with_dashes(ours), **computed, **theirs}
    _check_address(role, flags["--web.listen-address"], address)
    words = [word for name, value in flags.items() for word in _words(name, value, variable)]
    return flags_file(unit, words, ("sh", "-c", _CHECK.format(unit=unit)) if theirs else (), keeps=role)


def with_dashes(flags: Mapping[str, Any]) -> dict[str, Any]:
    return {f"--{name.removeprefix('--')}": value for name, value in flags.items()}


def _check_names(role: str, flags: Mapping[str, Any]) -> None:
    for name, value in flags.items():
        if not _NAME.fullmatch(name):
            raise UserError(f"{role}_flags: {name!r} is not the name of a flag. Write it like `log.level: debug`.")
        if name == "--config.file":
            raise UserError(f"{role}_flags: {name} comes from the role, which writes that file. Use {role}_settings.")
        if value is None and name.startswith(_KEPT_BY_THE_HOST):
            raise UserError(
                f"{role}_flags: {name} affects the stored data, so gpufleet never removes it. "
                "Give it the value that you want."
            )


def _check_address(role: str, addresses: Any, ours: str) -> None:
    """Prometheus, Grafana and amtool connect to 127.0.0.1 and the role's port."""
    port = ours.partition(":")[2]
    reachable = (ours, f"0.0.0.0:{port}", f"[::]:{port}", f":{port}")
    if not any(address in reachable for address in _as_list(addresses)):
        raise UserError(
            f"{role}_flags: --web.listen-address must include {ours}, or be 0.0.0.0:{port} for all networks. "
            f"To change the port, set {role}_port."
        )


def _words(name: str, value: Any, variable: str) -> Iterator[str]:
    if isinstance(value, bool):
        yield name if value else name.replace("--", "--no-", 1)
    elif value is not None:
        for item in _as_list(value):
            is_plain = isinstance(item, (str, int, float)) and str(item).isprintable()
            if not is_plain or _SPECIAL_IN_A_SHELL.intersection(str(item)):
                raise UserError(f"{variable}: the value of {name} must be one line, without quotes, $ or backslashes.")
            yield shlex.quote(f"{name}={item}")


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
