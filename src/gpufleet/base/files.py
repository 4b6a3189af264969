"""Write a role's folders and files in one step, where Ansible's modules need several for each."""

from __future__ import annotations

import base64
import hashlib
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gpufleet.common.changes import Changes
from gpufleet.common.files import explained, text_of
from gpufleet.errors import UserError


def install(request: Mapping[str, Any]) -> dict[str, Any]:
    """A file may come as its "sha256" alone. If it differs, nothing is changed, and the answer "wants" its "base64"."""
    contents = {Path(file["path"]): _content_of(file) for file in request["files"]}
    if wanted := [str(path) for path, content in contents.items() if content is None]:
        return {"wants": wanted}
    changes = Changes(request)
    owner = request["owner"]
    for file in request["files"]:
        if file["validate"] and not changes.check_mode:  # --check has not installed the program that validates
            changes.validate(Path(file["path"]), contents[Path(file["path"])] or "", file["validate"])
    for folder in request["folders"]:
        path = Path(folder["path"])
        if path.exists() and not path.is_dir():
            raise UserError(f"{path} must be a folder, but is a file. Move it away.")
        changes.folder(path, int(folder["mode"], 8), owner, folder["group"] or owner)
    for file in request["files"]:
        path = Path(file["path"])
        content = contents[path] or ""
        secret = _describe if "\0" in content else False
        changes.write(path, content, int(file["mode"], 8), owner, owner, secret=secret, backup=file["backup"])
    for link, target in request["links"].items():
        changes.link(Path(link), Path(target))
    return changes.result()


def _content_of(file: Mapping[str, Any]) -> str | None:
    if "base64" in file:
        return base64.b64decode(file["base64"]).decode(errors="surrogateescape")
    if "sha256" not in file:
        content: str = file["content"]
        return content
    path = Path(file["path"])
    with explained(f"{path} cannot be read", "Move it away."):
        present = path.read_bytes() if path.exists() else b""
    return present.decode(errors="surrogateescape") if hashlib.sha256(present).hexdigest() == file["sha256"] else None


def _describe(binary: str) -> str:
    return binary and f"binary data, {hashlib.sha256(binary.encode()).hexdigest()[:12]}\n"


def find_lines(request: Mapping[str, Any]) -> dict[str, Any]:
    path = Path(request["path"])
    with explained(f"{path} cannot be read", "Move it away."):
        mode = f"{stat.S_IMODE(path.stat().st_mode):04o}" if path.exists() else ""
        lines = request["lines"].removesuffix("\n")
        return {"found": f"\n{lines}\n" in f"\n{text_of(path)}\n", "mode": mode}
