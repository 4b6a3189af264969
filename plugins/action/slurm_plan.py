"""Render Slurm's files, and refuse the run if they must not be applied now. Delegate it to the controller."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from gpufleet.admin.slurm import standby, takeover
from gpufleet.admin.slurm.cluster import Cluster
from gpufleet.admin.slurm.preview import preview
from gpufleet.admin.slurm.refusals import PlannedRun, foreign_files, refusals
from gpufleet.admin.slurm.render import render
from gpufleet.errors import UserError
from gpufleet.slurm.accounting import enforcement
from gpufleet.slurm.accounting.sync import objections_to_enforcing
from gpufleet.slurm.conf.model import Conf, parse
from gpufleet.slurm.setup import requirements
from gpufleet.slurm.setup.access import enforces_more, guarded_nodes, with_current_values
from gpufleet.slurm.setup.conf_files import expanded
from gpufleet.slurm.setup.distributions import SYSTEMS
from gpufleet.slurm.setup.munge_key_choice import holder_of_key
from gpufleet.slurm.setup.survey import survey_controller

from ..plugin_utils.action import FleetAction, HostUnreachableError
from ..plugin_utils.firewall import surroundings
from ..plugin_utils.node_names import node_name
from ..plugin_utils.slurm_inventory import read_accounts, read_cluster, slurm_hosts
from ..plugin_utils.variables import plain

_SETTINGS_FOR_ROLES = ("slurmuser", "prolog", "epilog", "accountingstorageport", "statesavelocation")


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        cluster, groups = read_cluster(self._task, variables), plain(variables["groups"])
        surveys, everyone = self._surveys(cluster, arguments, variables), slurm_hosts(groups)
        controller = surveys[cluster.controller]
        old = parse(controller["expanded_files"].get("slurm.conf", ""))
        cluster = replace(
            cluster,
            access=with_current_values(cluster.access, cluster.controller, surveys),
            settings=takeover.still_configless(cluster.settings, old, surveys, len(surveys) == len(everyone)),
        )
        files = render(cluster, SYSTEMS[controller["family"]], controller["release"])
        new_files = self.call_on_host(expanded, files) if "\nInclude " in files["slurm.conf"] else files
        new = parse(new_files["slurm.conf"])
        if old.settings and "slurm_plan" not in variables:  # site.yml plans twice
            self.show("\n".join(preview(controller, surveys, new_files, cluster.kept_files)))

        guarded = guarded_nodes(cluster.access, groups)
        in_run = set(variables["ansible_play_hosts_all"])
        run = PlannedRun(
            controller=cluster.controller,
            surveys=surveys,
            limited=not in_run.issuperset(everyone),
            replace_foreign_files=arguments["replace_foreign_files"] or self._task.check_mode,
            allow_job_loss=arguments["allow_job_loss"],
            allow_stopping_users=arguments["allow_stopping_users"],
            rebuilds=arguments["rebuilds"],
        )
        begins_enforcing = enforces_more(old, new) and controller["has_state"]
        changes_files = any(controller["files"].get(name) != text for name, text in files.items())
        skips_the_controller = changes_files and controller["inventory_name"] not in in_run
        facts = {name: survey["platform"] for name, survey in surveys.items()}
        reasons = [
            *requirements.refusals(facts, new, [name for name in facts if surveys[name]["inventory_name"] in guarded]),
            *takeover.unmanaged_daemons(surveys),
            *(takeover.configless_hosts(surveys) if skips_the_controller else ()),
            *takeover.read_only_files(cluster.controller, surveys),
            *takeover.dynamic_nodes(old, new, surveys),
            *takeover.misnamed_hosts(old, new, surveys, arguments["hosts_get_renamed"]),
            *takeover.incomplete_own_slurm(surveys, guarded),
            *controller["foreign_database"],
            *standby.refusals(cluster, old, new, controller["answering"]),
            *standby.unequal_releases(cluster, facts),
            *(standby.split_by_limit(groups["slurm_controller"], in_run) if changes_files else ()),
            *takeover.conflicting_programs(old, new, surveys, bool(cluster.power_saving)),
            *refusals(run, new, bool(cluster.access.pam_adopt)),
            *(self._objections(cluster, old, new, run, variables) if begins_enforcing else ()),
        ]
        if reasons:
            raise UserError("\n".join(["Refused. Slurm was left as it was.", *reasons]))
        for advice in () if arguments["replace_foreign_files"] else foreign_files(surveys):
            self.show(advice)

        tracks_gpus = "gres/gpu" in old.settings.get("accountingstoragetres", "").split(",")
        given_key = str(self._templar.template(variables.get("munge_key") or ""))
        key_holder = holder_of_key(surveys, cluster.controller, given_key)
        uids = [controller["slurm_uid"], *(each["slurm_uid"] for each in surveys.values() if each["runs_slurm"])]
        return {
            "controller": controller["inventory_name"],
            "files": files,
            "kept_files": cluster.kept_files,
            "settings": {key: new.settings[key] for key in _SETTINGS_FOR_ROLES if key in new.settings},
            "ports": {
                surveys[name]["inventory_name"]: requirements.ports_of(name, its["parts"], new)
                for name, its in facts.items()
            },
            "names": {survey["inventory_name"]: name for name, survey in surveys.items()},
            "guarded_nodes": guarded,
            "pam_admin_groups": arguments["pam_admin_groups"],
            "enforcement": new.settings.get(enforcement.KEY, ""),
            # Only a database that knows GPUs takes limits on them, and it learns of them from slurmctld.
            "accounts_first": begins_enforcing and tracks_gpus,
            "release": controller["release"],
            "previous_files": controller["files"],
            "key_holder": key_holder and surveys[key_holder]["inventory_name"],
            "uid": next((uid for uid in uids if uid is not None), arguments["uid"]),
        }

    def _surveys(self, cluster: Cluster, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        """Returns the surveys by the hosts' names in Slurm. It surveys the controller even if --limit excludes it."""
        hostvars, controller = variables["hostvars"], variables["groups"]["slurm_controller"][0]
        surveys = self.registered("slurm_host", variables["ansible_play_hosts"])
        parts = {"client": True, "controller": True, "database": cluster.accounting}
        parts["node"] = controller in variables["groups"]["compute"]
        request = {"parts": parts, "kept_files": cluster.kept_files, **surroundings(variables, controller)}
        request.update({name: arguments[name] for name in ("packages", "pmix", "adopt_database")})
        try:
            surveys[controller] = self.call_on_host(survey_controller, request)
        except HostUnreachableError as error:
            raise UserError(f"The controller {controller} is unreachable, so nothing changed: {error}") from error
        return {node_name(hostvars[host]): {**survey, "inventory_name": host} for host, survey in surveys.items()}

    def _objections(
        self, cluster: Cluster, old: Conf, new: Conf, run: PlannedRun, variables: dict[str, Any]
    ) -> list[str]:
        request = {
            **read_accounts(self._task, variables, cluster),
            "enforcement": new.settings.get(enforcement.KEY, ""),
            "has_database": old.settings.get("accountingstoragetype") == "accounting_storage/slurmdbd",
            "allow_stopping_users": run.allow_stopping_users,
        }
        return list(self.call_on_host(objections_to_enforcing, request))
