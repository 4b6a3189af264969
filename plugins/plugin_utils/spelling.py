"""Compare the names of the inventory's variables with those that the roles and playbooks read."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from gpufleet.admin import shipped
from gpufleet.admin.slurm.spelling import misspelt

from .slurm_inventory import options_of


def misspelt_variables(names_by_host: Mapping[str, Iterable[str]], own: Collection[str]) -> Iterator[str]:
    roles = (spec.parents[1] for spec in shipped.path_of("roles").glob("*/meta/argument_specs.yml"))
    ours = {name for role in roles for name in options_of(role)}
    return misspelt(names_by_host, ours, {*own, *_names_outside_roles()})


def _names_outside_roles() -> set[str]:
    """Some playbooks have no role, and so no argument spec."""
    files = (*shipped.path_of("playbooks").glob("*.yml"), *shipped.path_of("plugins").glob("*/*.py"))
    return {word for file in files for word in re.findall(r"\w+", file.read_text(encoding="utf-8"))}
