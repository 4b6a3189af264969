"""The path of the `gpufleet` command, packed for the cluster; or, with the term "checksum", its SHA-256."""

from __future__ import annotations

import hashlib
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.lookup import LookupBase

from gpufleet.admin import bundle
from gpufleet.errors import UserError
from gpufleet.health.judge.diagnostic import load_meanings
from gpufleet.health.judge.nvswitch import manager_rules
from gpufleet.health.judge.tools import nvidia_smi_errors
from gpufleet.health.kernel.rules import Rules
from gpufleet.health.kernel.unknown import load_unknown_errors
from gpufleet.jobs.log_rules import load_log_rules, load_signs

from ..plugin_utils.run_cache import built_once


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any] | None = None, **options: Any) -> list[str]:
        if terms not in ([], ["checksum"]):
            raise AnsibleError(f"The only term of this lookup is checksum, but it got {terms}.")
        try:
            path = built_once("command", _checked_executable)
        except UserError as error:
            raise AnsibleError(str(error)) from None
        return [hashlib.sha256(path.read_bytes()).hexdigest() if terms else str(path)]


def _checked_executable() -> bytes:
    """A wrong rule must stop the playbook, not every node's health service."""
    Rules()
    load_unknown_errors()
    load_log_rules()
    load_signs()
    nvidia_smi_errors("")
    load_meanings()
    manager_rules()
    return bundle.executable()
