"""Refuse the files of an inventory that Ansible would misread, or pass over with no more than a warning."""

from __future__ import annotations

import ast
import codecs
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from gpufleet.admin.inventory.repeated_keys import repeated
from gpufleet.common.inputs import read_text, unlike_plain_text
from gpufleet.errors import UserError

_VARIABLE_FOLDERS = ("group_vars", "host_vars")
_YAML_SUFFIXES = (".yml", ".yaml", ".json")
_ANSIBLES_DEFAULT = Path("/etc/ansible/hosts")
_COMMENTED_VALUE = re.compile(r"\w+\s*=((?:.*\s[#;] |\s*\S+\s+[#;]).*)")
_SAVE_AGAIN = "Save it as plain UTF-8, without a byte-order mark."


def problems(
    sources: Iterable[str], parsed: Collection[str], ignored: re.Pattern[bytes], ours: Collection[str] = ()
) -> Iterator[str]:
    """Ansible was given `sources`, has `parsed` these files, and does not look at `ignored` names in a folder.

    `ours` are the variables that gpufleet reads.
    """
    understood = {Path(file).resolve() for file in parsed}
    for name in sources:
        source = Path(name).absolute()
        if not os.path.exists(source):  # noqa: PTH110, since a long list of hosts makes Path.exists raise
            if "," not in name and source.resolve() not in understood:
                yield _missing(source)
            continue
        for file in _host_files(source, ignored):
            if cause := _misread(file, ours, lists_hosts=True):
                yield cause
            elif file.resolve() not in understood:
                yield f"{file}: Ansible's warning above says why it gave up on it. Correct it, or move it away."
        for file in _variable_files(source if source.is_dir() else source.parent):
            if cause := _misread(file, ours, lists_hosts=False):
                yield cause


def odd_names(names: Iterable[str]) -> Iterator[str]:
    """In an INI file, a wide space joins a host's name to its variables."""
    for name in names:
        if not name.isprintable():
            yield f"{name!r}: this name holds a wide space or an invisible character. Type its line again."


def _missing(source: Path) -> str:
    if source == _ANSIBLES_DEFAULT:
        return f"{source}: does not exist. Run this in the folder of your ansible.cfg, or name an inventory with -i."
    return f"{source}: does not exist. Correct the name after -i, or in ansible.cfg."


def _host_files(path: Path, ignored: re.Pattern[bytes]) -> Iterator[Path]:
    if path.is_dir():
        for child in sorted(path.iterdir()):
            if not ignored.search(os.fsencode(child.name)):
                yield from _host_files(child, ignored)
    elif path.is_file():
        yield path


def _variable_files(folder: Path) -> Iterator[Path]:
    for name in _VARIABLE_FOLDERS:
        for file in sorted((folder / name).rglob("[!.]*[!~]")):
            if file.is_file() and file.suffix in ("", *_YAML_SUFFIXES):
                yield file


def _misread(file: Path, ours: Collection[str], lists_hosts: bool) -> str | None:
    is_ini = lists_hosts and file.suffix not in _YAML_SUFFIXES
    try:
        if unlike := unlike_plain_text(file):
            return f"{file}: {unlike}, which Ansible cannot read. {_SAVE_AGAIN}"
        with file.open("rb") as stream:
            start = stream.read(4)
        if is_ini and start.startswith(codecs.BOM_UTF8):
            return f"{file}: begins with a byte-order mark, which Ansible takes for a host's name. {_SAVE_AGAIN}"
        if start.startswith((b"#!", b"\x7fELF")):  # a program that prints the inventory
            return None
        text = read_text(file)
    except UserError as error:
        return str(error)
    if is_ini and (number := _comment_in_value(text)):
        return f"{file}, line {number}: Ansible takes the comment for a part of the value. Give it a line of its own."
    return None if is_ini else "\n".join(f"{file}, {cause}" for cause in repeated(text, lists_hosts, ours))


def _comment_in_value(ini: str) -> int | None:
    """The number of the first such line."""
    holds_variables = False
    for number, line in enumerate(map(str.strip, ini.split("\n")), 1):
        if line.startswith("["):
            holds_variables = ":vars]" in line
        elif holds_variables and (commented := _COMMENTED_VALUE.match(line)):
            try:
                ast.literal_eval(commented[1].strip())  # as Ansible tries first, which drops a # and all after it
            except (SyntaxError, ValueError):
                return number
    return None
