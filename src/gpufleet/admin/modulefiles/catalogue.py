"""Read modulefiles/: a YAML file for each library, and the template."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gpufleet.admin import shipped
from gpufleet.common.inputs import read_text
from gpufleet.errors import UserError
from gpufleet.modulefiles import render
from gpufleet.modulefiles.model import Library

_TEMPLATE = "template.tcl"
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and value != "" and value.isprintable()


def is_identifier(value: Any) -> bool:
    return isinstance(value, str) and bool(_IDENTIFIER.fullmatch(value))


def _is_relative_path(value: Any) -> bool:
    return _is_text(value) and not value.startswith("/") and "**" not in value


def _is_environment(value: Any) -> bool:
    return isinstance(value, dict) and all(map(is_identifier, value)) and all(map(_is_text, value.values()))


def _list_of(is_item: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list) and value != [] and all(map(is_item, value))


def is_module(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"\w[\w./+-]*", value, re.ASCII))


def _is_parts_by_release(value: Any) -> bool:
    return isinstance(value, dict) and all(
        re.fullmatch(r"[0-9]+(\.[0-9]+)*", release) and _list_of(_is_relative_path)(parts)
        for release, parts in value.items()
    )


_KEYS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "title": (_is_text, "one line of text"),
    "description": (_is_text, "one line of text"),
    "set": (_is_environment, "a mapping of variables to text"),
    "prepend": (_is_environment, "a mapping of variables to text"),
    "requires": (_list_of(is_module), "a list of modules, like [cuda/12.4]"),
    "conflicts": (_list_of(is_module), "a list of modules, like [NCCL]"),
    "caution": (_is_text, "one line of text"),
    "library": (_is_relative_path, "a file name such as libnccl.so"),
    "parts": (_list_of(_is_relative_path), "a list of names"),
    "parts_since": (_is_parts_by_release, 'like {"9": [cudnn_ops]}'),
    "own_libraries": (lambda value: _is_text(value) and bool(re.fullmatch(r"lib[\w.*+-]+", value)), "like libnccl*"),
    "optional": (_list_of(_is_relative_path), "a list of file names or patterns"),
    "self_tests": (_list_of(is_identifier), "a list of functions' names"),
    "cuda_function": (is_identifier, "a function's name"),
    "pkg_config": (is_identifier, "the name that pkg-config knows it by"),
    "main_header": (_is_relative_path, "a file name such as nccl.h"),
    "lib_folders": (_list_of(_is_relative_path), "a list of relative paths"),
    "include_folder": (_is_relative_path, "a relative path"),
    "headers": (_list_of(_is_relative_path), "a list of file names"),
    "version_macros": (_list_of(is_identifier), "a list of macros' names"),
    "version_function": (is_identifier, "a function's name"),
    "version_by_pointer": (lambda value: isinstance(value, bool), "true or false"),
    "version_weights": (_list_of(_list_of(lambda value: type(value) is int and value > 0)), "like [[10000, 100, 1]]"),
}
_NEEDS = {
    "headers": ["version_macros"],
    "version_macros": ["headers"],
    **{key: ["library"] for key in ("parts", "own_libraries", "optional", "self_tests", "cuda_function", "pkg_config")},
    "parts_since": ["library", "headers"],
    "version_function": ["library", "headers", "version_weights"],
}


def load(site_folder: str = "") -> tuple[list[Library], str]:
    """Return the libraries and the template. A site's file replaces the shipped one of the same name."""
    folders = shipped.layers("modulefiles")
    if site_folder:
        if not Path(site_folder).is_dir():
            raise UserError(f"modulefiles_catalogue: {site_folder} is not a folder on this machine. Correct it.")
        folders.append(Path(site_folder))
    files = {path.stem: path for folder in folders for path in sorted(folder.glob("[!.]*.y*ml"))}
    template = next(folder / _TEMPLATE for folder in reversed(folders) if (folder / _TEMPLATE).exists())
    return [_library(files[name]) for name in sorted(files)], _template(template)


def _library(path: Path) -> Library:
    entry = json.loads(shipped.as_json(path, "library"))
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", path.stem):
        raise UserError(f"{path}: a module's name may hold only letters, digits, _ and -. Rename the file.")
    if not isinstance(entry, dict) or not {"title", "description"} <= set(entry):
        raise UserError(f"{path}: a library needs a title and a description. See modulefiles/nccl.yml for an example.")
    for key, value in entry.items():
        if key not in _KEYS:
            raise UserError(f"{path}: {key!r} is not a key. Use {', '.join(_KEYS)}.")
        is_valid, expected = _KEYS[key]
        if not is_valid(value):
            raise UserError(f"{path}: {key} must be {expected}, not {value!r}. Correct it.")
        if missing := [needed for needed in _NEEDS.get(key, []) if needed not in entry]:
            raise UserError(f"{path}: {key} needs {' and '.join(missing)}. Add that.")
    library = Library(path.stem, **entry)
    _check_placeholders(
        path, " ".join([*library.set.values(), *library.prepend.values()]), render.CATALOGUE_PLACEHOLDERS
    )
    return library


def _template(path: Path) -> str:
    text = read_text(path)
    if not text.startswith("#%Module") or "@environment@" not in text:
        raise UserError(f"{path}: a template must begin with #%Module and hold @environment@. Correct it.")
    _check_placeholders(path, text, render.TEMPLATE_PLACEHOLDERS)
    return text


def _check_placeholders(path: Path, text: str, known: Sequence[str]) -> None:
    for name in render.PLACEHOLDER.findall(text):
        if name not in known:
            raise UserError(f"{path}: @{name}@ is not a placeholder. Use {', '.join(f'@{name}@' for name in known)}.")
