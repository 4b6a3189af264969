"""Ansible imports this when it reads a playbook or role that has one of gpufleet's tasks, before it runs any."""

from ..plugin_utils import (
    inline,
    lost_tasks,
    reused_workers,
    sessions,
    staging,
    template_cache,
    typed_variables,
    warm_start,
)

inline.install()
lost_tasks.install()
reused_workers.install()
sessions.install()
staging.install()
template_cache.install()
typed_variables.install()
warm_start.install()
