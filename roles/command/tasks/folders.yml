---
# Only after the new command is installed: an older one would not know that the state has moved.
- name: Write folders.json, and move the cluster's state if a folder has changed
  gpufleet.cluster.state_folders:
    root: "{{ gpufleet_state_root }}"
    service: "{{ health_service_state_dir | default('') }}"
    metrics: "{{ health_service_metrics_dir | default('') }}"
  throttle: 1 # two controllers may share the root
  when: "'slurm_controller' in group_names"
