---
# Metrics, alerts and dashboards. See docs/monitoring.md. GPUs' and Slurm's metrics come from health-service.yml.
- name: Check that there is an inventory
  ansible.builtin.import_playbook: require-hosts.yml
  vars:
    _spelt_prefixes: [alertmanager, grafana, node_exporter, prometheus]

- name: Wake the nodes that sleep
  ansible.builtin.import_playbook: wake.yml

- name: Export the hosts' metrics
  hosts: ~(slurm_controller|login|compute|monitoring)$
  become: true
  tags: [monitoring, node_exporter]
  gather_facts: true
  gather_subset: ["!all", "!min", distribution, pkg_mgr]
  roles:
    - gpufleet.cluster.node_exporter

# No tag on this play, or its facts would not be gathered under a role's own tag.
- name: Collect the metrics, alert on them and show them
  hosts: ~monitoring$
  become: true
  gather_facts: true
  gather_subset: ["!all", "!min", distribution, pkg_mgr]
  roles:
    - role: gpufleet.cluster.alertmanager
      tags: [monitoring, alertmanager]
    - role: gpufleet.cluster.prometheus
      tags: [monitoring, prometheus]
    - role: gpufleet.cluster.grafana
      tags: [monitoring, grafana]
