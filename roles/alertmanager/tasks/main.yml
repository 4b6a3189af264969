---
# Before the package, which starts Alertmanager, so that it never runs open to all.
- name: Set Alertmanager's flags
  gpufleet.cluster.alertmanager:
    only: flags

- name: Install Alertmanager
  gpufleet.cluster.packages:
    names: [prometheus-alertmanager]

- name: Configure and run Alertmanager
  gpufleet.cluster.alertmanager:
