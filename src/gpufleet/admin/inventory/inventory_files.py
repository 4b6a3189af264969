"""Find the inventory files that Ansible would misread, or would skip with only a warning."""

from __future__ import annotations

import ast
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from gpufleet.admin.inventory import repeated_keys
from gpufleet.common.inputs import GZIP_MAGIC, read_text
from gpufleet.errors import UserError

_VARIABLE_FOLDERS = ("group_vars", "host_vars")
_YAML_SUFFIXES = (".yml", ".yaml", ".json")
_ANSIBLES_DEFAULT = Path("/etc/ansible/hosts")
_COMMENTED_VALUE = re.compile(r"\w+\s*=((?:.*\s[#;] |\s*\S+\s+[#;]).*)")


def problems(
    sources: Iterable[str], parsed: Collection[str], ignored: re.Pattern[bytes], ours: Collection[str] = ()
) -> Iterator[str]:
    """`sources` are the run's inventories, `parsed` the files that Ansible has read, `ignored` the names that it skips.

    `ours` are the variables that gpufleet reads.
    """
    understood = {Path(file).resolve() for file in parsed}
    for name in sources:
        source = Path(name).absolute()
        if not os.path.exists(source):  # noqa: PTH110, as Path.exists raises on a long list of hosts
            if "," not in name and source.resolve() not in understood:
                yield _missing(source)
            continue
        for file in _host_files(source, ignored):
            if cause := _misread(file, ours, lists_hosts=True):
                yield cause
            elif file.resolve() not in understood:
                yield f"{file}: Ansible's warning above says why it skipped this file. Correct it, or move it away."
        for file in _variable_files(source if source.is_dir() else source.parent):
            if cause := _misread(file, ours, lists_hosts=False):
                yield cause


def odd_names(names: Iterable[str]) -> Iterator[str]:
    """In an INI file, a full-width space makes a host's variables a part of its name."""
    for name in names:
        if not name.isprintable():
            yield f"{name!r}: this name holds a full-width space or an invisible character. Type its line again."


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
        with file.open("rb") as stream:
            head = stream.read(2**16)
        if head.startswith((b"#!", b"\x7fELF")):  # a program that prints the inventory
            return None
        if cause := _wrong_format(head, is_ini):
            return f"{file}: {cause}, which Ansible cannot read. Save it as plain UTF-8, without a byte-order mark."
        text = read_text(file)
    except OSError as error:
        return f"{file}: cannot be read: {error.strerror}. Check the path and its permissions."
    except UserError as error:
        return str(error)
    if not is_ini:
        return "\n".join(f"{file}, {cause}" for cause in repeated_keys.in_inventory(text, lists_hosts, ours))
    if number := _comment_in_value(text):
        return f"{file}, line {number}: Ansible reads the comment as a part of the value. Move it to its own line."
    return None


def _wrong_format(head: bytes, is_ini: bool) -> str | None:
    """`read_text` accepts these formats, but Ansible does not."""
    encoding = json.detect_encoding(head)
    if head.startswith(GZIP_MAGIC):
        return "is compressed with gzip"
    if not encoding.startswith("utf-8"):
        return f"is saved as {encoding[:6].upper()}"
    if is_ini and encoding == "utf-8-sig":
        return "begins with a byte-order mark"
    return "holds a terminal's colour codes" if b"\x1b" in head else None


def _comment_in_value(ini: str) -> int | None:
    """Return the number of the first line whose value would include its comment."""
    holds_variables = False
    for number, line in enumerate(map(str.strip, ini.split("\n")), 1):
        if line.startswith("["):
            holds_variables = ":vars]" in line
        elif holds_variables and (commented := _COMMENTED_VALUE.match(line)):
            try:
                ast.literal_eval(commented[1].strip())  # Ansible tries this first, and it drops a comment
            except (SyntaxError, ValueError):
                return number
    return None
