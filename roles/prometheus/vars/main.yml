---
_prometheus_hosts: "{{ query('ansible.builtin.inventory_hostnames', 'slurm_controller:login:compute:monitoring') }}"
_prometheus_arguments:
  - --web.listen-address={{ prometheus_listen_address }}
  - --storage.tsdb.retention.time={{ prometheus_retention_time }}
  - --storage.tsdb.retention.size={{ prometheus_retention_size }}
