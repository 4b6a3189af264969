---
- name: Check that there is an inventory
  ansible.builtin.import_playbook: require-hosts.yml
  vars:
    _spelt_prefixes: [module]

- name: Wake the sleeping nodes
  ansible.builtin.import_playbook: wake.yml

- name: Publish the libraries' modulefiles
  hosts: all
  become: true
  gather_facts: false
  tasks:
    - name: Publish the libraries that --tags names, or all
      ansible.builtin.import_role:
        name: gpufleet.cluster.modulefiles
        rolespec_validate: false # the role checks its variables itself, without a second task for each host
      tags: [always]
