"""Ansible imports this when it reads a playbook or role that has one of gpufleet's tasks, before it runs any."""

from ..plugin_utils import inline, sessions, staging, typed_variables

inline.install()
sessions.install()
staging.install()
typed_variables.install()
