---
# The package starts Prometheus. With the flags in place first, it is never open to the network.
- name: Set Prometheus's flags
  gpufleet.cluster.monitoring_service:
    name: prometheus
    only: flags

- name: Install Prometheus
  gpufleet.cluster.packages:
    names: [prometheus]

- name: Configure and run Prometheus
  gpufleet.cluster.monitoring_service:
    name: prometheus

- name: Run the service that keeps the alerts firing while Prometheus does not answer
  gpufleet.cluster.monitoring_service:
    name: alert_keeper
