---
# Metrics, alerts and dashboards. See docs/monitoring.md. GPUs' and Slurm's metrics come from health-service.yml.
- name: Check that there is an inventory
  ansible.builtin.import_playbook: require-hosts.yml
  vars:
    _spelt_prefixes: [alertmanager, dcgm_exporter, grafana, infiniband_exporter, monitoring, node_exporter, pcm_exporter, prometheus]

- name: Lock the cluster against other runs
  ansible.builtin.import_playbook: lock.yml

- name: Wake the sleeping nodes
  ansible.builtin.import_playbook: wake.yml

- name: Check the hosts before any change
  ansible.builtin.import_playbook: check-hosts.yml
  vars:
    _parts: [monitoring]

# Before node_exporter, so that a Prometheus which is refused can still scrape every host.
- name: Refuse to replace monitoring files that gpufleet did not write
  hosts: ~monitoring$
  become: true
  gather_facts: false
  tasks:
    - name: Gather the host's OS family if it is not known yet
      ansible.builtin.setup:
        gather_subset: ["!all", "!min", distribution]
      when: ansible_facts.os_family is undefined
      tags: [always]

    - name: Check Prometheus's files
      gpufleet.cluster.monitoring_service:
        name: prometheus
        only: check
      tags: [monitoring, prometheus]

    - name: Check Alertmanager's files
      gpufleet.cluster.monitoring_service:
        name: alertmanager
        only: check
      tags: [monitoring, alertmanager]

    - name: Check Grafana's files
      gpufleet.cluster.monitoring_service:
        name: grafana
        only: check
      tags: [monitoring, grafana]

- name: Export the hosts' metrics
  hosts: ~(slurm_controller|login|compute|monitoring)$
  become: true
  tags: [monitoring, node_exporter]
  gather_facts: false
  roles:
    - gpufleet.cluster.node_exporter

# Before Prometheus, which scrapes only the exporters that work. See docs/exporters.md.
- name: Set up the exporters of DCGM, InfiniBand and PCM
  hosts: ~(slurm_controller|login|compute|monitoring)$
  become: true
  tags: [monitoring, exporters]
  gather_facts: false
  tasks:
    - name: Find the exporters that are turned on, or still installed
      gpufleet.cluster.exporter_step:
        step: find
      register: _exporters

    - name: Run their roles
      ansible.builtin.include_role:
        name: gpufleet.cluster.{{ item }}
      loop: "{{ _exporters.roles }}"

# Prometheus learns Alertmanager's password before Alertmanager asks for it, so that no alert is rejected.
- name: Collect the metrics, alert on them and show them
  hosts: ~monitoring$
  become: true
  gather_facts: false
  roles:
    - role: gpufleet.cluster.prometheus
      tags: [monitoring, prometheus, exporters]
    - role: gpufleet.cluster.alertmanager
      tags: [monitoring, alertmanager]
    - role: gpufleet.cluster.grafana
      tags: [monitoring, grafana, exporters]
