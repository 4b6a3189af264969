"""Get the munge key to install: the delegate's key, or the given one, or a new one."""

from __future__ import annotations

import base64
import secrets
from typing import Any

from gpufleet.errors import UserError
from gpufleet.slurm.setup.munge_key import read_key
from gpufleet.slurm.setup.munge_key_choice import decode

from ..plugin_utils.action import FleetAction


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        if not self._task.no_log:
            raise UserError("munge_key returns a secret. Set no_log: true on its task.")
        try:
            return {"key": self.call_on_host(read_key, {}) if arguments["adopt"] else _new_key(arguments["given"])}
        except UserError as error:
            self.show(str(error))  # no_log would hide it
            raise


def _new_key(given: str) -> str:
    return base64.b64encode(decode(given) if given else secrets.token_bytes(128)).decode()
