---
_base_hosts: "{{ query('ansible.builtin.inventory_hostnames', '~(slurm_controller|login|compute|monitoring)$') }}"
_base_controller: "{{ groups['slurm_controller'] | first }}"
_base_serves_time: "{{ inventory_hostname in base_time_servers }}"
_base_ports: "{{ ['123/udp'] if _base_serves_time else [] }}"
_base_packages: "{{ ['logrotate'] + base_packages }}"
_base_chrony:
  Debian: { config: /etc/chrony/chrony.conf, service: chrony }
  RedHat: { config: /etc/chrony.conf, service: chronyd }
