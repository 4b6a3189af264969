"""Write a program's configuration into a folder on the admin's machine. Run it for the host that runs the program."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from gpufleet.admin import rendered
from gpufleet.admin.monitoring.prometheus import FOLDER, flags_file
from gpufleet.admin.slurm.render import render
from gpufleet.slurm.conf import keys
from gpufleet.slurm.setup.distributions import SYSTEMS

from ..plugin_utils.action import FleetAction
from ..plugin_utils.monitoring import prometheus_files, read_settings
from ..plugin_utils.slurm_inventory import read_cluster


class ActionModule(FleetAction):
    _requires_connection = False

    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        folder, program = Path(arguments["folder"]).expanduser(), arguments["program"]
        if program == "slurm":
            cluster = read_cluster(self._task, variables)
            files = render(cluster, SYSTEMS[arguments["family"]])
            secret = any(keys.is_secret(key, value or "") for key, value in cluster.settings.items())
        else:
            settings = read_settings(program, variables, self._templar.template)
            found = prometheus_files(self._task, variables, settings)
            files = {file.path.removeprefix(f"{FOLDER}/"): file.content or "" for file in found}
            files["flags"] = flags_file(settings).content or ""
            secret = any(file.is_secret for file in found)
        diff = rendered.show_in(folder, program, files, self._task.check_mode, secret)
        self.show(f"{folder / program}: {', '.join(files)}")
        return {"changed": bool(diff), **({"diff": diff} if self._task.diff else {})}
