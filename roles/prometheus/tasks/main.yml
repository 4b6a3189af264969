---
# Before the package, which starts Prometheus, so that it never runs open to all.
- name: Set Prometheus's flags
  gpufleet.cluster.prometheus:
    only: flags

- name: Install Prometheus
  gpufleet.cluster.packages:
    names: [prometheus]

- name: Configure and run Prometheus
  gpufleet.cluster.prometheus:
