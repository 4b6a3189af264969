"""Build a host's request from the role's variables, and check what their argument spec cannot express."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from pathlib import PurePosixPath
from typing import Any

from gpufleet.admin.modulefiles.catalogue import is_identifier, is_module
from gpufleet.errors import UserError
from gpufleet.modulefiles import versions
from gpufleet.modulefiles.model import Archive, Library, Request, Retirement, key_of


def build(
    host: str,
    settings: Mapping[str, Any],
    catalogue: tuple[Sequence[Library], str],
    selected: Collection[str],
    check_mode: bool = False,
) -> Request:
    """`settings` already have the types of the argument spec."""
    known, template = catalogue
    names = [library.name for library in known]
    libraries = [library for library in known if library.name in selected]
    if settings["modulefiles_set_moduleshome"]:
        libraries = [library._replace(set={**library.set, "MODULESHOME": "@root@"}) for library in libraries]
    archives = [_archive(entry, names) for entry in settings["modulefiles_install"]]
    retiring = _by_module(settings, "modulefiles_retire", names)
    return Request(
        host=host.replace("/", "_"),
        libraries=libraries,
        template=template,
        library_dir=_folder(settings, "modulefiles_library_dir"),
        modulefiles_dir=_folder(settings, "gpufleet_modulefiles_dir"),
        versions={
            name: list(dict.fromkeys(_version(version, where) for version in _list(listed, where)))
            for name, where, listed in _by_library(settings, "modulefiles_versions", names)
        },
        defaults={
            name: _version(version, where)
            for name, where, version in _by_library(settings, "modulefiles_defaults", names)
        },
        archives=[archive for archive in archives if archive.library in selected],
        additions=_additions(settings, names),
        readers={key: _name(name, where) for key, where, name in _by_module(settings, "modulefiles_readers", names)},
        maintainers=[_name(name, "modulefiles_maintainers") for name in settings["modulefiles_maintainers"]],
        retirements={module: _retirement(module, where, entry) for module, where, entry in retiring},
        tool=settings["modulefiles_tool"],
        cache_command=settings["modulefiles_cache_command"],
        replace_hand_written=settings["modulefiles_replace_hand_written"],
        prune=settings["modulefiles_prune"],
        reverify=settings["modulefiles_reverify"],
        check_mode=check_mode,
    )


def _folder(settings: Mapping[str, Any], variable: str) -> str:
    path = settings[variable]
    if not path.startswith("/") or ".." in path.split("/"):
        raise UserError(f"{variable} is {path!r}. Set it to an absolute path, without any .. in it.")
    if re.search(r"[:;\x00-\x1f]", path):
        raise UserError(f"{variable} is {path!r}, but a search path cannot hold : ; or a control character. Move it.")
    if not path.isascii():
        raise UserError(f"{variable} is {path!r}, which is misread in jobs that have no locale. Use an ASCII path.")
    return str(PurePosixPath(path))


def _list(value: Any, where: str) -> list[Any]:
    if not isinstance(value, list):
        raise UserError(f"{where} is {value!r}. Write it as a list, in square brackets.")
    return value


def _by_library(settings: Mapping[str, Any], variable: str, names: Sequence[str]) -> list[tuple[str, str, Any]]:
    """Return each entry's library, its name for messages, and its value."""
    mapping = settings[variable]
    return [(_library(name, variable, names), f"{variable}.{name}", value) for name, value in mapping.items()]


def _by_module(settings: Mapping[str, Any], variable: str, names: Sequence[str]) -> list[tuple[str, str, Any]]:
    """Like `_by_library`, but a key may also be NAME/VERSION."""
    mapping = settings[variable]
    for name, has_version, version in (key.partition("/") for key in mapping):
        _library(name, variable, names)
        if has_version:
            _version(version, variable)
    return [(key_of(*key.partition("/")[::2]), f"{variable}.{key}", value) for key, value in mapping.items()]


