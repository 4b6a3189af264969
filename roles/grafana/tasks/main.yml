---
- name: Check for Grafana files that gpufleet did not write
  gpufleet.cluster.monitoring_service:
    name: grafana
    only: check

# An upgrade converts Grafana's database permanently, so it happens only if grafana_version is set.
- name: Look for an installed Grafana
  ansible.builtin.stat:
    path: /usr/share/grafana/conf/defaults.ini
  register: grafana_installed
  when: grafana_install | bool

- name: Install Grafana from Grafana's repository
  ansible.builtin.include_tasks: repository.yml
  when:
    - grafana_install | bool and not grafana_package
    - grafana_version | string | length > 0 or not grafana_installed.stat.exists

- name: Install Grafana from a file
  ansible.builtin.include_tasks: package.yml
  when: grafana_install | bool and grafana_package | length > 0

- name: Hold Grafana's package at its version
  gpufleet.cluster.packages:
    hold: [grafana, grafana-enterprise]
  when: grafana_install | bool

# The package does not start Grafana, so it never runs with the password that it ships with.
- name: Configure and run Grafana
  gpufleet.cluster.monitoring_service:
    name: grafana
