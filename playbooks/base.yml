---
- name: Check the inventory
  ansible.builtin.import_playbook: check-inventory.yml

- name: Lock the cluster against other runs
  ansible.builtin.import_playbook: lock.yml

- name: Wake the sleeping nodes
  ansible.builtin.import_playbook: wake.yml

- name: Check the hosts before any change
  ansible.builtin.import_playbook: check-hosts.yml
  vars:
    _parts: [base]

- name: Prepare the hosts
  hosts: ~(slurm_controller|login|compute|monitoring)$
  become: true
  tags: [base]
  gather_facts: true
  gather_subset: ["!all", "!min", distribution, platform]
  roles:
    - gpufleet.cluster.base
    - role: gpufleet.cluster.command
      tags: [command]
    - role: gpufleet.cluster.module_tool
      tags: [module_tool]
