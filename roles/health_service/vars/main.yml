---
# Ansible evaluates delegate_to even for a task that it skips, as monitoring.yml does where there is no controller.
_health_service_host: "{{ groups['slurm_controller'] | default([]) | first | default(inventory_hostname) }}"
_health_service_settings:
  controller: "{{ health_service_controller }}"
  port: "{{ health_service_chosen.port }}"
  node_name: "{{ health_service_node_name }}"
  interval_s: "{{ health_service_interval_s | int }}"
  stale_after_s: "{{ health_service_stale_after_s | int }}"
  drain: "{{ health_service_drain | bool }}"
  cap: "{{ health_service_cap | string }}"
  soft_repeats: "{{ health_service_soft_repeats | int }}"
  passes_to_resume: "{{ health_service_passes_to_resume | int }}"
  hold_after_drains: "{{ health_service_hold_after_drains | int }}"
  hold_window_days: "{{ health_service_hold_window_days | int }}"
  restart_jobs: "{{ health_service_restart_jobs | bool }}"
  state_dir: "{{ health_service_state_dir }}"
  metrics_dir: "{{ health_service_metrics_dir }}"
  repair: "{{ health_service_repair | bool }}"
