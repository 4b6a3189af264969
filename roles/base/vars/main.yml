---
_base_hosts: "{{ query('ansible.builtin.inventory_hostnames', '~(slurm_controller|login|compute|monitoring)$') }}"
_base_controller: "{{ groups['slurm_controller'] | first }}"
_base_serves_time: "{{ inventory_hostname in base_time_servers }}"
_base_ports:
  - 6817-6819/tcp # slurmctld, slurmd, slurmdbd
  - "{{ health_service_port | default(6820) }}/tcp"
  - "{{ node_exporter_port | default(9100) }}/tcp"
  - 60001-63000/tcp # srun
_base_chrony:
  Debian: { config: /etc/chrony/chrony.conf, service: chrony }
  RedHat: { config: /etc/chrony.conf, service: chronyd }
