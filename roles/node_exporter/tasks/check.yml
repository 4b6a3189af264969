---
- name: Check node_exporter's package and the exporters' ports
  gpufleet.cluster.check_host:
    packages: [prometheus-node-exporter]
    oldest:
      prometheus-node-exporter: "{{ '1.5' if _node_exporter_has_names else '0' }}" # for --web.config.file
    ports: "{{ _node_exporter_ports }}"
    clients: [monitoring]
  register: node_exporter_check
