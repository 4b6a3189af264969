"""Write a program's configuration into a folder on the admin's machine. Run it for the host that runs the program."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from gpufleet.admin import rendered
from gpufleet.admin.monitoring.prometheus import FOLDER
from gpufleet.admin.slurm.render import render
from gpufleet.errors import UserError
from gpufleet.slurm.conf import keys
from gpufleet.slurm.setup.distributions import SYSTEMS

from ..plugin_utils.monitoring import MonitoringAction
from ..plugin_utils.slurm_inventory import read_cluster


class ActionModule(MonitoringAction):
    _requires_connection = False

    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        folder, program = Path(str(arguments["folder"])).expanduser(), arguments["program"]
        if program == "slurm":
            family = arguments.get("family") or "Debian"
            if family not in SYSTEMS:
                raise UserError(f"render_family is {family!r}. Set it to {' or '.join(SYSTEMS)}.")
            cluster = read_cluster(self._task, variables)
            files = render(cluster, SYSTEMS[family])
            secret = any(keys.is_secret(key, value or "") for key, value in cluster.settings.items())
        else:
            found = self.prometheus_files(self.settings("prometheus", "alertmanager"))
            files = {file.path.removeprefix(f"{FOLDER}/"): file.content or "" for file in found}
            secret = any(file.is_secret for file in found)
        changes = rendered.show_in(folder, program, files, self._task.check_mode, secret)
        self.show(f"{folder / program}: {', '.join(files)}")
        diff = [
            {"before_header": path, "after_header": path, "before": before, "after": after}
            for path, before, after in changes
        ]
        return {"changed": bool(changes), **({"diff": diff} if self._task.diff else {})}
