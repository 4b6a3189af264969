---
requires_ansible: ">=2.19.0,<2.23" # pyproject.toml says why

# Each of these tasks runs one function on the host. plugins/modules/NAME.py names the function.
plugin_routing:
  modules:
    ask: {action_plugin: gpufleet.cluster.host_step}
    check_shared_mounts: {action_plugin: gpufleet.cluster.host_step}
    find_lines: {action_plugin: gpufleet.cluster.host_step}
    health_port: {action_plugin: gpufleet.cluster.host_step}
    hide_processes: {action_plugin: gpufleet.cluster.host_step}
    homes: {action_plugin: gpufleet.cluster.host_step}
    mark_shared_mounts: {action_plugin: gpufleet.cluster.host_step}
    module_tool: {action_plugin: gpufleet.cluster.host_step}
    monitoring_password: {action_plugin: gpufleet.cluster.host_step}
    packages: {action_plugin: gpufleet.cluster.host_step}
    rebuild_step: {action_plugin: gpufleet.cluster.host_step}
    require_pmix: {action_plugin: gpufleet.cluster.host_step}
    service: {action_plugin: gpufleet.cluster.host_step}
    shared_folders: {action_plugin: gpufleet.cluster.host_step}
    slurm_backup: {action_plugin: gpufleet.cluster.host_step}
    slurm_database: {action_plugin: gpufleet.cluster.host_step}
    slurm_restore: {action_plugin: gpufleet.cluster.host_step}
    standby_step: {action_plugin: gpufleet.cluster.host_step}
    state_folders: {action_plugin: gpufleet.cluster.host_step}
    summary_timer: {action_plugin: gpufleet.cluster.host_step}
    users: {action_plugin: gpufleet.cluster.host_step}
