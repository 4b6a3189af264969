---
# Refuse the whole run, before it changes anything, if a host's system, package sources or firewall would make it fail.
# The playbook that imports this names its _parts. Slurm's plan makes the same checks for slurm.yml.
- name: Compare the nodes' names with Slurm's
  ansible.builtin.import_playbook: check-names.yml

- name: Check the hosts before any change
  hosts: ~(slurm_controller|login|compute|monitoring)$
  gather_facts: false  # on an old Python, Ansible's own modules end in a traceback
  become: true
  tasks:
    - name: Skip these checks if site.yml has already made them
      ansible.builtin.meta: end_play
      when: _hosts_are_checked | default(false)
      tags: [always]

    - name: Check what base.yml needs
      ansible.builtin.import_role:
        name: gpufleet.cluster.base
        tasks_from: check
      when: "'base' in _parts"
      tags: [base]

    - name: Check the folders for the cluster's state
      ansible.builtin.import_role:
        name: gpufleet.cluster.command
        tasks_from: check
      when: _parts != ['monitoring']
      tags: [base, command, health-service, benchmark]

    - name: Choose the health service's port
      ansible.builtin.import_role:
        name: gpufleet.cluster.health_service
        tasks_from: port
      when: "'health-service' in _parts"
      tags: [health-service]

    - name: Check what the health service needs
      gpufleet.cluster.check_host:
        runs_gpufleet: true
        ports: "{{ [health_service_chosen.port] if 'slurm_controller' in group_names else [] }}"
        clients: [slurm_controller, compute, login]
      register: _health_check
      when: "'health-service' in _parts and group_names | intersect(['slurm_controller', 'login', 'compute']) | length > 0"
      tags: [health-service]

    - name: Check what the benchmarks need
      gpufleet.cluster.check_host:
        runs_gpufleet: "{{ 'slurm_controller' in group_names }}"
        packages: "{{ ['fio'] if 'compute' in group_names else [] }}"
      register: _benchmark_check
      when: "'benchmark' in _parts and group_names | intersect(['slurm_controller', 'compute']) | length > 0"
      tags: [benchmark]

    - name: Check what the exporters need
      ansible.builtin.import_role:
        name: gpufleet.cluster.node_exporter
        tasks_from: check
      when: "'monitoring' in _parts"
      tags: [monitoring, node_exporter]

    - name: Check what Prometheus, Alertmanager and Grafana need
      gpufleet.cluster.check_host:
        packages: [prometheus, prometheus-alertmanager]
        versions: "{{ {'grafana': grafana_version | string} if grafana_version | default('') else {} }}"
      register: _servers_check
      when: "'monitoring' in _parts and 'monitoring' in group_names"
      tags: [monitoring, prometheus, alertmanager, grafana]

    - name: Refuse the run if any host has a problem  # noqa: run-once[task]
      gpufleet.cluster.refuse_unfit_hosts:
        results: [base_check, base_time_check, _health_check, _benchmark_check, node_exporter_check, _servers_check]
      run_once: true
      tags: [always]
