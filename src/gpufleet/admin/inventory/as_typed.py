"""Decide what a value without quotes means. YAML alone reads 12:00:00 as 43200, 0100 as 64 and 9.10 as 9.1."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import date
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

# The name of a variable or file, followed by the keys that lead to a value. A list's items have the list's place.
Place = tuple[str, ...]


class Kind(Enum):
    TEXT = auto()
    NUMBER = auto()
    WORD = auto()  # text or a number that is passed to another program
    SETTING = auto()  # like WORD, but it may also be a boolean


class UnclearValueError(ValueError):
    """The message says what to write instead."""


_SLURMS_NAMES = (  # for these keys, no and off are words, not booleans
    *("allow*s", "alternate", "comment", "cpubind", "deny*s", "extra", "feature*", "*name", "preemptmode", "qos"),
    *("autodetect", "taskpluginparam", "type"),
)
_SLURMS_SETTINGS = (
    "slurm_settings",
    "slurm_settings nodeset *",
    "slurm_node_settings",
    "slurm_partitions * settings",
    "slurm_gres",
)
_PROFILES = ("gpufleet_profiles", "profiles.yml")
_SUITES = ("benchmark_suites", "suites.yml")
_LISTED_RULES = ("fabric-manager.yml", "nvidia-smi.yml")
_NAMED_RULES = ("dcgm.yml", "job-log.yml", "job-signs.yml", "kernel-log.yml", "kernel-noise.yml", "xid.yml")
_RULES_TEXTS = (
    "*after",
    "change",
    "check",
    "context",
    "*_by",
    "*_of",
    "kind",
    "pattern*",
    "summary",
    "unless",
    "until",
)
_PROMETHEUS_TEXTS = ("labels", "params", "regex", "replacement", "*_label", "username", "password", "credentials")

# The kinds that the roles' argument specs cannot express. The longest pattern that matches a place's start wins.
_PATTERNS = {
    Kind.TEXT: [
        *("draft_file", "health_json", "render_folder", "modulefiles_defaults", "modulefiles_versions"),
        *(
            "slurm_accounts_user_defaults",
            "slurm_packages",
            "slurm_partitions * groups",
            "slurm_partitions * node_sets",
            "grafana_settings * *password",
        ),
        *(f"slurm_accounts_tree * {key}" for key in ("parent", "*qos", "users", "users * *qos")),
        *(f"{settings} {key}" for settings in _SLURMS_SETTINGS for key in _SLURMS_NAMES),
        *(f"prometheus_exporters settings {within}{key}" for within in ("", "* ") for key in _PROMETHEUS_TEXTS),
        *(f"prometheus_settings {'* ' * depth}{key}" for depth in (1, 2, 3) for key in _PROMETHEUS_TEXTS),
        "prometheus_settings global external_labels",
        *(f"{profiles} * gpu_type" for profiles in _PROFILES),
        *(f"{suites} * fio jobs" for suites in _SUITES),
        *(f"{rules} {key}" for rules in (*_LISTED_RULES, "*.yml *", "xid.yml * cases") for key in _RULES_TEXTS),
        *(f"modulefiles_{name}" for name in ("conflicts", "paths", "readers", "requires", "retire")),
        "library",
    ],
    Kind.NUMBER: [
        *(*_PROFILES, *_SUITES, *_LISTED_RULES, *_NAMED_RULES, "library version_*"),
        *("slurm_accounts_qos", "slurm_accounts_tree", "slurm_accounts_tree * users * *"),
    ],
    Kind.WORD: ["benchmark_env", "grafana_settings", "health_service_environment", "modulefiles_environment"],
}
_KEYED_BY_NUMBER = {("dcgm.yml",): "an error id", ("xid.yml",): "an Xid"}
_KINDS_OF_TYPES = {"str": Kind.TEXT, "path": Kind.TEXT, "int": Kind.NUMBER, "float": Kind.NUMBER, "raw": Kind.NUMBER}

_PADDED = re.compile(r"[-+]?0[0-9_]*[0-9]")
_POWER_OF_TEN = re.compile(r"[0-9]{1,9}[eE]\+?[0-9]")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(_[0-9]{3})+")


class Kinds:
    """Knows the kind of value that each of gpufleet's settings takes."""

    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        """`options` come from the roles' argument specs."""
        self._patterns: dict[Place, Kind] = {}
        self._add(options or {}, ())
        self._patterns |= {tuple(text.split()): kind for kind, texts in _PATTERNS.items() for text in texts}
        self._of_depth = cache(self._patterns_of_depth)
        self._known: dict[Place, Kind | None] = {(): None}
        self.variables = frozenset(name for name, *_ in self._patterns if "_" in name)  # file names have no _

    def _add(self, options: Mapping[str, Any], place: Place) -> None:
        for name, option in options.items():
            kind = _KINDS_OF_TYPES.get(option.get("elements") or option.get("type", "str"), Kind.SETTING)
            self._patterns[(*place, name)] = kind
            self._add(option.get("options") or {}, (*place, name))

    def _patterns_of_depth(self, first: str, depth: int) -> list[Place]:
        return [pattern for pattern in self._patterns if len(pattern) == depth and _fits((first,), pattern)]

    def at(self, place: Place) -> Kind | None:
        """Return None if gpufleet does not read this value."""
        if place not in self._known:
            found = (
                self._patterns[pattern] for pattern in self._of_depth(place[0], len(place)) if _fits(place, pattern)
            )
            self._known[place] = next(found, None) or self.at(place[:-1])
        return self._known[place]

    def value(self, place: Place, typed: str, read: Any, is_item: bool = False) -> Any:
        """Return the intended value. `typed` is the text in the file, and `read` is the parser's value."""
        kind = self.at(place)
        if kind is None or read is None:
            return read
        if kind is Kind.NUMBER:
            return _number(typed, read, place[-1])
        if isinstance(read, str):
            return read
        if isinstance(read, bool):
            return read if kind is Kind.SETTING and not is_item else typed
        return typed if kind is Kind.TEXT else word(typed, read)

    def key(self, place: Place, typed: str, read: Any) -> Any:
        """Return the intended key of the mapping at `place`."""
        if place in _KEYED_BY_NUMBER:
            return _number(typed, read, _KEYED_BY_NUMBER[place])
        return read if isinstance(read, str) or self.at(place) is None else typed


def word(typed: str, read: Any) -> Any:
    """Keep a number only if it prints as it was typed. 1_000 becomes 1000, because other programs cannot read it."""
    return read if not isinstance(read, date) and (typed == str(read) or _THOUSANDS.fullmatch(typed)) else typed


def _fits(place: Place, pattern: Place) -> bool:
    """Most patterns have no wildcard, and compiling them with fnmatch would be slow."""
    return all(
        key == word or ("*" in word and fnmatchcase(key, word)) for key, word in zip(map(str.lower, place), pattern)
    )


def _number(typed: str, read: Any, name: str) -> Any:
    if _PADDED.fullmatch(typed):
        return int(typed.replace("_", ""))
    if _POWER_OF_TEN.fullmatch(typed):
        return int(float(typed))
    # YAML reads 1:30 as 90, which is right only for seconds.
    if ":" in typed and isinstance(read, (int, float)) and not name.endswith(("_s", "_seconds")):
        raise UnclearValueError(
            f"{name} takes a plain number, and YAML would read {typed} as {read}. Write the number."
        )
    return typed if isinstance(read, date) else read
