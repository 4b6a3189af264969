---
# Writes Slurm's and Prometheus's configuration, as site.yml would install it, into a folder on this machine.
# It contacts no host. Options: -e render_folder=rendered -e render_family=Debian (or RedHat: Slurm's paths differ)
- name: Check the inventory
  ansible.builtin.import_playbook: check-inventory.yml
  vars:
    _needed_group: slurm_controller

- name: Render Slurm's configuration
  hosts: slurm_controller[0]
  gather_facts: false
  tasks:
    - name: Write Slurm's files on this machine
      gpufleet.cluster.render:
        program: slurm
        folder: "{{ render_folder | default('rendered') }}"
        family: "{{ render_family | default('Debian') }}"

- name: Render Prometheus's configuration
  hosts: ~monitoring$
  gather_facts: false
  tasks:
    - name: Write Prometheus's files on this machine
      gpufleet.cluster.render:
        program: prometheus
        folder: "{{ render_folder | default('rendered') }}"
