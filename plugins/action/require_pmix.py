"""Refuse a node whose slurmd cannot start a step with --mpi=pmix."""

from __future__ import annotations

from typing import Any

from gpufleet.slurm.setup import pmix

from ..plugin_utils.action import FleetAction


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        return dict(self.call_on_host(pmix.require, {}))
