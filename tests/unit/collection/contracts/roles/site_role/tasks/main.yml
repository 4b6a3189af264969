---
- name: Role variable
  gpufleet.cluster.firewall:
    public_ports: [80]