def _additions(settings: Mapping[str, Any], names: Sequence[str]) -> dict[str, dict[str, Any]]:
    additions: dict[str, dict[str, Any]] = {}
    for variable, key, read in (
        ("modulefiles_environment", "set", _environment),
        ("modulefiles_paths", "prepend", _paths),
        ("modulefiles_requires", "requires", _modules),
        ("modulefiles_conflicts", "conflicts", _modules),
    ):
        for module, where, value in _by_module(settings, variable, names):
            additions.setdefault(module, {})[key] = read(value, where)
    return additions


def _environment(value: Any, where: str) -> dict[str, str]:
    if not isinstance(value, dict):
        raise UserError(f"{where} is {value!r}. Write it as a mapping, like {{NCCL_IB_HCA: mlx5}}.")
    for variable, text in value.items():
        if not is_identifier(variable):
            raise UserError(f"{where}: {variable!r} cannot be a variable's name. Use letters, digits and _.")
        if type(text) not in (str, int, float) or not (str(text).isascii() and str(text).isprintable()):
            raise UserError(f"{where}.{variable} is {text!r}. Write it as one line of ASCII text, in quotes.")
    return {variable: str(text) for variable, text in value.items()}


def _paths(value: Any, where: str) -> dict[str, str]:
    paths = _environment(value, where)
    for variable, path in paths.items():
        if not all(folder.startswith(("/", "@root@", "@lib@", "@include@")) for folder in path.split(":")):
            raise UserError(f"{where}.{variable} is {path!r}. Write absolute paths, with : between them.")
    return paths


def _modules(value: Any, where: str) -> list[str]:
    for module in _list(value, where):
        if not is_module(module):
            raise UserError(f"{where} has {module!r}, which is not a module's name. Write it like cuda/12.4.")
    return list(value)


def _name(value: Any, where: str) -> str:
    if not isinstance(value, str) or not value or not value.isprintable():
        raise UserError(f"{where} has {value!r}. Write the name of a user or a group.")
    return value


def _retirement(module: str, where: str, value: Any) -> Retirement:
    name, _, version = module.partition("/")
    if not version or not isinstance(value, dict) or not set(value) <= set(Retirement._fields):
        raise UserError(
            f'{where}: write it like {name}/8.9.7: {{date: 2027-03-31, successor: "9.2.0", state: retiring}}.'
        )
    state, day = value.get("state", "retiring"), str(value.get("date", ""))
    if state not in ("retiring", "hidden", "removed"):
        raise UserError(f"{where}.state is {state!r}. Set it to retiring, hidden or removed.")
    try:
        day = day and date.fromisoformat(day).isoformat()
    except ValueError:
        raise UserError(f"{where}.date is {day!r}. Write it like 2027-03-31.") from None
    successor = str(value.get("successor", "")).removeprefix(f"{name}/")
    return Retirement(state, day, successor and _version(successor, f"{where}.successor").replace("+", "-"))


def _library(name: Any, where: str, names: Sequence[str]) -> str:
    if name not in names:
        raise UserError(f"{where} names {name!r}, which is not in the catalogue. Use any of: {', '.join(names)}.")
    return str(name)


def _version(value: Any, where: str) -> str:
    if not isinstance(value, str) or not versions.NAME.fullmatch(value):
        raise UserError(f'{where} has {value!r}, which is not a version. Write the folder\'s name, like "9.2.0".')
    return value


def _archive(entry: Mapping[str, Any], names: Sequence[str]) -> Archive:
    where = "modulefiles_install"
    library, version = _library(entry["library"], where, names), _version(entry["version"], where)
    source, sha256 = entry["source"], entry["sha256"].lower().removeprefix("sha256:")
    if not re.fullmatch(r"[0-9a-f]{64}", sha256):
        raise UserError(f"{where}: the sha256 of {library}/{version} is not 64 hex digits. Take it from sha256sum.")
    path_on_host = source if source.startswith("/") else ""
    return Archive(library, version, source, sha256, entry.get("arch") or "", path_on_host)
