"""Read and write versioned JSON files. Each says which format it has, and which version."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from gpufleet.common.files import explained, write_atomically
from gpufleet.common.light_typing import NamedTuple
from gpufleet.common.structured import read_json
from gpufleet.errors import UserError

Content = TypeVar("Content")


class Format(NamedTuple):
    name: str
    version: int
    # By old version: a function that turns such a document into one of the next version.
    migrations: Mapping[int, Callable[[Any], Any]] = {}
    indent: int | None = 1  # None is ten times as fast, for a large file that is written often

    def load(self, path: Path, build: Callable[[Any], Content]) -> Content:
        """`build` turns the migrated JSON into objects. If it meets a wrong key or value, the file is damaged."""
        try:
            document = read_json(path)
            if document["format"] != self.name:
                raise ValueError(f"its format is {document['format']!r}")
            self.require_readable(path, version := document["version"])
            for old_version, migrate in sorted(self.migrations.items()):
                if version <= old_version:
                    document = migrate(document)
            return build(document)
        except (ArithmeticError, AttributeError, KeyError, TypeError, ValueError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise UserError(
                f"{path}: damaged, or not a {self.name} file ({cause}). Restore it, or move it away."
            ) from error

    def require_readable(self, place: Path | str, version: int) -> None:
        if version > self.version:
            raise UserError(
                f"{place}: {self.name} version {version} is newer than this gpufleet reads ({self.version}). "
                "Upgrade gpufleet."
            )

    def as_text(self, content: Mapping[str, Any]) -> str:
        return json.dumps({"format": self.name, "version": self.version, **content}, indent=self.indent) + "\n"

    def save(self, path: Path, content: Mapping[str, Any], *, make_folder: bool = False) -> None:
        with explained(f"{path}: cannot be written", "Check its folder."):
            if make_folder:
                path.parent.mkdir(0o755, parents=True, exist_ok=True)
            write_atomically(path, self.as_text(content))
