---
- name: Get the hash of node_exporter's password for the controller
  gpufleet.cluster.monitoring_password:
    path: /etc/prometheus/gpufleet-node-exporter-password
  delegate_to: "{{ groups['monitoring'] | default([]) | first | default(inventory_hostname) }}"
  throttle: 1 # two controllers must not each make one
  register: node_exporter_password
  when: _node_exporter_has_names

# The package starts node_exporter, so the flags come first.
- name: Set node_exporter's flags
  gpufleet.cluster.monitoring_service:
    name: node_exporter
    only: flags
    password_hash: "{{ node_exporter_password.hash | default('') }}"

- name: Create the folder of gpufleet's metrics, whose absence would count as a failed scrape
  gpufleet.cluster.files:
    folders:
      - path: "{{ health_service_metrics_dir }}"

- name: Install node_exporter
  gpufleet.cluster.packages:
    names: [prometheus-node-exporter]

- name: Run node_exporter
  gpufleet.cluster.monitoring_service:
    name: node_exporter
    password_hash: "{{ node_exporter_password.hash | default('') }}"

- name: Open the exporters' ports for Prometheus in firewalld or ufw
  gpufleet.cluster.firewall:
    ports: "{{ _node_exporter_ports }}"
    clients: [monitoring]

# Only now, since the controller's service writes the names as soon as this is there.
- name: Create the folder of the metrics that name users and jobs
  gpufleet.cluster.files:
    folders:
      - path: "{{ health_service_metrics_dir | normpath }}-private"
        group: prometheus
        mode: "0750"
  when: _node_exporter_has_names
