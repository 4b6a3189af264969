---
- name: Create the folder of gpufleet's metrics, whose absence would count as a failed scrape
  ansible.builtin.file:
    path: /var/lib/gpufleet/metrics
    state: directory
    owner: root
    group: root
    mode: "0755"

- name: Set node_exporter's flags
  ansible.builtin.copy:
    content: |
      # Written by gpufleet.
      ARGS="{{ (_node_exporter_arguments + node_exporter_arguments) | join(' ') }}"
    dest: /etc/default/prometheus-node-exporter
    owner: root
    group: root
    mode: "0644"
    # It has no dry run, but it refuses a bad flag before it listens.
    validate: sh -fc '. %s; ! timeout 1 prometheus-node-exporter $ARGS 2>&1 | grep "try --help" >&2'
  notify: Restart node_exporter

- name: Install node_exporter
  ansible.builtin.package:
    name: "{{ _node_exporter_package[ansible_facts.os_family] }}"
  register: node_exporter_install

- name: Run node_exporter
  ansible.builtin.systemd_service:
    name: prometheus-node-exporter
    state: started
    enabled: true
  when: not (ansible_check_mode and node_exporter_install is changed)
