---
# Before the package, which starts Prometheus, so that it never listens on every address.
- name: Set Prometheus's flags
  gpufleet.cluster.prometheus:
    only_flags: true

- name: Install Prometheus
  ansible.builtin.package:
    name: prometheus

- name: Configure and run Prometheus
  gpufleet.cluster.prometheus:
