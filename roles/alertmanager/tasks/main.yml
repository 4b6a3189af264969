---
# The package starts Alertmanager. With the flags in place first, it is never open to the network.
- name: Set Alertmanager's flags
  gpufleet.cluster.monitoring_service:
    name: alertmanager
    only: flags

- name: Install Alertmanager
  gpufleet.cluster.packages:
    names: [prometheus-alertmanager]

- name: Configure and run Alertmanager
  gpufleet.cluster.monitoring_service:
    name: alertmanager
