---
health_service_drain: false
health_service_cap: 10%
health_service_interval_s: 60
health_service_stale_after_s: 300
health_service_soft_repeats: 3
health_service_passes_to_resume: 3
health_service_hold_after_drains: 3
health_service_hold_window_days: 30
health_service_restart_jobs: false
health_service_restarts_per_job: 5
health_service_restarts_per_hour: 20
health_service_restart_keep_nodes_s: 120
health_service_restart_keep_place_s: 1800
health_service_controller: >-
  {{ lookup('gpufleet.cluster.play_hostvars', groups.slurm_controller[0]).slurm_node_name
  | default(groups.slurm_controller[0], true) }}
health_service_standby: >-
  {{ lookup('gpufleet.cluster.play_hostvars', groups.slurm_controller[-1]).slurm_node_name
  | default(groups.slurm_controller[-1], true) }}
health_service_node_name: "{{ slurm_node_name | default(inventory_hostname, true) }}"
health_service_environment: {}
health_service_state_dir: /var/lib/gpufleet/controller
health_service_metrics_dir: /var/lib/gpufleet/metrics
health_service_repair: false
health_service_repair_attempts: 5
health_service_repairs_at_once: 4
health_service_repair_deadline_s: 1200
health_service_accept_new_nodes: false
