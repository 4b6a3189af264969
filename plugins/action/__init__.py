"""Ansible imports this when it reads a playbook or role that has one of gpufleet's tasks, before it runs any."""

from ..plugin_utils import staging, typed_variables

staging.install()
typed_variables.install()
