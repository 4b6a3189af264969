"""Put folders and files on a host. A file of this machine travels only if the host's copy differs."""

from __future__ import annotations

import base64
import hashlib
from pathlib import Path
from typing import Any

from gpufleet.base import files
from gpufleet.errors import UserError

from ..plugin_utils.action import FleetAction

_PLAIN: dict[str, Any] = {"content": None, "mode": "0644", "validate": [], "backup": False}


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        for source in arguments.pop("copies"):
            path = Path(arguments["folders"][0]["path"], Path(source).name)
            arguments["files"].append({**_PLAIN, "path": str(path), "source": source})
        for file in arguments["files"]:
            if file["content"] is None and not file["source"]:
                raise UserError(f"{file['path']} has neither a content nor a source. Give it one.")
        copies = [file for file in arguments["files"] if file["source"]]
        for file in copies:
            file["sha256"] = hashlib.sha256(self._read(file["source"])).hexdigest()
        result = self.change_host(files.install, arguments)
        if "wants" in result:
            for file in copies:
                file["base64"] = base64.b64encode(self._read(file["source"])).decode()
            result = self.change_host(files.install, arguments)
        return result

    def _read(self, source: str) -> bytes:
        """Like Ansible's `copy`, it decrypts a vault's file."""
        return Path(self._loader.get_real_file(source)).read_bytes()
