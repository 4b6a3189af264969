"""Render Slurm's files, and refuse the run if they must not be applied now. Delegate it to the controller."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from gpufleet.errors import UserError
from gpufleet.slurm.accounting import enforcement
from gpufleet.slurm.accounting.change import objections_to_enforcing
from gpufleet.slurm.conf.model import parse
from gpufleet.slurm.setup.access import enforces_more, guarded_nodes, settled
from gpufleet.slurm.setup.keys import holder_of_key
from gpufleet.slurm.setup.refusals import Run, refusals
from gpufleet.slurm.setup.render import render
from gpufleet.slurm.setup.survey import survey_controller
from gpufleet.slurm.setup.systems import SYSTEMS

from ..plugin_utils.action import FleetAction, HostUnreachableError, plain
from ..plugin_utils.slurm_inventory import read_accounts, read_cluster, slurm_hosts


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        cluster, hostvars = read_cluster(variables), variables["hostvars"]
        try:
            controller = self.call_on_host(survey_controller, {})
        except HostUnreachableError as error:
            raise UserError(
                f"The controller {cluster.controller} is unreachable, so nothing changed: {error}"
            ) from error
        surveys = {host: plain(hostvars[host]["slurm_host"]) for host in variables["ansible_play_hosts"]}
        surveys[cluster.controller] = controller
        run = Run(
            controller=cluster.controller,
            surveys=surveys,
            limited=not set(variables["ansible_play_hosts_all"]).issuperset(slurm_hosts(variables["groups"])),
            replace_foreign_files=arguments["replace_foreign_files"],
            allow_job_loss=arguments["allow_job_loss"],
            allow_stopping_users=arguments["allow_stopping_users"],
        )
        cluster = replace(cluster, access=settled(cluster.access, cluster.controller, surveys))
        files = render(cluster, SYSTEMS[controller["family"]], controller["release"])
        reasons = list(refusals(run, files))
        old, new = parse(controller["files"].get("slurm.conf", "")), parse(files["slurm.conf"])
        enforced, begins = new.settings.get(enforcement.KEY, ""), enforces_more(old, new) and controller["has_state"]
        if begins:
            request = {
                **read_accounts(variables, cluster),
                "enforcement": enforced,
                "has_database": old.settings.get("accountingstoragetype") == "accounting_storage/slurmdbd",
                "allow_stopping_users": arguments["allow_stopping_users"],
            }
            reasons += self.call_on_host(objections_to_enforcing, request)
        if reasons:
            raise UserError("\n".join(["Refused. Slurm was left as it was.", *reasons]))
        given_key = str(self._templar.template(variables.get("munge_key") or ""))
        return {
            "controller": cluster.controller,
            "files": files,
            "guarded_nodes": guarded_nodes(cluster.access, plain(variables["groups"])),
            "pam_admin_groups": arguments["pam_admin_groups"],
            "enforcement": enforced,
            # Only a database that knows GPUs takes limits on them, and it learns of them from slurmctld.
            "accounts_first": begins and "gres/gpu" in old.settings.get("accountingstoragetres", "").split(","),
            "release": controller["release"],
            "previous_files": controller["files"],
            "key_holder": holder_of_key(surveys, cluster.controller, given_key),
            "uid": arguments["uid"] if controller["slurm_uid"] is None else controller["slurm_uid"],
        }
