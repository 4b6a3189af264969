---
- name: Check the system, the packages and the ports
  gpufleet.cluster.check_host:
    runs_gpufleet: true
    packages: "{{ _base_packages }}"
    ports: "{{ _base_ports }}"
    public_ports: "{{ base_firewall_ports }}"
  register: base_check

- name: Check that chrony can be installed
  gpufleet.cluster.check_host:
    packages: [chrony]
    may_remove: true
  register: base_time_check
  when: base_time_servers | length > 0
