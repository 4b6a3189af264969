"""Keep the files that Ansible stages on a host out of the SSH user's home, whichever ansible.cfg is in use.

Ansible stages them where only that user can read them, and then reads them as root. A root-squashed home refuses that.
"""

from __future__ import annotations

import os

from ansible import constants
from ansible.plugins.loader import shell_loader

_FOLDER = "/var/tmp"  # /tmp may be in memory, and a library's archive is large


def install() -> None:
    """A remote_tmp that the site has chosen stays. `ansible_remote_tmp` wins over the environment by itself."""
    shell_loader.get("sh", class_only=True)  # declares the option
    _, origin = constants.config.get_config_value_and_origin("remote_tmp", plugin_type="shell", plugin_name="sh")
    if origin == "default":
        os.environ["ANSIBLE_REMOTE_TMP"] = _FOLDER
