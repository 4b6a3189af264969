"""Write node_exporter's flags. On the controller it has the names of users and jobs, so it asks for a password."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from gpufleet.admin.monitoring.documents import checked_port, flags_file, web_config
from gpufleet.errors import UserError
from gpufleet.monitoring import passwords
from gpufleet.monitoring.service import File

UNIT = "prometheus-node-exporter"

# It has no dry run, but it refuses a bad flag before it listens.
_CHECK = ("sh", "-fc", f'. "$0"; ! timeout 1 {UNIT} $ARGS 2>&1 | grep "try --help"')


def files(settings: Mapping[str, Any], password_hash: str) -> list[File]:
    """Without a hash, it asks for no password. The site's own web configuration wins."""
    folder = str(PurePosixPath(settings["health_service_metrics_dir"]))
    if not re.fullmatch(r"/[\w./+-]+", folder):  # the flag is a pattern, in a file that systemd splits at spaces
        raise UserError(f"health_service_metrics_dir is {folder!r}. Use an absolute path of letters, digits and ._+-")
    folders = folder + ("*" if password_hash else "")  # with metrics-private, or without
    words = [
        f"--web.listen-address=:{checked_port(settings['node_exporter_port'], 'node_exporter_port')}",
        f"--collector.textfile.directory={folders}",
        "--collector.textfile",
        "--collector.infiniband",
        "--collector.edac",
        f"--collector.filesystem.mount-points-exclude={settings['node_exporter_ignored_mounts']}",
        *settings["node_exporter_arguments"],
    ]
    login = []
    if password_hash and not any(word.startswith("--web.config") for word in words):
        words.append(f"--web.config.file={passwords.web_config_of('node-exporter')}")
        login.append(web_config("node-exporter", password_hash))
    return [*login, flags_file(UNIT, words, _CHECK)]
