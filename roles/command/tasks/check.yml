---
- name: Refuse a folder that cannot hold the cluster's state
  gpufleet.cluster.state_folders:
    root: "{{ gpufleet_state_root }}"
    service: "{{ health_service_state_dir | default('') }}"
    metrics: "{{ health_service_metrics_dir | default('') }}"
  check_mode: true
  diff: false
  changed_when: false
  timeout: 120 # a shared file system may hang
  any_errors_fatal: true
  when: "'slurm_controller' in group_names"
