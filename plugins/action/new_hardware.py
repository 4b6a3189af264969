"""Check a node that has new hardware, or with `trust`, replace its SSH host key in known_hosts.

A changed key must have one of the `fingerprints`. If any are given, every key must, because ssh may check no keys.
"""

from __future__ import annotations

import shlex
from typing import Any

from gpufleet.admin import host_keys
from gpufleet.base.names import refuse_another_name
from gpufleet.errors import UserError
from gpufleet.slurm import host_roles

from ..plugin_utils.action import FleetAction, HostUnreachableError
from ..plugin_utils.node_names import names_of, node_name


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        fingerprints = arguments["fingerprints"]
        if arguments["trust"]:
            self.show(f"{node_name(variables)}: {host_keys.renew(self._ssh(), fingerprints)}")
            return {"changed": True}
        if fingerprints:
            host_keys.require_expected(self._ssh(), fingerprints)
        try:
            member = host_roles.HostRoles.from_json(self.call_on_host(host_roles.ask, {}))
        except HostUnreachableError as error:
            if host_keys.REFUSAL in str(error):
                host_keys.require_expected(self._ssh(), fingerprints)
                return {"changed": False, "has_new_key": True, "runs_slurmd": False}
            raise UserError(f"It must be on and accept your SSH login before it can be installed: {error}") from error
        refuse_another_name(names_of(variables), member)
        return {"changed": False, "has_new_key": False, "runs_slurmd": member.runs_slurmd}

    def _ssh(self) -> list[str]:
        """The command by which Ansible reaches the host."""
        option = self._connection.get_option
        words = [option("ssh_executable"), *shlex.split(option("ssh_args") or "")]
        words += [
            f"-o{key}={option(name)}" for key, name in (("Port", "port"), ("User", "remote_user")) if option(name)
        ]
        words += [word for name in ("ssh_common_args", "ssh_extra_args") for word in shlex.split(option(name) or "")]
        return [*words, str(option("host"))]
